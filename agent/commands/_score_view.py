"""A file's figures as text, for `evaluate`."""

from collections.abc import Iterator
from typing import Any

from agent.config.durations import spoken


def score_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield "{file}: {samples:,} samples, {features:,} features, {scored:,} scored".format_map(figures)
    if figures["scored"]:
        yield f"  accuracy  {figures['accuracy']:.4f}  ({figures['nearest_accuracy']:.4f} by nearest class)"
    for index, (name, recall) in enumerate(figures["recall"].items()):
        yield f"  {'' if index else 'recall':8}  {recall:.4f}  {name}"
    yield f"  unknown   {figures['unknown_share']:.4f}"
    yield from _detection_lines(figures)
    reused = figures["events"].get("model_reused", 0)
    yield f"  swaps     {figures['swaps']}" + f"  ({reused} recalled from the pool)" * bool(figures["swaps"])
    if "class_map" in figures:
        yield f"  map       {figures['class_map']}"
        yield from (f"{'':12}{colour}  {name}" for name, colour in figures["colours"].items())


def _detection_lines(figures: dict[str, Any]) -> Iterator[str]:
    found = figures["detection"]
    if found["faults"]:
        samples, seconds = found["median_delay_samples"], found["median_delay_seconds"]
        delay = f", after a median {samples:g} samples" + (f" ({spoken(seconds)})" if seconds > 0 else "")
        yield "  faults    {found:,} of {faults:,} found".format_map(found) + delay * bool(found["found"])
        yield "  F1        {f1:.4f}  ({false_share:.1%} of the other samples were unknown)".format_map(found)
    if figures["scored"]:
        monthly = found["false_events_a_month"]
        count = found["false_events"]
        yield f"  false     {count:,} spell{'s' * (count != 1)}" + f"  ({monthly:.2f} a month)" * (monthly == monthly)
    else:
        yield f"  spells    {figures['events'].get('unknown_started', 0):,}"

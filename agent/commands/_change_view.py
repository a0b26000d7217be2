"""Open changes as a table, for `changes`, `status` and `watch`."""

from collections.abc import Mapping, Sequence

from rich.table import Table

from agent.commands._screen import local_time, new_table, plain
from agent.messages.changes import OpenChange

_OFFSETS = "Offsets are in each sensor's own unit."
_SIZES = "Offsets are in each sensor's own unit, and sizes in the unit of the signatures."


def change_table(changes: Mapping[str, Sequence[OpenChange]], most: int | None = None) -> Table:
    """Of these streams. Where not all fit, those that nobody has acknowledged come first."""
    rows = [(stream, change) for stream, own in changes.items() for change in own]
    shown = rows if most is None or len(rows) <= most else sorted(rows, key=lambda row: row[1].acknowledged)[:most]
    has_matches = any(change.matches for _, change in shown)
    table = new_table("stream", "change", "since", "onset", "acked", *["best match"] * has_matches, "offsets")
    for stream, change in shown:
        best = [
            next((f"{each.name}, size {each.size:g}, fit {each.fit:.2f}" for each in change.matches), None)
        ] * has_matches
        offsets = ", ".join(f"{name} {offset:+g}" for name, offset in list(change.offsets.items())[:3])
        cells = stream, change.change, local_time(change.since), change.onset, "yes" if change.acknowledged else "no"
        table.add_row(*map(plain, (*cells, *best, offsets)), style=None if change.acknowledged else "yellow")
    more = [f"and {len(rows) - len(shown)} more; `driftgate changes` lists them all"] * (len(shown) < len(rows))
    table.caption, table.caption_justify = "\n".join([*more, _SIZES if has_matches else _OFFSETS]), "left"
    return table

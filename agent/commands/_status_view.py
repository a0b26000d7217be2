"""`status` on one screen: a gateway with its streams, or a fleet with a row per gateway."""

from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.commands._change_view import change_table
from agent.commands._label_view import label_lines
from agent.commands._screen import local_time, new_table, percent, plain
from agent.commands._survey import Report, Verdict
from agent.config.durations import spoken
from agent.messages.health import Health
from agent.text import first_few

_MOST_STREAMS, _MOST_NOTES, _MOST_CHANGES = 10, 5, 8
_WORDS = {
    Verdict.OK: ("OK", "green"),
    Verdict.NEEDS_ATTENTION: ("NEEDS ATTENTION", "yellow"),
    Verdict.NOT_WORKING: ("NOT WORKING", "red"),
}


def show(reports: list[Report]) -> None:
    console = Console()
    if len(reports) > 1:
        counts = Counter(_WORDS[report.verdict][0].lower() for report in reports)
        console.print(plain(f"{len(reports)} gateways: " + ", ".join(f"{n} {word}" for word, n in counts.items())))
        console.print(_fleet_table(reports))
        return
    report = reports[0]
    console.print(plain(f"{report.gateway}: ") + Text(*_WORDS[report.verdict]))
    notes = _notes(report)
    for note in notes[:_MOST_NOTES]:
        console.print(plain(f"! {note}"), soft_wrap=True)
    if len(notes) > _MOST_NOTES:
        console.print(plain(f"! and {len(notes) - _MOST_NOTES} more; --json lists them all"))
    if health := report.health:
        past = [plain(f"Its last report, from {local_time(health.ts)}:")] if report.fault else []
        console.print("", *past, _stream_table(health), "", sep="\n")
        if changes := {name: stream.changes for name, stream in health.streams.items() if stream.changes}:
            console.print(change_table(changes, _MOST_CHANGES), "", sep="\n")
        for line in _label_lines(health):
            console.print(plain(line), soft_wrap=True)
        if young := [name for name, stream in health.streams.items() if stream.learning_range]:
            names = first_few(young, _MOST_STREAMS)
            console.print(
                plain(f"Still learning the normal range, with wide limits meanwhile: {names}"), soft_wrap=True
            )
        if not report.fault:  # they are a process's, which may be gone
            console.print(*(plain(line, "dim") for line in _figures(health)), sep="\n")


def _notes(report: Report) -> list[str]:
    return [report.fault] if report.fault else report.attention


def _label_lines(health: Health) -> list[str]:
    """Streams that lack labels come first. They are advice, and leave the verdict alone."""
    checks = {name: stream.labels for name, stream in health.streams.items() if stream.labels}
    names, lines = sorted(checks, key=lambda name: (checks[name].enough, name)), []
    for name in names[:_MOST_NOTES]:
        verdict, *lacking = label_lines(checks[name])
        lines += [f"{name}: {verdict}", *lacking]
    if rest := names[_MOST_NOTES:]:
        short = sum(not checks[name].enough for name in rest)
        lines.append(f"More labels would help {short} of the other {len(rest)} streams; --json lists them all")
    return [*lines, ""] if lines else []


def _figures(health: Health) -> list[str]:
    return [
        f"As of {local_time(health.ts)}: version {health.version}, up {spoken(health.uptime)}, "
        f"{health.memory_mb:.0f} MB in memory",
        f"Backlog {health.backlog_bytes / 1000:,.0f} kB, outbox {health.outbox_bytes / 1000:,.0f} kB, "
        f"{health.disk_free_mb / 1000:.1f} GB of disk free",
    ]


def _stream_table(health: Health) -> Table:
    table = new_table("stream", "label", "since", "sure", "model", "pool", "samples", "rejected", "silent")
    streams = sorted(health.streams.items(), key=lambda item: (not item[1].attention, item[0]))
    for name, stream in streams[:_MOST_STREAMS]:
        silent = "always" if stream.age is None else spoken(max(1, round(stream.age)))
        cells = (name, stream.label, local_time(stream.since), percent(stream.certainty), stream.model)
        table.add_row(
            *map(plain, (*cells, stream.pool_size, stream.samples, stream.rejected, silent)),
            style="yellow" if stream.attention else None,
        )
    if len(streams) > _MOST_STREAMS:
        table.caption = f"and {len(streams) - _MOST_STREAMS} more streams; --json lists them all"
    return table


def _fleet_table(reports: list[Report]) -> Table:
    table = new_table("gateway", "status", "streams", "why")
    table.columns[1].no_wrap = True
    for report in reports:
        notes = _notes(report)
        why = "".join(notes[:1]) + (f" (and {len(notes) - 1} more)" if len(notes) > 1 else "")
        streams = len(report.health.streams) if report.health else None
        table.add_row(plain(report.gateway), Text(*_WORDS[report.verdict]), plain(streams), plain(why))
    return table

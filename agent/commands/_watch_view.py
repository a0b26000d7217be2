"""`watch` in a terminal: a row per stream, above the latest events."""

import time
from collections import Counter, deque
from contextlib import suppress
from typing import Any

import msgspec
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agent.commands._change_view import change_table
from agent.commands._feed import Feed, Item
from agent.commands._screen import new_table, percent, plain
from agent.messages.changes import OpenChange
from agent.messages.predictions import UNKNOWN

_EVENTS, _CHANGES = 8, 4
_REDRAW = 0.2
_BOOKKEEPING = "seq", "ts", "since", "offsets"  # they would push the news off the screen


class Board:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], dict[str, Any]] = {}
        self._changes: dict[str, list[OpenChange]] = {}
        self._links: dict[str, dict[str, str]] = {}
        self._events: deque[Text] = deque(maxlen=_EVENTS)

    def add(self, item: Item) -> None:
        if item.stream is None:
            self._links.setdefault(item.gateway, {}).update(item.fields)
        elif item.kind == "event":
            self._events.append(plain(f"{time.strftime('%H:%M:%S')} {item.line(without=_BOOKKEEPING)}"))
        elif item.kind == "prediction":
            self._latest[item.gateway, item.stream] = item.fields
        else:  # the state stands in until the next prediction, which may be a day away, at first and after a command
            key, label = (item.gateway, item.stream), item.fields.get("label")
            with suppress(msgspec.ValidationError):  # another version's
                self._changes["/".join(key)] = msgspec.convert(item.fields.get("changes", ()), list[OpenChange])
            if key not in self._latest or self._latest[key].get("label", label) != label:
                self._latest[key] = {**item.fields, "ts": item.fields.get("since")}

    def render(self, condition: str, height: int) -> Group:
        links = Counter("online" if self._is_up(gateway) else "offline" for gateway in self._links)
        gateways = ", ".join(f"{count} {word}" for word, count in links.items()) or "none has reported"
        for event in self._events:
            event.no_wrap, event.overflow = True, "ellipsis"
        count = min(sum(map(len, self._changes.values())), _CHANGES)
        tables = [self._table(rows=max(1, height - _EVENTS - 6 - (count and count + 4)))]
        tables += [change_table(self._changes, _CHANGES)] * bool(count)
        return Group(
            plain(f"{condition} (gateways: {gateways})", "dim"),
            *(part for table in tables for part in (table, "")),
            *self._events,
        )

    def _is_up(self, gateway: str) -> bool:
        link = self._links.get(gateway, {})
        return link.get("status") == "online" and link.get("uplink") != "down"

    def _table(self, rows: int) -> Table:
        table = new_table("stream", "label", "sure", "seq", "sample time", "model")
        streams = sorted(self._latest.items(), key=lambda pair: (pair[1].get("label") != UNKNOWN, pair[0]))
        for (gateway, stream), fields in streams[:rows]:
            certainty = fields.get("certainty")
            sure = percent(certainty) if isinstance(certainty, int | float) else None
            name = f"{gateway}/{stream}" + ("" if self._is_up(gateway) else " (offline)")
            cells = (name, _label(fields), sure, fields.get("seq"), fields.get("ts"), fields.get("model"))
            table.add_row(*map(plain, cells), style="yellow" if fields.get("label") == UNKNOWN else None)
        if len(streams) > rows:
            table.caption = f"and {len(streams) - rows} more streams"
        return table


def _label(fields: dict[str, Any]) -> str:
    if isinstance(pixels := fields.get("labels"), list):
        return ", ".join(f"{count} {label}" for label, count in Counter(map(str, pixels)).most_common(3))
    return str(fields.get("label")) + (f" ({fields['reason']})" if fields.get("reason") else "")


def show_live(feed: Feed) -> None:
    board, console, drawn = Board(), Console(), 0.0
    with Live(console=console, auto_refresh=False) as live:
        while True:
            for item in feed.take():
                board.add(item)
            if time.monotonic() - drawn > _REDRAW:
                live.update(board.render(feed.condition, console.height), refresh=True)
                drawn = time.monotonic()

"""A stream's features, named in the config or learned from its first readings, and each reading's place in them."""

import math
from collections.abc import Sequence

import msgspec

from agent.config.readings import MAX_FEATURES, ReadingsConfig
from agent.errors import InputError
from agent.ingest.reading import ABSENT, Reading
from agent.ingest.values import check_name, numbered_features, quoted

_FIRST_READINGS = 20  # in which a key that the very first one lacked is still taken up
_TO_OVERRULE = 3  # readings in a row that agree with each other and not with a stray first one


class Layout(msgspec.Struct):
    names: tuple[str, ...] = ()
    positional: tuple[str, ...] = ()  # what an array of values means
    taken: int = 0
    settled: bool = False  # by the config, a label or a model
    rival: tuple[str, ...] = ()
    rival_count: int = 0


class Columns:
    def __init__(self, config: ReadingsConfig, layout: Layout | None = None) -> None:
        self._join = config.join
        self._named = config.features is not None
        self.layout = layout or Layout()
        if self._named or config.bands:
            names = tuple(config.paths) or numbered_features(config.bands or 0)
            self.layout = Layout(names, names, settled=True)
        self._rename(self.layout.names)

    def _rename(self, names: tuple[str, ...]) -> None:
        self.layout.names = names
        self._index = {name: column for column, name in enumerate(names)}

    def adopt(self, names: Sequence[str]) -> None:
        """Read the features of the stream's model too, which `train`, an import or a sensor command has changed."""
        layout = self.layout
        if self._named or not names or (layout.settled and set(names) <= set(layout.names)):
            return
        if not self._index.keys() & set(names) or len(names) >= len(layout.positional):
            layout.positional = tuple(names)
        self._rename(layout.names + tuple(name for name in names if name not in self._index))
        layout.settled = True

    def row(self, reading: Reading) -> Sequence[float]:
        """The reading's values in the order of `layout.names`, which it may extend. Raises InputError."""
        layout, names = self.layout, reading.names
        if names is None and len(reading.values) == len(layout.positional):
            names = layout.positional
        in_order = names and (names is layout.names or names == layout.names)  # `==` would visit every name
        row = reading.values if in_order else self._placed(names, reading.values)
        layout.taken += 1
        layout.rival_count = 0
        if reading.label is not None:
            layout.settled = True
        return row

    def _placed(self, names: tuple[str, ...] | None, values: Sequence[float]) -> list[float]:
        layout = self.layout
        if not 0 < len(values) <= MAX_FEATURES:
            raise InputError(f"the reading has {len(values):,} values; it needs 1 to {MAX_FEATURES:,}")
        if names is None or not (self._join or any(name in self._index for name in names)):
            names = self._overrule(names, len(values))
        elif self._join or layout.taken < _FIRST_READINGS:
            self._extend(names)
        row = [ABSENT if self._join else math.nan] * len(layout.names)
        for name, value in zip(names, values, strict=True):
            if name in self._index:
                row[self._index[name]] = value
        return row

    def _extend(self, names: tuple[str, ...]) -> None:
        new = tuple(name for name in names if name not in self._index)
        if not new:
            return
        for name in new:
            check_name(name)
        if len(self.layout.names) + len(new) > MAX_FEATURES:
            raise InputError(f"the stream already has the limit of {MAX_FEATURES:,} features")
        self._rename(self.layout.names + new)
        self.layout.positional += new

    def _overrule(self, keys: tuple[str, ...] | None, count: int) -> tuple[str, ...]:
        """Take a wholly different reading's features only if the stream has none, or just those of a stray message."""
        layout, names = self.layout, keys or numbered_features(count)
        for name in names:
            check_name(name)
        if layout.names:
            layout.rival_count = layout.rival_count + 1 if names == layout.rival else 1
            layout.rival = names
            if layout.settled or layout.taken >= _TO_OVERRULE or layout.rival_count < _TO_OVERRULE:
                if keys is None:
                    raise InputError(f"the reading has {count} values, but the stream has {len(layout.positional)}")
                raise InputError(
                    f"the reading has {quoted(list(keys))}, but the features are {quoted(list(layout.names))}"
                    "; to change them, set the stream's `features`, or if sensors report separately, `join = true`"
                )
        self._rename(names)
        layout.positional, layout.taken = names, 0
        return names

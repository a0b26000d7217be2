"""The stored models of one stream, kept within a count and a size."""

from collections.abc import Iterator

from agent.config.stream import StreamConfig
from agent.records import pack
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode
from agent.reuse.recall import Fit

_SAME_MODE_SHARE = 0.9


class Pool:
    def __init__(self, config: StreamConfig) -> None:
        self._config = config
        self._entries: dict[str, Entry] = {}
        self.packed: dict[str, bytes] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        """In an order that a restart does not change."""
        return iter(sorted(self._entries.values(), key=lambda entry: (entry.born, entry.name)))

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def get(self, name: str) -> Entry | None:
        return self._entries.get(name)

    def put(self, entry: Entry, packed: bytes | None = None) -> None:
        self._entries[entry.name] = entry
        self.packed[entry.name] = packed or pack(entry)

    def remove(self, name: str) -> None:
        del self._entries[name], self.packed[name]

    @property
    def overfull(self) -> bool:
        limits = self._config.pool
        return len(self) > limits.max_entries or sum(map(len, self.packed.values())) > limits.max_bytes

    def make_room(self, keep: str | None) -> list[tuple[str, str | None]]:
        """Drop what the kept entry replaces, then whatever was used longest ago. Return each with its replacement."""
        dropped = []
        while self.overfull and len(self) > 1:
            by_age = sorted((entry for entry in self if entry.name != keep), key=lambda entry: entry.used)
            kept = self._entries.get(keep or "")
            gone = next((entry for entry in by_age if kept and self.replaces(kept, entry)), by_age[0])
            twin = self.twin_of(gone)
            self.remove(gone.name)
            dropped.append((gone.name, twin.name if twin else None))
        return dropped

    def twin_of(self, entry: Entry) -> Entry | None:
        """Another entry that makes this one needless."""
        return next((other for other in self if other.name != entry.name and self.replaces(other, entry)), None)

    def replaces(self, one: Entry, other: Entry) -> bool:
        """Whether it has all the other's classes and sensors, and each gets the other's labelled samples right."""
        return (
            set(one.taught.classes) >= set(other.taught.classes)
            and set(one.features) >= set(other.features)
            and self._serves(one, other)
            and self._serves(other, one)
        )

    def _serves(self, one: Entry, other: Entry) -> bool:
        shared = other.sample_of(one.features).latest_of(one.taught.classes, self._config.block)
        mode = Mode.from_record(one.taught, one.features, self._config)
        return len(shared) > 0 and Fit.of(mode, shared).share >= _SAME_MODE_SHARE

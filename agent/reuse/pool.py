"""The stored models of one stream, kept within a count and a size."""

from collections.abc import Iterator

from agent.config.stream import StreamConfig
from agent.records import pack
from agent.reuse.entry import Entry
from agent.reuse.mode import Mode
from agent.reuse.recall import share_right

_SAME_MODE_SHARE = 0.9


class Pool:
    def __init__(self, config: StreamConfig) -> None:
        self._config, self.most_entries = config, config.pool.max_entries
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
        return len(self) > self.most_entries or sum(map(len, self.packed.values())) > self._config.pool.max_bytes

    def make_room(self, keep: str | None) -> list[tuple[str, str | None]]:
        """Drop what the kept entry replaces, then whatever was used longest ago. Return each with its replacement."""
        dropped = []
        while self.overfull and len(self) > 1:
            needless = self.replaced_by(self[keep]) if keep in self._entries else []
            gone = min(needless or (entry for entry in self if entry.name != keep), key=lambda entry: entry.used)
            twin = self.replacement_of(gone)
            self.remove(gone.name)
            dropped.append((gone.name, twin.name if twin else None))
        return dropped

    def replacement_of(self, entry: Entry) -> Entry | None:
        """Another entry that makes this one needless."""
        return next((twin for twin in self._twins_of(entry) if _covers(twin, entry)), None)

    def replaced_by(self, entry: Entry) -> list[Entry]:
        """The other entries that this one makes needless."""
        return [twin for twin in self._twins_of(entry) if _covers(entry, twin)]

    def _twins_of(self, entry: Entry) -> Iterator[Entry]:
        """Each of a pair of twins gets the other's labelled samples right."""
        mode = self._taught(entry)  # loading costs far more than judging, so the others load only if this one serves
        for other in self:
            if other.name != entry.name and self._serves(mode, other) and self._serves(self._taught(other), entry):
                yield other

    def _taught(self, entry: Entry) -> Mode:
        return Mode.from_record(entry.taught, entry.features, self._config)

    def _serves(self, mode: Mode, entry: Entry) -> bool:
        shared = entry.sample_of(mode.features).latest_of(mode.classes, self._config.block)
        return len(shared) > 0 and share_right(mode, shared) >= _SAME_MODE_SHARE


def _covers(one: Entry, other: Entry) -> bool:
    return set(one.taught.classes) >= set(other.taught.classes) and set(one.features) >= set(other.features)

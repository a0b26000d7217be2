"""Keeps one stream's pipeline in working order, whatever is damaged and whatever sets off a bug."""

from collections.abc import Iterable, Mapping

from agent.config.stream import StreamConfig
from agent.daemon import quarantine
from agent.daemon.entries import Input
from agent.daemon.log import log
from agent.errors import DriftgateError
from agent.pipeline import Pipeline
from agent.store.store import Store
from agent.stream.room import Claim
from agent.stream.size import Size
from agent.text import first_few

_POOL = "pool/"


class Custody:
    """The half of `Runner` that knows nothing of the journal."""

    def __init__(self, name: str, config: StreamConfig, store: Store, claim: Claim) -> None:
        """`claim` is asked for memory whenever the stream grows."""
        self.name, self.config, self._store, self._claim = name, config, store, claim
        self._is_replaying = False  # so what was taken before must be taken again
        self._is_stored = False
        self.next_seq = 0  # all before it may have been published
        self._untold: list[str] = []  # notices
        self.pipeline = self._made_from({})

    def _load(self) -> None:
        """From the store, adapted to `config`. Damage costs as little as it can."""
        self.pipeline, self._is_stored = self._made_from({}), True  # frees the old one first
        parts = self._store.parts(self.name)
        try:
            self.pipeline = self._made_from(parts)
        except Exception as error:
            self._salvage(error)
            return
        self._untold += self.pipeline.notices
        if self.pipeline.damaged:
            self._set_aside(parts, self.pipeline.damaged)

    def _rebuild(self, done: Iterable[Input], new: Iterable[Input]) -> list[Input]:
        """Undo what a failed call has half done. Returns what is harmless of `new`, for the caller to feed."""
        was_replaying, self._is_replaying = self._is_replaying, True
        try:
            self.pipeline, harmless = quarantine.rebuild(self._stored, done, new, self.config.batch)
        except Exception as error:
            self._salvage(error)
            harmless = []
        self._is_replaying = was_replaying
        self._skip_ahead()
        return harmless

    def _salvage(self, error: Exception) -> None:
        """The last resort: start again with the stored models alone, or else with nothing."""
        parts = self._store.parts(self.name)
        try:
            self.pipeline = self._made_from({name: parts[name] for name in parts if name.startswith(_POOL)})
            quarantine.prove_sound(self.pipeline)
        except Exception:
            self.pipeline = self._made_from({})
        outcome = "goes on with its pool" if self.pipeline.summary().pool_size else "starts afresh"
        self._untold.append(f"its stored state cannot be used, so it {outcome}: {_in_words(error)}")
        self._set_aside(parts, list(parts))

    def _distrust_seq(self) -> None:
        """Something is lost, so how far the stream had counted is not known."""
        self.next_seq = max(self.next_seq, self._store.marks.unused_seq)

    def _skip_ahead(self) -> None:
        if skipped := self.pipeline.skip_to(self.next_seq):
            self._untold.append(
                f"`seq` skips from {self.next_seq - skipped} to {self.next_seq}, so that no number comes twice"
            )
        self.next_seq = self.pipeline.summary().samples

    def _report(self, error: BaseException, outcome: str) -> None:
        if not isinstance(error, DriftgateError):
            log.error("%s: internal error; please report it", self.name, exc_info=error)
        self._untold.append(f"{_in_words(error)}: {outcome}")

    def _stored(self) -> Pipeline:
        return self._made_from(self._store.parts(self.name) if self._is_stored else {})

    def _made_from(self, parts: Mapping[str, bytes]) -> Pipeline:
        return Pipeline(self.name, self.config, parts, claim=self._make_room)

    def _make_room(self, size: Size) -> None:
        if not self._is_replaying:
            self._claim(size)

    def _set_aside(self, parts: Mapping[str, bytes], names: list[str]) -> None:
        shelf = self._store.set_aside(self.name, ((name, parts[name]) for name in names if name in parts))
        self._untold.append(f"the damaged state ({first_few(names, 10)}) is set aside in {shelf}")
        self._distrust_seq()


def _in_words(error: BaseException) -> str:
    return str(error) if isinstance(error, DriftgateError) else f"internal error ({repr(error)[:300]})"

"""A stream's change detector, as the stream uses it: samples in, and what the model is to see of them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec
import numpy as np

from agent import tuning
from agent.config.stream import StreamConfig
from agent.detect.changes import noise
from agent.detect.changes.book import Book, Change, Ending
from agent.detect.changes.clock import Clock, Gathered
from agent.detect.changes.detector import Detector
from agent.detect.changes.far_drift import Labelled
from agent.detect.changes.level import Level
from agent.detect.changes.noise import Doubt
from agent.detect.changes.removal import Removal
from agent.detect.changes.series import HOURS, Series
from agent.detect.changes.verdicts import Knowledge
from agent.detect.statistics import chi_squared
from agent.learn.adaptive import KIND
from agent.reuse.kinds import configured_kind
from agent.stored import selected_columns

MOST_FEATURES = 128

_RHYTHM = 120.0, 6 * 3600.0  # seconds between samples


class Watched(msgspec.Struct):
    """The small part of what it stores. The open changes outlast damage to the level."""

    book: Book
    gathered: Gathered
    labelled: Labelled
    closed: int = 0  # days
    had_labels: bool = False  # today
    latest_label: int = -1  # its position
    model: str | None = None  # in use
    places: dict[str, np.ndarray] = {}  # the book's, at which each earlier model was left

    @classmethod
    def nothing(cls, width: int) -> Self:
        return cls(Book(np.zeros(width)), Gathered.nothing(width), Labelled.unseen(width))


def watches(config: StreamConfig, width: int) -> bool:
    return 0 < width <= MOST_FEATURES and configured_kind(config) == KIND and not config.bands


class Watch:
    def __init__(self, config: StreamConfig, watched: Watched, level: Level | None, knowledge: Knowledge) -> None:
        self.watched, self.book, self.clock = watched, watched.book, Clock(watched.gathered, config.timezone)
        self._tolerance, self._knowledge = tuning.SENSITIVITY[config.sensitivity], knowledge
        self._removal: tuple[list[object], Removal] | None = None
        if level is None:
            level, self.book.young = Level.of(Series.blank(len(self.book.place), watched.closed)), None
            level.series.set_date(self.clock.local(watched.gathered.times["start"].item())[0])
        self._use(level)

    def _use(self, level: Level) -> None:
        level.tolerance = self._tolerance
        self.level, self._detector = level, Detector(self.book, level, self._knowledge)

    @property
    def unacknowledged(self) -> list[Change]:
        return [each for each in self.book.open if not each.acknowledged]

    @property
    def tells_modes(self) -> bool:
        """Whether samples come at a pace at which the time of day would pass for another mode, but not for a change."""
        return bool(_RHYTHM[0] <= self.clock.interval <= _RHYTHM[1])

    @property
    def removal(self) -> Removal:
        """Made again only when something that it rests on has been replaced."""
        level = self.level
        parts: list[object] = [
            level.daily,
            level.series.days,
            *level.steps[-1:],
            *(each.shift for each in self.book.open),
        ]
        if self._removal is None or [*map(id, parts)] != [*map(id, self._removal[0])]:
            self._removal = parts, Removal(self.book.open, level)
        return self._removal[1]

    def for_model(self, values: np.ndarray, labels: list[str | None] | None) -> tuple[np.ndarray, np.ndarray]:
        """The samples as the history keeps them, and as the model sees them.

        It goes on following drift under every change. A label, though, speaks of all that nobody has acknowledged.
        """
        removal, changes = self.removal, self.book.open
        kept = removal.without(values, [each for each in changes if each.acknowledged])
        if not self.unacknowledged or (labels is not None and labels[0] is not None):
            return kept, kept
        return kept, removal.without(values, changes)

    def take(self, values: np.ndarray, times: np.ndarray, has_labels: bool) -> bool:
        """Return whether an hour has closed. Ask the clock first how many rows may come at once."""
        watched, hours = self.watched, self.clock.take(values, times)
        watched.had_labels |= has_labels
        for closed in hours:
            self._detector.add_hour(closed)
            if watched.closed != self.level.series.closed:
                watched.labelled.renew(self.level, self.book.place, watched.had_labels and not self.unacknowledged)
                watched.closed, watched.had_labels = self.level.series.closed, False
        if has_labels:
            watched.latest_label = self.level.series.now + 1
        return bool(hours)

    def position_at(self, time: float) -> int:
        series = self.level.series
        return series.position_at(*self.clock.local(time)) if time == time else series.now + 1

    def moment_at(self, position: int) -> datetime:
        return self.clock.moment(self.level.series.date_at(position), position % HOURS)

    def end(self, changes: Sequence[Change], cause: Ending) -> None:
        for each in list(changes):
            self.book.end(each, cause)

    def switch(
        self, model: str | None, time: float, stored: Sequence[str], explained: Sequence[Change], cause: Ending
    ) -> None:
        """Another model took over at that time, and explains these changes."""
        watched, position = self.watched, self.position_at(time)
        if watched.model is not None:
            watched.places = {name: at for name, at in watched.places.items() if name in stored and name != model}
            if self.level.daily is not None:
                watched.places[watched.model] = self.book.place_before(position - 2 * HOURS)
            self.end(explained, cause)
            if all(abs(each.position - position) > 2 * HOURS for each in explained):
                self._detector.shifts.expect_step(position)
        watched.model = model

    def leads_to(self, model: str, changes: Sequence[Change], centres: np.ndarray) -> bool:
        """Whether these changes bring the level to where it was when that model was left, as far as that is known."""
        if not changes or model not in self.watched.places or self.level.daily is None:
            return True
        shift, latest = sum((each.shift for each in changes), np.zeros(self.level.width)), changes[-1]
        classes = [Doubt(each, 1.0) for each in np.nan_to_num(centres[1:] - centres[0])]
        covariance = noise.widened(self.level.covariance(latest.is_quick, latest.rows), classes)
        left = noise.distance(self.watched.places[model] - self.book.place - shift, covariance)
        return left < tuning.SAME_PLACE**2 * noise.distance(shift, covariance) + 2 * chi_squared(len(shift), 3)

    def leave_out(self, column: int) -> None:
        """The sensor has been re-zeroed, which undoes what it alone showed."""
        removal = self.removal
        for change in self.book.open:
            if removal.clearest(change, 1) == [column]:
                change.shift = np.where(np.arange(len(change.shift)) == column, 0, change.shift)
                self.book.settle(change)
        self._detector.shifts.expect_step(self.level.series.now + 1)
        self._end_vanished()

    def select_features(self, columns: Sequence[int]) -> None:
        for part in self.book, self.level, self.clock, self.watched.labelled:
            part.select_features(columns)
        self.watched.places = {name: selected_columns(at, columns, 0) for name, at in self.watched.places.items()}
        self._detector.shifts.widen()
        self._end_vanished()

    def _end_vanished(self) -> None:
        level, limit = self.level, 2 * chi_squared(self.level.width, 2)
        if level.daily is not None:
            sizes = {
                each: noise.distance(each.shift, level.covariance(each.is_quick, each.rows)) for each in self.book.open
            }
            self.end([each for each, size in sizes.items() if size < limit], "gone")

    def adopt(self, series: Series) -> None:
        """Go on from the days that a model was trained on, unless the stream has enough of its own."""
        if self.level.daily is None and not self.book.open:
            self._use(Level.of(series))
            self.book.young, self.watched.closed = None, series.closed
            self.level.refit(())
            self.level.is_borrowed = True

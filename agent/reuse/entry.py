"""A pool entry: one stored mode."""

from collections.abc import Callable, Mapping
from typing import Self

import msgspec
import numpy as np

from agent.config.stream import StreamConfig
from agent.detect.changes.series import Series
from agent.messages.labels import LaterLabels
from agent.reuse.block import Block, by_name
from agent.reuse.mode import Mode, ModeRecord
from agent.stored import require

IMPORTED = -1  # in place of the sample that an entry was born at

_LONGEST_NAME = 256
_YEAR_9999 = 2.5e11


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    taught: ModeRecord  # as its latest labels left it; self-labelling never touches this
    latest: ModeRecord | None = None  # as the stream last left it
    sample: Block  # its latest labelled samples of each class
    period: float | None  # seconds that each sample is the mean of
    born: int
    used: int  # the sample at which it was last stored
    created: float  # epoch seconds, or NaN
    last_used: float
    later: LaterLabels | None = None  # as of its latest labels
    meta_names: tuple[str, ...] = ()
    meta_features: np.ndarray = msgspec.field(default_factory=lambda: np.empty((0, 0)))  # names x features
    series: Series | None = None  # only in a model file: the latest weeks, for the change detector

    @property
    def name(self) -> str:
        return self.taught.name

    @property
    def features(self) -> tuple[str, ...]:
        return self.taught.features

    @property
    def records(self) -> list[ModeRecord]:
        return [self.taught] if self.latest is None else [self.latest, self.taught]

    def sample_of(self, features: tuple[str, ...]) -> Block:
        return self.sample.with_values(by_name(self.sample.values, self.features, features))

    def with_records(self, records: list[ModeRecord]) -> Self:
        return msgspec.structs.replace(self, taught=records[-1], latest=records[0] if len(records) > 1 else None)

    def altered(self, alter: Callable[[Mode], None], config: StreamConfig) -> Self:
        """With that done to a copy of each of its models."""
        modes = [Mode.from_record(record, record.features, config) for record in self.records]
        for mode in modes:
            alter(mode)
        return self.with_records([mode.record() for mode in modes])

    def rezeroed(self, offsets: Mapping[str, float], config: StreamConfig) -> Self:
        """For sensors that read this much higher."""
        if not any(offsets.values()):
            return self

        def along(features: tuple[str, ...]) -> np.ndarray:
            return np.array([offsets.get(name, 0.0) for name in features])

        entry = self.altered(lambda mode: mode.model.shift(along(mode.features)), config)
        higher = along(self.features)
        sample = self.sample.with_values(self.sample.values + higher)
        series = self.series and msgspec.structs.replace(
            self.series, hours=self.series.hours + higher, days=self.series.days + higher
        )
        return msgspec.structs.replace(entry, sample=sample, meta_names=(), series=series)

    def check(self, config: StreamConfig) -> None:
        """Raise StateError unless every part can be used."""
        for record in self.records:
            Mode.from_record(record, record.features, config)
            names = (record.name, *record.features, *record.classes)
            require(all(0 < len(name) <= _LONGEST_NAME for name in names), "a name is empty or too long")
            require(record.name == self.name, "it has two names")
        sample, width = self.sample, len(self.features)
        require(
            sample.values.shape == (len(sample), width)
            and sample.times.shape == sample.held.shape == (len(sample),)
            and sample.values.dtype == sample.times.dtype == self.meta_features.dtype == np.float64
            and sample.held.dtype == np.bool_
            and not np.isinf(sample.values).any()
            and set(sample.labels) <= set(self.taught.classes),
            "its samples do not match its features and classes",
        )
        described = not self.meta_names or self.meta_features.shape == (len(self.meta_names), width)
        require(described, "its meta-features do not match its features")
        require(self.series is None or self.series.is_sound(width), "its latest weeks are not valid")
        times = np.array([self.created, self.last_used])
        require(not ((times < -_YEAR_9999 / 10) | (times > _YEAR_9999)).any(), "a time is out of range")

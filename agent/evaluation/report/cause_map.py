"""The signatures' places as a map, shaded by how well each would explain a change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.config.signatures import Signatures
from agent.detect.changes.noise import cosines
from agent.detect.cleaning import tamed
from agent.messages.changes import Match

GOOD_FIT = 0.85

_SIZE, _MARGIN = 1000, 40  # of the map's longer side
_SHADES = (0.6, 0.8, 0.9, 0.96)  # the shares of the best fit at which the next darker shade begins
_OWN_NOISE = 1e-4  # the least share of a sensor's variance that no other sensor explains


class Shade(NamedTuple):
    dots: str  # a path
    least_fit: float


class Pin(NamedTuple):
    name: str
    left: float  # percent
    top: float


class Drawn(NamedTuple):
    width: int
    height: int
    shades: list[Shade]  # the worst fit first
    pins: list[Pin]  # the published matches, best first


class CauseMap:
    """A change publishes only its best matches. Every other cause fits it as far as it resembles the best one.

    Resemblance is the cosine in the space that whitens the readings' own movements, as the detector's fit is.
    """

    def __init__(self, signatures: Signatures, features: Sequence[str], values: np.ndarray) -> None:
        columns, effects = signatures.of(features)
        moves = np.nan_to_num(tamed(np.diff(values[:, columns], axis=0)))
        scales = np.sqrt((moves**2).mean(axis=0))
        scales[scales == 0] = np.inf  # a sensor that never moves has no say
        moves /= scales
        own_noise = _OWN_NOISE + (len(columns) / len(moves)) ** 2 / 100
        self._covariance = moves.T @ moves / len(moves) + own_noise * np.eye(len(columns))
        self._effects = effects / scales
        self._rows, self._places = {name: row for row, name in enumerate(signatures.names)}, signatures.places

    def _fits(self, matches: Sequence[Match]) -> np.ndarray | None:
        """Of every cause. None if the file no longer has the best match."""
        if not matches or matches[0].name not in self._rows:
            return None
        likeness = cosines(self._effects[self._rows[matches[0].name]], list(self._effects), self._covariance)
        fits = np.minimum(matches[0].fit * np.abs(likeness), matches[-1].fit)
        for match in matches:
            if match.name in self._rows:
                fits[self._rows[match.name]] = match.fit
        return np.asarray(fits)

    def draw(self, matches: Sequence[Match]) -> Drawn | None:
        is_placed = (np.abs(self._places) < 1e15).all(axis=1)
        if (fits := self._fits(matches)) is None or not is_placed.any():
            return None
        low, high = self._places[is_placed].min(axis=0), self._places[is_placed].max(axis=0)
        if not (extent := (high - low).max()):
            return None
        size = np.maximum((high - low) / extent * _SIZE, _SIZE / 4) + 2 * _MARGIN
        points = size / 2 + (self._places - (low + high) / 2) / extent * _SIZE * [1, -1]  # north is up
        limits = matches[0].fit * np.array([0, *_SHADES])
        shades = np.searchsorted(limits, fits, "right") - 1
        dots = (np.unique(points[is_placed & (shades == shade)].round(), axis=0) for shade in range(len(limits)))
        pinned = [match.name for match in matches if match.name in self._rows and is_placed[self._rows[match.name]]]
        return Drawn(
            round(size[0]),
            round(size[1]),
            [Shade("".join(f"M{x:g} {y:g}h0" for x, y in own), limit) for own, limit in zip(dots, limits, strict=True)],
            [Pin(name, *(100 * points[self._rows[name]] / size).round(1)) for name in pinned],
        )

"""Known causes: which one a shift is like, and which few together make one up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent import tuning
from agent.detect.changes import noise

_BEST, _PLAUSIBLE = 3, 64
_MOST_AT_ONCE = 4
_RARER = 0.9  # what the fit of an opposite shift counts for
_TWINS = 0.01  # keeps a cause from being measured by the little in which it differs from a chosen one


class Matched(NamedTuple):
    row: int
    size: float
    fit: float


class Part(NamedTuple):
    """One cause's share of a shift."""

    shift: np.ndarray
    sigmas: float  # beyond what the other parts could explain
    fit: float  # to what they leave


class Causes:
    def __init__(self, effects: np.ndarray, places: np.ndarray, columns: Sequence[int], width: int) -> None:
        """`effects` has a row per cause and a column for each of those features. `places` may be NaN."""
        self._effects, self._columns, self._width = effects, list(columns), width
        self._places = places
        self._sample = effects[effects.any(axis=1)][:: len(effects) // 128 + 1]  # enough for a median
        centred = effects - effects.mean(axis=0)
        self._typical, self._differences = np.diag((effects**2).mean(axis=0)), centred.T @ centred / len(effects)
        self._error = tuning.MODEL_ERROR**2 * self._typical + tuning.SHARED_ERROR**2 * self._differences

    def _whitener(self, shift: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """No model is exact, so the larger the shift, the less its noise counts."""
        own, size = covariance[np.ix_(self._columns, self._columns)], 0.0
        for _ in range(2):
            whitener = noise.whitener(own + size**2 * self._error)
            usual = np.median(np.linalg.norm(self._sample @ whitener, axis=1))
            size = float(np.linalg.norm(shift[self._columns] @ whitener) / usual)
        return whitener

    def _whitened(self, shift: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The causes, their lengths, and the shift."""
        whitener = self._whitener(shift, covariance)
        rows = self._effects @ whitener
        return rows, np.linalg.norm(rows, axis=1) + 1e-150, shift[self._columns] @ whitener

    def best(self, shift: np.ndarray, covariance: np.ndarray) -> list[Matched]:
        """By the cosine in the whitened space."""
        rows, lengths, target = self._whitened(shift, covariance)
        shift, effects = shift[self._columns], self._effects
        fits = rows @ target / lengths / (np.linalg.norm(target) + 1e-150)
        fits = fits if fits.max() >= -fits.min() * _RARER else -fits  # a cause comes more often than it goes
        best = np.argsort(-fits, kind="stable")[:_PLAUSIBLE]
        first = self._most_central(best, fits[best].clip(0) * np.linalg.norm(target))
        best = best[first : first + _BEST]
        # A model is most exact in what all causes share, as the inflow is with leaks. That gives the size.
        doubt = (4 * self._differences + self._typical / 20**2) * (rows[best[0]] @ target / lengths[best[0]] ** 2) ** 2
        pulls = noise.pull(effects[best], covariance[np.ix_(self._columns, self._columns)] + doubt)
        sizes = pulls @ shift / ((pulls * effects[best]).sum(axis=1) + 1e-300)
        return list(map(Matched, best.tolist(), sizes.tolist(), np.abs(fits[best]).clip(0, 1).tolist()))

    def _most_central(self, rows: np.ndarray, sigmas: np.ndarray) -> int:
        """Of causes that fit about equally well, the one from which the others are nearest."""
        if not np.isfinite(places := self._places[rows]).all():
            return 0
        chances = np.exp((sigmas**2 - sigmas[0] ** 2) / tuning.TIES)
        return int((np.linalg.norm(places[:, None] - places, axis=2) @ chances).argmin())

    def parts(self, shift: np.ndarray, covariance: np.ndarray, sigmas: float) -> list[Part]:
        """The few causes that add up to it, by orthogonal matching pursuit (Pati et al. 1993).

        Each must stand out by so many `sigmas`.
        """
        rows, lengths, target = self._whitened(shift, covariance)
        rows /= lengths[:, None]
        chosen = list[int]()
        while len(chosen) < min(_MOST_AT_ONCE, len(self._columns) - 1):
            row, found, _ = _next_cause(rows, target, chosen)
            if found < sigmas:
                break
            chosen.append(row)
            _choose_again(rows, target, chosen)
        scores = _choose_again(rows, target, chosen)
        shifts = np.zeros((len(chosen), self._width))
        sizes = np.linalg.lstsq(rows[chosen].T, target)[0] / lengths[chosen]
        shifts[:, self._columns] = sizes[:, None] * self._effects[chosen]
        return [Part(own, *score) for own, score in zip(shifts, scores, strict=True)]

    def part(self, shift: np.ndarray, covariance: np.ndarray) -> np.ndarray | None:
        """What one cause explains of it, if that is most."""
        rows, lengths, target = self._whitened(shift, covariance)
        part = np.zeros(self._width)
        row = (sigmas := rows @ target / lengths).argmax()
        part[self._columns] = self._effects[row] * sigmas[row] / lengths[row]
        return part if sigmas[row] > tuning.LIKE_CAUSE * np.linalg.norm(target) else None

    def cosines(self, shift: np.ndarray, others: Sequence[np.ndarray], covariance: np.ndarray) -> np.ndarray:
        """Allowing for the model's error."""
        return noise.cosines_to_first(np.array([shift, *others])[:, self._columns] @ self._whitener(shift, covariance))


def _next_cause(rows: np.ndarray, target: np.ndarray, chosen: list[int]) -> tuple[int, float, float]:
    """The row that explains most of what the chosen ones leave, by how many sigmas, and its fit to that."""
    basis = np.linalg.qr(rows[chosen].T)[0]
    left = target - basis @ (target @ basis)
    sigmas = rows @ left / np.sqrt(1 + _TWINS - ((rows @ basis) ** 2).sum(axis=1))
    row = int(sigmas.argmax())
    return row, sigmas.item(row), sigmas.item(row) / (float(np.linalg.norm(left)) + 1e-150)


def _choose_again(rows: np.ndarray, target: np.ndarray, chosen: list[int]) -> list[tuple[float, float]]:
    """Each in turn, given the others. Return their sigmas and fits."""
    scores = []
    for index in range(len(chosen)):
        chosen[index], sigmas, fit = _next_cause(rows, target, chosen[:index] + chosen[index + 1 :])
        scores.append((sigmas, fit))
    return scores

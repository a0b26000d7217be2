"""Simulated streams for the benchmarks, each a function of its seed. Every row carries its true label.

Hydraulic runs take seconds, so they are cached on disk; sensor noise is added afterwards and is free to vary.
`python -m benchmarks.streams` fills the cache ahead of time.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import joblib
import numpy as np

from firmware_sim import ltown, spectra
from firmware_sim.battledim import Hole
from firmware_sim.series import DAY, HOUR, START, Series

DEVELOPMENT_SEEDS = range(24)
REPORT_SEEDS = range(600, 664)
UNTOUCHED_SEEDS = range(1800, 1864)  # of the learner's own figures; no number was chosen on them
SEEDS_PER_YEAR = 6  # so many consecutive seeds share one year of demand, and differ in the leak and the noise
DIAMETERS = (11, 15, 19)  # millimetres, in turn by seed
DAYS = 365

Schedule = Sequence[tuple[int, int]]  # (valve setting or lamp, length), one after another

_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "driftgate-bench"
_memory = joblib.Memory(_CACHE, verbose=0)


@_memory.cache
def _hydraulics(year: int, modes: np.ndarray, pipe: str | None, diameters: np.ndarray | None) -> tuple[np.ndarray, ...]:
    leak = None if pipe is None or diameters is None else ltown.Leak(pipe, diameters)
    return tuple(ltown.simulate(year, modes, leak))


@_memory.cache
def field_run(seed: int, holes: Sequence[Hole], days: int) -> tuple[np.ndarray, np.ndarray]:
    """All of L-Town's signals, free of sensor noise, and each hole's flow."""
    return ltown.simulate_in_the_field(seed, np.zeros(days, int), [hole.leak(24 * days) for hole in holes])


def leak_pipe(seed: int) -> str:
    """Consecutive seeds go through all the pipes of area A, in a fixed random order, before one comes again."""
    pipes = ltown.leak_pipes()
    return pipes[np.random.default_rng(0).permutation(len(pipes))[seed % len(pipes)]]


def leak_diameter(seed: int) -> float:
    return DIAMETERS[seed % len(DIAMETERS)]


def paper_stream(
    seed: int, *, diameter: float | None = None, noise: float = ltown.SENSOR_NOISE, bias_walk: float = 0.0
) -> Series:
    """A year of daily means, each day taken at random from the leaky or the leak-free year, as Vaquet et al. do.

    `noise` is in metres per hourly reading, and `bias_walk` in metres a day.
    """
    leaky = _rng(seed, "days").random(DAYS) < 0.5
    return _observe(seed, *_splice(seed, leaky, diameter), False, noise, bias_walk)


def quiet_stream(
    seed: int, *, hourly: bool = False, noise: float = ltown.SENSOR_NOISE, bias_walk: float = 0.0
) -> Series:
    """A leak-free year. Seeds SEEDS_PER_YEAR apart differ in demand; closer ones may differ in noise alone."""
    return _observe(seed, *_year(seed), hourly, noise, bias_walk)


def abrupt_leak_stream(
    seed: int,
    start: int,
    end: int = DAYS,
    *,
    diameter: float | None = None,
    hourly: bool = False,
    noise: float = ltown.SENSOR_NOISE,
    bias_walk: float = 0.0,
) -> tuple[Series, np.ndarray]:
    """A year with a leak from day `start` until its repair on day `end`, and each row's leak flow in L/s."""
    days = np.arange(DAYS)
    pressures, flow = _splice(seed, (start <= days) & (days < end), diameter)
    return _observe(seed, pressures, flow, hourly, noise, bias_walk), _per_row(flow, hourly)


def growing_leak_stream(
    seed: int,
    start: int = 100,
    peak: int = 190,
    *,
    diameter: float | None = None,
    hourly: bool = False,
    noise: float = ltown.SENSOR_NOISE,
    bias_walk: float = 0.0,
) -> tuple[Series, np.ndarray]:
    """A year with a hole that widens from day `start` to day `peak` and stays, and each row's leak flow in L/s."""
    pressures, flow = _year(seed, ltown.growing_leak(diameter or leak_diameter(seed), start, peak, DAYS))
    return _observe(seed, pressures, flow, hourly, noise, bias_walk), _per_row(flow, hourly)


def mode_stream(
    seed: int,
    schedule: Schedule,
    leaky: np.ndarray | None = None,
    *,
    diameter: float | None = None,
    hourly: bool = False,
    noise: float = ltown.SENSOR_NOISE,
    bias_walk: float = 0.0,
) -> tuple[Series, np.ndarray]:
    """Any number of days under a schedule of valve settings, and each row's setting.

    `leaky` says for each day whether the seed's pipe leaks; by default a coin does. Days are cut from whole cached
    years, one for each setting with and without the leak, so that another schedule of the same seed costs nothing.
    """
    modes = _expand(schedule)
    days = len(modes)
    leaky = _rng(seed, "days").random(days) < 0.5 if leaky is None else np.asarray(leaky, bool)
    pressures, flow = np.empty((days, 24, len(ltown.SENSORS))), np.empty((days, 24))
    years, day_of_year = np.divmod(np.arange(days), 364)  # whole weeks, so that weekends stay in place
    for later, mode, leaks in sorted(set(zip(years.tolist(), modes.tolist(), leaky.tolist(), strict=True))):
        run = _year(seed, _constant_leak(seed, diameter) if leaks else None, mode, later)
        taken = (years == later) & (modes == mode) & (leaky == leaks)
        pressures[taken] = run[0].reshape(DAYS, 24, -1)[day_of_year[taken]]
        flow[taken] = run[1].reshape(DAYS, 24)[day_of_year[taken]]
    series = _observe(seed, pressures.reshape(days * 24, -1), flow.ravel(), hourly, noise, bias_walk)
    return series, np.repeat(modes, 24) if hourly else modes


def spectra_stream(
    seed: int,
    lamps: Schedule = ((0, spectra.DRIFT_SAMPLES),),
    *,
    materials: Sequence[str] | None = None,
    drift: float = spectra.DRIFT,
    wavelength_shift: float = 0.0,
) -> Series:
    """Spectra of three (even seeds) or four materials, 5,000 under one lamp unless a schedule of lamps is given."""
    rng = _rng(seed, "spectra")
    materials = materials or rng.choice(list(spectra.MATERIALS), 3 + seed % 2, replace=False).tolist()
    return spectra.simulate(rng, materials, _expand(lamps), drift, wavelength_shift)


def _rng(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])


def _expand(schedule: Schedule) -> np.ndarray:
    return np.repeat(*np.transpose(schedule))


def _constant_leak(seed: int, diameter: float | None) -> np.ndarray:
    return np.full(DAYS * 24, float(diameter or leak_diameter(seed)))


def _year(seed: int, diameters: np.ndarray | None = None, mode: int = 0, later: int = 0) -> tuple[np.ndarray, ...]:
    demand_seed = int(seed) // SEEDS_PER_YEAR + 1_000_000 * later
    return _hydraulics(demand_seed, np.full(DAYS, mode), None if diameters is None else leak_pipe(seed), diameters)


def _splice(seed: int, leaky_days: np.ndarray, diameter: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Sound because the network forgets at once: only the tank's level, and so the pump's timing, carries over."""
    (whole, _), (leaking, flow) = _year(seed), _year(seed, _constant_leak(seed, diameter))
    leaky = np.repeat(leaky_days, 24)
    return np.where(leaky[:, None], leaking, whole), flow * leaky


def _per_row(hours: np.ndarray, hourly: bool) -> np.ndarray:
    return hours if hourly else ltown.daily_means(hours)


def _observe(
    seed: int, pressures: np.ndarray, flow: np.ndarray, hourly: bool, noise: float, bias_walk: float
) -> Series:
    values = _per_row(ltown.measure(pressures, _rng(seed, "loggers"), noise, bias_walk), hourly)
    times = START + np.arange(len(values), dtype=float) * (HOUR if hourly else DAY)
    return Series(values, np.where(_per_row(flow, hourly) > 0, "leak", "normal"), times, ltown.SENSORS)


if __name__ == "__main__":
    from rich.progress import track

    for each in track([*DEVELOPMENT_SEEDS, *REPORT_SEEDS, *UNTOUCHED_SEEDS], "Simulating L-Town"):
        paper_stream(each)

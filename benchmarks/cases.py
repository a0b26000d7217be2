"""The streams on which accuracy is measured: simulated ones by seed, and public ones from a folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import streams

# SCARGC's accuracy in percent, tuned per stream, from the runs published at github.com/raulsenaferreira/AMANDA.
SCARGC = {
    "1CDT": 99.76,
    "2CHT": 85.99,
    "4CR": 99.96,
    "4CRE-V1": 97.46,
    "5CVT": 85.20,
    "1CSurr": 94.30,
    "FG_2C_2D": 95.19,
    "MG_2C_2D": 92.77,
    "GEARS_2C_2D": 92.30,
    "keystroke": 85.86,
}
SENSOR_SETS = ("gas_drift", "noaa_weather")
_LABELLED = {"keystroke": 150, "gas_drift": 445, "noaa_weather": 900}


class Case(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    labelled: int


def ltown(seed: int, **options: float) -> Case:
    series = streams.paper_stream(seed, **options)
    return Case(series.values, series.labels, 50)


def spectra(seed: int) -> Case:
    series = streams.spectra_stream(seed)
    return Case(series.values, series.labels, 100)


def public(folder: Path, name: str, skip: int = 0) -> Case:
    """`NAME.csv`, anywhere in the folder, with the label last. Skipping rows gives the learner other labels."""
    table = np.loadtxt(next(folder.rglob(f"{name}.csv")), delimiter=",", skiprows=1 + skip)
    return Case(np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(int), _LABELLED.get(name, 50))

"""The recorded data sets, with the splits of their authors or of common use."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

# Only `normal` is labelled: a pattern of files, and the labelled rows of each.
FAULTS = {
    "skab": ("faults/skab/*.csv", 400),
    "tep": ("faults/tep/*.csv", 500),
    "batadal": ("faults/batadal.csv", 8761),
    "nab_machine": ("faults/nab_machine.csv", 2016),
    "nab_ambient": ("faults/nab_ambient.csv", 1200),
}
HEALTHY = {
    "skab_anomaly_free": 400,
    "airquality": 1200,
    "house": 504,
    "house_livingroom": 50,
    "office_temp_hum": 50,
    "dma_inflows": 1200,
}
CLASSES = (
    *(("occupancy", labels) for labels in (1440, 2665, 5000, 10800)),
    ("occupancy_paper_split", 8143),
    ("room_count", 1500),
    ("hydraulic_pump", 732),
    ("gas_drift", 445),
    ("noaa_weather", 900),
)


class Recording(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    labelled: int
    times: np.ndarray | None


def read(path: Path, labelled: int, skip: float = 0.0) -> list[Recording]:
    """`skip` is the share of the file to leave out at its start. With no labels, each column is a healthy stream."""
    table = pd.read_csv(path)
    table = table[int(skip * len(table)) :]
    times = (
        pd.to_datetime(table.pop("ts"), utc=True).dt.as_unit("s").astype(int).to_numpy(float) if "ts" in table else None
    )
    if "label" in table:
        labels = table.pop("label").to_numpy().astype(str)
        return [Recording(table.to_numpy(float), labels, labelled, times)]
    columns = [(column[:, None], column == column) for column in table.to_numpy(float).T]
    return [Recording(each[seen], np.full(seen.sum(), "normal"), labelled, times[seen]) for each, seen in columns]


def faults(folder: Path, name: str) -> list[Recording]:
    pattern, labelled = FAULTS[name]
    return [recording for path in sorted(folder.glob(pattern)) for recording in read(path, labelled)]


def named(folder: Path, name: str, labelled: int, skip: float = 0.0) -> list[Recording]:
    return read(next(folder.rglob(f"{name}.csv")), labelled, skip)


def pieces(folder: Path, name: str, labelled: int, length: int, count: int) -> list[Recording]:
    """So many stretches of a file with one stream, from evenly spaced starts."""
    [(values, labels, _, times)] = named(folder, name, labelled)
    spans = [slice(start, start + length) for start in np.linspace(0, len(values) - length, count).astype(int)]
    return [Recording(values[span], labels[span], labelled, None if times is None else times[span]) for span in spans]

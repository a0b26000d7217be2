"""Changes among overlapping leaks, and on single meters: python -m benchmarks.changes DATA_FOLDER"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

from agent.evaluation.run import default_config, evaluate_arrays
from agent.messages.changes import ChangeStarted, FarDriftStarted
from benchmarks import leak_score, streams
from benchmarks.leak_score import Outcome
from benchmarks.running import in_parallel, markdown_table
from firmware_sim import battledim, ltown, recordings
from firmware_sim.series import HOUR

WEEK = 168
METER_LABELS, BURST_SHARE, BURST_SPACING = 1200, 0.2, 58 * 24 + 7


def events_of(values: np.ndarray, per_hour: int = 1) -> list:
    times = battledim.START + np.arange(len(values)) * HOUR / per_hour
    config, labels = default_config(signatures=str(recordings.SIGNATURES)), ["normal"] * len(values)
    return evaluate_arrays(values, labels, WEEK * per_hour, times, ltown.SIGNALS, config).events


def simulated(seed: int, move: bool, noise: float) -> Outcome:
    rng = np.random.default_rng(seed)
    holes = battledim.moved(battledim.SCHEDULE, rng) if move else battledim.SCHEDULE
    signals, flows = streams.field_run(seed, holes, battledim.DAYS)
    return leak_score.judge(leak_score.reports(events_of(ltown.measure_signals(signals, rng, noise)), 1), holes, flows)


def rebuilt_values(folder: Path, name: str, per_hour: int) -> np.ndarray:
    table = pd.read_csv(folder / f"ltown/{name}.csv")[list(ltown.SIGNALS)]
    return table.to_numpy().reshape(-1, 4 // per_hour, len(ltown.SIGNALS)).mean(axis=1)


def rebuilt(folder: Path, per_hour: int) -> Outcome:
    flows, year = pd.read_csv(folder / "ltown/leak_flows_2019.csv", index_col=0), leak_score.YEAR
    holes = [hole for hole in battledim.SCHEDULE if hole.pipe in flows]
    holes = [hole._replace(start=hole.start - year, peak=hole.peak - year, end=hole.end - year) for hole in holes]
    found = leak_score.reports(events_of(rebuilt_values(folder, "rebuilt_2019", per_hour), per_hour), per_hour)
    return leak_score.judge(found, holes, flows[[hole.pipe for hole in holes]].to_numpy())


def row_of(title: str, outcomes: list[Outcome]) -> dict[str, str]:
    delays, errors, flows, repairs = (np.concatenate(each) for each in list(zip(*outcomes, strict=True))[:4])
    shares = [each.share for each in outcomes]
    return {
        "Case": title,
        "Bursts within 6 h": f"{(delays <= 6).sum()} of {len(delays)}",
        "Median delay": f"{np.median(delays):.1f} h",
        "Size error": f"{np.median(errors):.0%}",
        "Growing leaks hit": f"{np.isfinite(flows).sum()} of {len(flows)}, at {np.nanmedian(flows):.1f} m³/h",
        "Ended at the repair": f"{repairs.sum()} of {len(repairs)}",
        "Ended too early": str(sum(each.early for each in outcomes)),
        "Misses": str(sum(each.misses for each in outcomes)),
        "Score": f"{np.mean(shares):.0%}" + f" ({min(shares):.0%} to {max(shares):.0%})" * (len(shares) > 1),
    }


def false_changes(seed: int | Path, bias_walk: float = 0.0) -> int:
    if isinstance(seed, Path):
        values = rebuilt_values(seed, "rebuilt_2019_no_leaks", 1)
    else:
        signals = streams.field_run(seed, (), 365)[0]
        values = ltown.measure_signals(signals, np.random.default_rng(seed), battledim.NOISE, bias_walk)
    return sum(isinstance(event, ChangeStarted) for event in events_of(values))


def by_changes(flow: pd.Series) -> np.ndarray:
    """The rows at which a change started."""
    times, config = flow.index.as_unit("s").astype(int).to_numpy(float), default_config(timezone="Europe/Rome")
    result = evaluate_arrays(flow.to_numpy()[:, None], ["normal"] * len(flow), METER_LABELS, times, config=config)
    return np.array([event.seq for event in result.events if isinstance(event, ChangeStarted)], int)


def by_night_flow(flow: pd.Series) -> np.ndarray:
    """Each of three nights' flow is three robust sigmas above the median of the 28 nights before them."""
    night = flow.between_time("02:00", "04:00")
    nights = night.groupby(night.index.date).mean()
    usual = nights.shift(3).rolling(28)
    limit = usual.median() + 3 * 1.48 * usual.apply(lambda each: np.median(np.abs(each - np.median(each))), raw=True)
    is_high = nights.rolling(3).min() > limit
    mornings = [
        pd.Timestamp(f"{day} 04:00", tz=flow.index.tz)
        for day in nights.index[is_high & ~is_high.shift(fill_value=False)]
    ]
    return flow.index.searchsorted(mornings).clip(0, len(flow) - 1) if mornings else np.zeros(0, int)


def one_meter(flow: pd.Series, night_flow: bool) -> tuple[list[float], int, float]:
    """Hours until each added burst is found, the alarms with none added, and the years."""
    alarms, hours = (
        by_night_flow if night_flow else by_changes,
        ((flow.index - flow.index[0]) / pd.Timedelta("1h")).to_numpy(),
    )
    starts = np.arange(hours[METER_LABELS] + 300 + 17 * ord(flow.name[-1]) % WEEK, hours[-1] - 400, BURST_SPACING)
    starts = [start for start in starts if ((hours >= start) & (hours < start + 96)).sum() > 76]
    leaking = np.any([(hours >= start) & (hours < start + WEEK) for start in starts], axis=0)
    found = hours[alarms(flow + BURST_SHARE * flow.mean() * leaking)]
    delays = [min(found[found >= start] - start + 1, default=np.inf) for start in starts]
    return delays, int((alarms(flow) >= METER_LABELS).sum()), (len(flow) - METER_LABELS) / leak_score.YEAR


def meters(folder: Path) -> list[pd.Series]:
    table = pd.read_csv(folder / "healthy/dma_inflows.csv", index_col=0, parse_dates=True)
    table.index = table.index.tz_localize(
        "Europe/Rome", ambiguous=~table.index.duplicated(), nonexistent="shift_forward"
    )
    return [table[name].dropna() for name in table]


def meter_row(folder: Path, night_flow: bool, jobs: int) -> dict[str, str]:
    delays, alarms, years = zip(
        *in_parallel("Meters", one_meter, [(flow, night_flow) for flow in meters(folder)], jobs), strict=True
    )
    found = [delay for own in delays for delay in own if delay <= 96]
    return {
        "One meter": "Minimum night flow" if night_flow else "driftgate",
        "Found in 4 days": f"{len(found)} of {sum(map(len, delays))}",
        "Their median delay": f"{np.median(found):.0f} h",
        "Reports a year": f"{sum(alarms) / sum(years):.1f}",
    }


def published_inflow(folder: Path) -> str:
    table = pd.read_csv(folder / "ltown/2019_SCADA_Flows.csv", sep=";", decimal=",", index_col=0, parse_dates=True)
    days = table.resample("D").mean()
    result = evaluate_arrays(
        days.to_numpy(), ["normal"] * len(days), 50, days.index.as_unit("s").astype(int), list(days)
    )
    told = (event for event in result.events if isinstance(event, ChangeStarted | FarDriftStarted))
    return "Published flows by day: " + ", ".join(f"{type(event).__name__} on day {event.seq + 1}" for event in told)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", "first", default=900, help="The first seed.")
@click.option("--runs", default=4, help="Two-year runs with moved leaks.")
@click.option("--jobs", default=-1, help="Processes; all cores by default.")
def main(folder: Path, first: int, runs: int, jobs: int) -> None:
    seeds, noise = range(first, first + runs), battledim.NOISE
    cases = {
        "The competition's pipes": (simulated, [(seed, False, noise) for seed in seeds[:2]]),
        "Moved leaks": (simulated, [(seed, True, noise) for seed in seeds]),
        "The same, with four times the noise": (simulated, [(seed, True, 4 * noise) for seed in seeds[:2]]),
        "Rebuilt 2019": (rebuilt, [(folder, 1)]),
        "The same, every 15 minutes": (rebuilt, [(folder, 4)]),
    }
    print(markdown_table([row_of(title, in_parallel(title, *case, jobs)) for title, case in cases.items()]), flush=True)
    quiet = {
        "simulated": [(seed,) for seed in seeds],
        "with 2 mm/day bias walk": [(seed, 0.002) for seed in seeds],
        "rebuilt": [(folder,)],
    }
    for title, calls in quiet.items():
        print(f"Changes in leak-free years, {title}:", in_parallel("Leak-free", false_changes, calls, jobs), flush=True)
    print(published_inflow(folder))
    print(markdown_table([meter_row(folder, night_flow, jobs) for night_flow in (False, True)]))


if __name__ == "__main__":
    main()

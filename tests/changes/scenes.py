"""For each mechanism of the change detector, a made-up town that needs it. Each returns whether all went right."""

import itertools
import tempfile
from datetime import date
from pathlib import Path

import numpy as np

from tests.changes.town import EAST, NORTH, RESPONSE, SOUTH, Town, demand
from tests.learn.scenes import smooth
from tests.stream.plant import FEATURES

_FOLDER, _NUMBERS = tempfile.TemporaryDirectory(), itertools.count()


def _noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def _town_with(effects, places=None, **keys):
    """Its causes are named c0, c1 and so on."""
    path = Path(_FOLDER.name) / f"causes-{next(_NUMBERS)}.csv"
    places = places or [""] * len(effects)
    rows = [
        f"c{row},{x},{x}," + ",".join(map(str, own)) for row, (x, own) in enumerate(zip(places, effects, strict=True))
    ]
    path.write_text("\n".join([",".join(["name,x,y", *FEATURES]), *rows]))
    return Town(signatures=str(path), **keys)


CAUSES = _noise(12, 10, seed=5)


def a_shift_inside_the_daily_swing():
    town = Town(sensors=1, days=21)
    town.live(2, 0.3)
    return town.open == [1]


def a_slightly_busier_day():
    town, swing = Town(sensors=1, days=0), 20 * demand(np.arange(24 * 21)[:, None] % 24, 0) * RESPONSE
    town.live(21, swing, label="normal")
    town.live(3, 1.03 * swing[:72])
    return town.started == []


def a_holiday():
    town = Town(sensors=1, days=21, holidays=[date(2026, 3, 25)])
    town.live(5)
    return town.started == []


def a_shift_that_shows_by_night():
    town, by_day = Town(sensors=1, days=0), _noise(24 * 29, 1) * (np.arange(24 * 29)[:, None] % 24 >= 8)
    town.live(28, by_day[:-24], label="normal")
    town.live(10 / 24, 1 + by_day[-24:-14])
    return len(town.open) == 1


def one_odd_hour():
    town = Town(days=21)
    town.live(2, lambda days: 3 * NORTH * (days == 0.5))
    return town.started == []


def hours_that_are_alike():
    town, slow = Town(days=0), smooth(24 * 21, 10, 0.97)
    town.live(7, slow[:168], label="normal")
    town.live(14, slow[168:])
    return town.started == []


def a_step_that_varies_by_the_hour():
    town = Town(days=21)
    town.live(8, lambda days: 3 * NORTH + 2 * NORTH * (days > 1.2) * (days < 1.6))
    return len(town.started) == 1 and town.open == [1]


def a_step_that_loosens_a_tie():
    town = Town(days=28)
    town.live(20, 3 * NORTH + EAST * smooth(480, 1, 0.5))
    return len(town.started) <= 2


def a_habit_of_brief_excursions():
    town = Town(days=21)
    town.live(60, lambda days: 0.3 * _noise(13, 10)[(days // 5).astype(int)[:, 0]] * (days % 5 < 0.15))
    return len(town.started) < 10


def a_season():
    town = Town(days=28)
    town.live(40, lambda days: 0.3 * RESPONSE * days / 40)
    return town.started == []


def zeros_that_begin_to_walk():
    town = Town(step=86400, days=50)
    town.live(100, 0.025 * _noise(100, 10).cumsum(axis=0))
    return town.started == []


def a_step_that_grows_on_its_third_day():
    town = Town(days=28)
    town.live(8, lambda days: NORTH * (1 + 10 * (days > 2.5)))
    return len(town.started) == 1


def a_ramp_found_while_it_is_faint():
    town = Town(days=28)
    town.live(25, lambda days: NORTH * (days / 8) ** 2 / 2)
    town.live(3)
    return len(town.started) == 1 and town.open == []


def the_repair_of_a_faint_step():
    town = Town(days=21)
    town.live(20, 0.16 * NORTH)
    was_open = town.open == [1]
    town.live(0.5)
    return was_open and town.open == []


def a_step_in_a_signal_that_wanders():
    town, walk = Town(sensors=1, days=0), 0.02 * _noise(24 * 200, 1, seed=0).cumsum(axis=0)
    town.live(50, walk[:1200], label="normal")
    town.live(150, 1.5 + walk[1200:])
    return town.ended[:1] == [(1, "wander")]


def a_leak_among_sensors_that_wander():
    town, walk = _town_with(CAUSES, days=0), 0.004 * _noise(24 * 110, 10).cumsum(axis=0)
    town.live(50, walk[:1200], label="normal")
    town.live(60, 0.2 * CAUSES[2] + walk[1200:])
    return 1 in town.open


def two_leaks_that_grow_side_by_side():
    town = _town_with(CAUSES, days=28)
    town.live(60, lambda days: (CAUSES[2] + 0.8 * CAUSES[7]) * days / 300)
    return sorted(event.matches[0].name for event in town.started) == ["c2", "c7"]


def a_leak_that_the_network_file_has_slightly_wrong():
    town = _town_with(CAUSES * (1 + 0.1 * _noise(12, 10)), days=28)
    town.live(25, lambda days: CAUSES[2] * days / 10)
    return [event.matches[0].name for event in town.started] == ["c2"]


def causes_that_fit_alike():
    town = _town_with([NORTH + 1e-4 * x * SOUTH for x in range(9)], list(range(9)))
    town.live(1, NORTH)
    return town.started[0].matches[0].name == "c4"


NEEDED_BY = {
    "Rhythm": a_shift_inside_the_daily_swing,
    "Doubt about the rhythm": a_slightly_busier_day,
    "Holidays": a_holiday,
    "Quiet hours count more": a_shift_that_shows_by_night,
    "Damping of spikes": one_odd_hour,
    "Doubt after few hours": hours_that_are_alike,
    "Doubt about young steps": a_step_that_varies_by_the_hour,
    "Days since a step count more": a_step_that_loosens_a_tie,
    "Wariness after brief changes": a_habit_of_brief_excursions,
    "Seasons": a_season,
    "Unseen wander": zeros_that_begin_to_walk,
    "More of the same change": a_step_that_grows_on_its_third_day,
    "Ramps' directions are corrected": a_ramp_found_while_it_is_faint,
    "Less evidence for a repair": the_repair_of_a_faint_step,
    "Ending by wander": a_step_in_a_signal_that_wanders,
    "But not along a cause": a_leak_among_sensors_that_wander,
    "Growth along causes": two_leaks_that_grow_side_by_side,
    "Doubt about signatures": a_leak_that_the_network_file_has_slightly_wrong,
    "The most central cause": causes_that_fit_alike,
}

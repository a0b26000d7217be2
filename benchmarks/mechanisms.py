"""Every mechanism of the default model, and the numbers in `agent.tuning` that switch it off."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from agent import tuning

OFF: dict[str, dict[str, float]] = {
    # Which class?
    "Discounted directions": {"METRIC_RANK": 0},
    "Clusters": {"CLUSTERS_PER_CLASS": 1},
    "The neighbours' vote": {"VOTE_WEIGHT": 0.0},
    "Common tracking": {"COMMON_RATE": 0.0},
    "Its momentum": {"MOMENTUM": 0.0},
    "Season tracking": {"SEASON_RATE": 0.0},
    "Tracking per cluster": {"OWN_RATE": 0.0},
    "Caution with many features": {"FEW_FEATURES": 1e9},
    "Steady tracking": {"STEADY_TRACKING": 1e-9},
    "Episodes": {"EPISODE_SHARE": 1.0},
    "The anchor": {"SMOOTH": 2.0},
    "Fisher weights": {"FISHER_POWER": 0.0},
    "Tracking of smooth classes": {"SMOOTH_TRACKING": 0.0},
    # Is it new?
    "Running means": {"MEAN_ROOM": 1e9},
    "Their quick return": {"RETURN_SIGMAS": 1e9},
    "Energy": {"ENERGY_MARGIN": 1e9},
    "Each feature's range": {"RANGE_SIGMAS": 1e9},
    "Wander": {"UNFINISHED_POWER": 0.0, "WANDER": 0.0},
    "Shared wander": {"SHARED_WANDER": 0.0},
    "Wander between classes": {"CLASS_WANDER": 0.0},
    "Ageing in a spell": {"AGEING": 0.0},
    "But not of chance wander": {"CHANCE_WANDER": 0.0},
    "The wait before self-labels count": {"DELAY": 0.0},
    "The first days' swings": {"SWING_ROOM": 0.0},
    "Labelled extremes": {"TAIL_SIGMAS": 1e9},
    "Leverage": {"LEVERAGE": 0.0},
    "Wild values": {"WILD_SPANS": 1e30},
    "Tracking across a change": {"SPELL_TRACKING": 0.0},
    "Slack after a fault": {"RETURN_SLACK": 1e-9},
    "Slack after a gap": {"GAP_SLACK": 0.0},
    # Which stored model?
    "Carried drift": {"CARRIED_DRIFT": 0.0},
    "A fit with room to spare": {"LOOSEST_FIT": 1e9},
    "Slack at a recall": {"GUESS_SLACK": 0.0, "LEAST_SLACK": 0.0},
    "The test of an all-clear": {"ALL_CLEAR_DOUBT": 1e9},
}

# The change detector's, which `benchmarks.change_ablation` measures.
CHANGES_OFF: dict[str, dict[str, Any]] = {
    "Rhythm": {"RHYTHM": 0.0},
    "Doubt about the rhythm": {"TRIFLE": 0.0},
    "Holidays": {"HOLIDAY": 1e9},
    "Quiet hours count more": {"HOUR_WEIGHT": 0.0},
    "Damping of spikes": {"SPIKE_SIGMAS": 1e4},
    "Doubt after few hours": {"FEW_HOURS": 0},
    "Doubt about young steps": {"MODULATION": 0.0, "MISALIGNMENT": 0.0, "UNSETTLED_MARGIN": 1.0},
    "Days since a step count more": {"NEW_ERA": 1.0},
    "Wariness after brief changes": {"WOLF": 0.0},
    "Seasons": {"SEASON": 0.0},
    "Unseen wander": {"UNSEEN_WALK": {True: 0.0, False: 0.0}},
    "More of the same change": {"PARALLEL": 2.0},
    "Ramps' directions are corrected": {"PACE": 1e3},
    "Less evidence for a repair": {"REPAIR_SIGMAS": 1e9},
    "Ending by wander": {"WANDERED": -2.0},
    "But not along a cause": {"STILL_SEEN": 1e9},
    "Growth along causes": {"CAUSE_SIGMAS": 1e9},
    "Doubt about signatures": {"MODEL_ERROR": 0.0, "SHARED_ERROR": 0.0},
    "The most central cause": {"TIES": 1e-12},
}


def switched_off(name: str | None) -> AbstractContextManager[Any]:
    return mock.patch.multiple(tuning, **(OFF | CHANGES_OFF)[name]) if name else nullcontext()

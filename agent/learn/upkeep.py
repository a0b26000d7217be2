"""What the default model's kernel leaves to Python: new clusters, the detector's fits and the classifier's refits."""

import numpy as np

from agent import tuning
from agent.compiled import Floats
from agent.detect.limits import Past, Survey
from agent.detect.state import SAMPLE
from agent.learn.adaptive_kernels import YOUNG_CLASS
from agent.learn.anchor import no_landmarks
from agent.learn.parts import Parts
from agent.learn.regroup import refill, samples_of, with_cluster, without_clusters
from agent.learn.state import ORIGIN
from agent.learn.windows import refit

_SHORTEST_MEMORY = 30  # samples, of the steady tracker
_REVIEW = 250  # per feature, the most samples kept between two refits of the windows
_DRIFT_SPAN = 100  # samples
_ENDLESS_RUN = 2**50


def catch_up(parts: Parts) -> None:
    progress, origin = parts.progress, parts.windows.level[ORIGIN]
    pending, progress["pending"] = parts.work.pending[: progress["pending"]], 0
    if len(pending):
        parts.anchor.add(pending[:, :-1], pending[:, -1].astype(np.int32), origin, bool(progress["self_labelled"]))
        progress["self_labelled"] = False
    if progress["unplaced"]:
        _add_cluster(parts, pending[-1, :-1] - origin, int(pending[-1, -1]))
    if progress["rows"] == len(parts.detector.reference.rows):
        progress["rows"], progress["bar"] = parts.detector.thin()
    labels_came = progress["fit_in"] <= 0 and progress["fresh_labels"] > 0
    if progress["fit_in"] <= 0:
        _fit_detector(parts)
    if labels_came or progress["kept"] >= progress["refit_at"]:
        _refit_classifier(parts)


def resize_windows(parts: Parts, slots: int) -> None:
    old = parts.windows
    parts.windows = old._replace(window=np.zeros((len(old.window), slots, parts.n_features), np.float32))
    for c in range(len(old.window)):
        refill(parts.windows, c, samples_of(old, c))
    if len(old.window):
        _refit_classifier(parts)


def _add_cluster(parts: Parts, values: Floats, label: int) -> None:
    progress, clusters = parts.progress, parts.windows.clusters
    if label not in clusters["label"]:
        parts.detector.add_class(label, values)
    clusters["missed"][clusters["label"] == label] = 0
    parts.windows = with_cluster(parts.windows, label, values[None], 1 / (progress["learned"] + 1))
    progress["unplaced"], progress["young_since"], progress["refit_at"] = False, progress["kept"], 0


def _fit_detector(parts: Parts) -> None:
    progress = parts.progress
    rows, labels, unlearned, latest = (int(progress[name]) for name in ("rows", "labels", "unlearned", "run_class"))
    learned = max(int(progress["learned"]), 1)
    past = Past(rows, learned, labels, unlearned, latest, float(progress["steady_rate"]), not progress["smooth"])
    survey = parts.detector.fit(past)
    progress["smooth"] = not parts.picked and _is_smooth(parts, past, survey)
    progress["steady_rate"] = _steady_rate(parts)
    progress["spell_rate"] = tuning.SPELL_TRACKING * progress["steady_rate"]
    counts = np.bincount(parts.detector.reference.rows["label"][:rows], minlength=1)
    usual = counts.argmax() if 2 * counts.max() > rows else -1
    if usual == latest != progress["usual_class"] and not progress["fresh_labels"]:
        # The run is no episode after all, and its own offset was lag.
        parts.detector.doubt_level(np.zeros(parts.n_features), 0)
    progress["usual_class"] = usual
    progress["unfinished"], progress["fresh_labels"], progress["surprises"] = survey.unfinished, 0, 0
    progress["fit_in"] = progress["fit_interval"] = _fit_interval(progress, max(learned, unlearned))
    _measure_pace(parts)


def _is_smooth(parts: Parts, past: Past, survey: Survey) -> bool:
    progress, was_smooth = parts.progress, not past.travels
    # Only a stream of labels can settle this, and a thinned reference no longer shows quick changes.
    if progress["fresh_labels"] and 2 * past.labels >= past.learned:
        return bool(survey.smoothness > tuning.SMOOTH or (was_smooth and progress["bar"] < 1))
    # A quiet night can pass for noise, and one class has no anchor to go stale.
    return was_smooth or (parts.n_classes == 1 and survey.smoothness > 2 * tuning.SMOOTH)


def _steady_rate(parts: Parts) -> float:
    is_smooth, has_limits = parts.progress["smooth"], parts.detector.charts.charts[SAMPLE]["limit"] > 0
    # One smooth class cannot show whether it drifts or is failing.
    if not has_limits or (is_smooth and len(set(parts.windows.clusters["label"])) == 1):
        return 0.0
    memory = max(int(parts.progress["labels"]) - 20, _SHORTEST_MEMORY)
    return tuning.STEADY_TRACKING / memory * (tuning.SMOOTH_TRACKING if is_smooth else 1)


def _fit_interval(progress: np.void, age: int) -> int:
    """A fit takes as long as thousands of samples.

    A smooth stream keeps showing more of its range, a steady one has its season to learn, and one whose classes take
    turns is followed closely anyway.
    """
    labels, is_steady = int(progress["labels"]), progress["run"] >= tuning.STEADY_RUN
    rarely = 0 if progress["smooth"] else (age - 10 * labels) // 2 if is_steady else 2 * (age - labels)
    return max(age // 10, 4, rarely)


def _measure_pace(parts: Parts) -> None:
    learned, drift = parts.progress["learned"], parts.drift()
    if (span := learned - parts.pace[0]) >= _DRIFT_SPAN:
        parts.pace[:] = learned, np.linalg.norm(parts.windows.axes @ (drift - parts.mark)) * _DRIFT_SPAN / span
        parts.mark = drift


def _refit_classifier(parts: Parts) -> None:
    progress, windows = parts.progress, parts.windows
    # A young class is made afresh from its labels, so that a wild value among the first ones leaves no trace.
    for label, seen in enumerate(parts.anchor.seen.tolist()):
        own = windows.clusters["label"] == label
        if 0 < seen <= YOUNG_CLASS and own.any() and windows.clusters["count"][own].sum() <= seen:
            share = windows.clusters["share"][own].sum()
            windows = with_cluster(without_clusters(windows, own), label, parts.anchor.of_class(label), share)
    centres = parts.detector.charts.centres[windows.clusters["label"], :-1]
    np.copyto(windows.centre, centres + windows.travel, where=np.isnan(windows.centre))  # for a new sensor
    parts.windows = refit(windows, tracked=not progress["smooth"])
    parts.landmarks = parts.anchor.landmarks() if progress["smooth"] else no_landmarks()
    # Often while a cluster is young, then rarely; more rarely for wide samples, whose windows are renewed slowly.
    age = progress["kept"] - progress["young_since"]
    progress["refit_at"] = progress["kept"] + min(max(age // 6, age - 300, 3), _REVIEW * max(parts.n_features, 4))
    _hand_over_tuning(parts)


def _hand_over_tuning(parts: Parts) -> None:
    """A kernel would freeze the numbers that it was compiled with."""
    progress = parts.progress
    progress["caution"] = min(tuning.FEW_FEATURES / parts.n_features, 1.0)
    progress["episode_share"] = tuning.EPISODE_SHARE
    progress["steady_run"], progress["most_clusters"] = tuning.STEADY_RUN, tuning.CLUSTERS_PER_CLASS
    progress["common_rate"], progress["season_rate"] = tuning.COMMON_RATE, tuning.SEASON_RATE
    progress["own_rate"], progress["momentum"] = tuning.OWN_RATE, tuning.MOMENTUM
    progress["vote_weight"], progress["clearly_new"] = tuning.VOTE_WEIGHT, tuning.CLEARLY_NEW
    if parts.picked and parts.n_classes > 1 and tuning.LINE_TRACKING:
        # An empty belt shows the drift as well as objects do, while they differ most along the season's direction.
        progress["steady_run"], progress["season_rate"] = _ENDLESS_RUN, 0.0

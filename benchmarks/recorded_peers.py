"""What an engineer would try first, fitted to the labelled rows. A detector alarms over their 99th percentile."""

import numpy as np
from river.anomaly import HalfSpaceTrees
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from benchmarks.recordings import Recording


def _standardised(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    known, later = np.split(recording.values, [recording.labelled])
    mean, width = known.mean(axis=0), np.where(known.std(axis=0) > 0, known.std(axis=0), 1)
    return (known - mean) / width, (later - mean) / width


def _over(known: np.ndarray, later: np.ndarray) -> np.ndarray:
    return later > np.quantile(known, 0.99)


def pca(recording: Recording) -> np.ndarray:
    """Hotelling's T² on the components that hold 90% of the variance, or Q on the rest."""
    known, later = _standardised(recording)
    model = PCA(0.9 if known.shape[1] > 1 else 1).fit(known)
    t2, q = zip(
        *(
            (
                (scores := model.transform(rows)) ** 2 @ (1 / model.explained_variance_),
                ((rows - model.inverse_transform(scores)) ** 2).sum(axis=1).round(9),
            )
            for rows in (known, later)
        ),
        strict=True,
    )
    return _over(*t2) | _over(*q)


def isolation_forest(recording: Recording) -> np.ndarray:
    known, later = _standardised(recording)
    model = IsolationForest(random_state=0).fit(known)
    return _over(-model.score_samples(known), -model.score_samples(later))


def half_space_trees(recording: Recording) -> np.ndarray:
    """It goes on learning, as it is meant to. Its limit comes from the labelled rows after its first window."""
    known, later = _standardised(recording)
    window = min(250, len(known) // 2)
    limits = dict(enumerate(zip(known.min(axis=0).tolist(), (known.max(axis=0) + 1e-9).tolist(), strict=True)))
    model, scores = HalfSpaceTrees(window_size=window, limits=limits, seed=0), []
    for row in np.vstack([known, later]).tolist():
        scores.append(model.score_one(sample := dict(enumerate(row))))
        model.learn_one(sample)
    return _over(scores[window : len(known)], np.array(scores[len(known) :]))


def knn_distance(recording: Recording) -> np.ndarray:
    known, later = _standardised(recording)
    model = NearestNeighbors(n_neighbors=5).fit(known)
    return _over(model.kneighbors()[0].mean(axis=1), model.kneighbors(later)[0].mean(axis=1))


def frozen_knn(recording: Recording) -> np.ndarray:
    known, later = _standardised(recording)
    return KNeighborsClassifier(5).fit(known, recording.labels[: recording.labelled]).predict(later)


def frozen_forest(recording: Recording) -> np.ndarray:
    known, later = _standardised(recording)
    return RandomForestClassifier(random_state=0).fit(known, recording.labels[: recording.labelled]).predict(later)


DETECTORS = {
    "PCA T²+Q": pca,
    "IsolationForest": isolation_forest,
    "HalfSpaceTrees": half_space_trees,
    "5-NN distance": knn_distance,
}
CLASSIFIERS = {"Frozen 5-NN": frozen_knn, "Frozen forest": frozen_forest}

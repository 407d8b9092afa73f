"""Clustering and novelty detection in the space of instance features."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracker.selection.scaling import Features, Scaler

# Without this lower bound, standardisation would magnify tiny differences within one family.
_MIN_FEATURE_STD = 0.25
_MAX_PROTOTYPES = 200
_MIN_PROTOTYPE_DISTANCE = 0.1
_MAX_CLUSTERS = 12
_MIN_INSTANCES_PER_CLUSTER = 4
_MIN_SILHOUETTE = 0.3
_MIN_RMS_SPREAD = 0.3
_MAX_SILHOUETTE_SAMPLES = 2_000


def compute_kmeans_labels(
    inputs: np.ndarray, cluster_count: int, seed: int, *, restarts: int = 4, copy: bool = True
) -> np.ndarray:
    """Return the k-means cluster label of each row of `inputs`.

    Args:
        cluster_count: The maximum; there are fewer clusters if there are fewer distinct rows.
        restarts: The number of initialisations, of which the best result is kept.
        copy: If False, `inputs` is centred in place and restored up to rounding, to save memory.
    """
    from sklearn.cluster import KMeans

    cluster_count = min(cluster_count, len(inputs))
    if cluster_count < 2 or not inputs.size:
        return np.zeros(len(inputs), dtype=int)
    kmeans = KMeans(cluster_count, n_init=restarts, random_state=seed, copy_x=copy)
    with warnings.catch_warnings(action="ignore"):  # about fewer distinct rows than clusters
        return kmeans.fit_predict(inputs)


def cluster_instances(
    feature_vectors: Sequence[Features], max_clusters: int = _MAX_CLUSTERS
) -> np.ndarray:
    """Return a cluster label for each instance; all are 0 unless clusters are well separated.

    The number of clusters is the one with the highest silhouette score.
    """
    inputs = Scaler.fit(feature_vectors, _MIN_FEATURE_STD).transform(feature_vectors)
    best_labels, best_score = np.zeros(len(inputs), dtype=int), _MIN_SILHOUETTE
    if not inputs.size or np.sqrt(inputs.var(axis=0).mean()) < _MIN_RMS_SPREAD:
        return best_labels
    from sklearn.metrics import silhouette_score

    max_clusters = min(max_clusters, _MAX_CLUSTERS, len(inputs) // _MIN_INSTANCES_PER_CLUSTER)
    sample = slice(None, None, 1 + len(inputs) // _MAX_SILHOUETTE_SAMPLES)
    for cluster_count in range(2, max_clusters + 1):
        labels = compute_kmeans_labels(inputs, cluster_count, seed=0)
        if (
            len(set(labels[sample])) > 1
            and (score := silhouette_score(inputs[sample], labels[sample])) > best_score
        ):
            best_labels, best_score = labels, score
    return best_labels


def select_farthest_first(
    compute_distances: Callable[[int], np.ndarray], max_count: int, min_distance: float
) -> tuple[list[int], list[float]]:
    """Return the rows of a farthest-first traversal, and each one's distance to those before it.

    `compute_distances(i)` returns the distance of every row to row i. The traversal starts at
    row 0, and stops after `max_count` rows or when all rows are within `min_distance` of one.
    Unlike a random sample, it does not omit a small cluster.
    """
    indices, separations = [0], [0.0]
    distances = compute_distances(0)
    while len(indices) < max_count and distances.max() > min_distance:
        indices.append(int(distances.argmax()))
        separations.append(float(distances.max()))
        distances = np.minimum(distances, compute_distances(indices[-1]))
    return indices, separations


@dataclass(frozen=True)
class NoveltyDetector:
    """Measures how far an instance lies from the training instances in feature space."""

    scaler: Scaler
    prototypes: np.ndarray
    """The scaled features of a subset of the training instances that covers all of them."""
    radius: float
    """The distance from the nearest prototype at which the novelty is 1."""

    @classmethod
    def fit(cls, feature_vectors: Sequence[Features]) -> NoveltyDetector:
        scaler = Scaler.fit(feature_vectors, _MIN_FEATURE_STD)
        inputs = scaler.transform(feature_vectors)
        indices, separations = select_farthest_first(
            lambda index: _compute_rms_distances(inputs, inputs[[index]])[:, 0],
            _MAX_PROTOTYPES,
            _MIN_PROTOTYPE_DISTANCE,
        )
        return cls(scaler, inputs[indices].round(2), max(1.0, 2 * float(np.median(separations))))

    def compute_novelty(self, feature_vectors: Sequence[Features]) -> np.ndarray:
        """Return each instance's distance to the nearest prototype, divided by `radius`."""
        distances = _compute_rms_distances(self.scaler.transform(feature_vectors), self.prototypes)
        return distances.min(axis=1) / self.radius

    def to_dict(self) -> dict[str, Any]:
        return {
            "scaler": self.scaler.to_dict(),
            "anchors": self.prototypes.tolist(),
            "radius": self.radius,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> NoveltyDetector:
        return cls(
            Scaler.from_dict(stored["scaler"]), np.array(stored["anchors"]), stored["radius"]
        )


def _compute_rms_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the root mean square difference between each row of `left` and each of `right`."""
    squared_distances = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    return np.sqrt(np.maximum(squared_distances, 0) / max(1, left.shape[1]))

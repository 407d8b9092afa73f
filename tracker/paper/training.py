"""Steps 6 to 8 of the paper's section 5.2: from stored runs to a PaO or PaI model."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from tracker.errors import UsageError
from tracker.ids import compute_content_id
from tracker.paper import logistic
from tracker.paper.logistic import Learner, PaI, PaO, Samples
from tracker.selection.clustering import compute_kmeans_labels
from tracker.selection.scaling import Scaler
from tracker.spaces.encoding import encode_points
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features, load_points
from tracker.store.session import Row

_INPUT_BUILDERS = {"pao": logistic.build_pao_inputs, "pai": logistic.build_pai_inputs}
_MAX_CLUSTERS = 5
_MIN_SAMPLES_PER_CLUSTER = 20
"""With fewer, the test split of a cluster, 5% of it, would be empty."""


def fit_paper_model(
    store: Store,
    scenario: Scenario,
    method: str,
    instance_ids: Sequence[int],
    seed: int,
    last_run_id: int,
) -> tuple[PaO | PaI, dict[str, float]]:
    """Return the model for `method`, "pao" or "pai", and its metrics.

    The metrics are the L2 penalty and the loss on each non-empty split. Those of the repaired PaO
    model have the prefix `repaired_`.
    """
    with store.read() as session:
        labels = session.fetch_arrays(
            "select_paper_labels",
            **scenario.key_columns,
            space_id=scenario.space.space_id,
            instance_ids=list(instance_ids),
            last_run_id=last_run_id,
        )
        labelled_ids, instance_index = np.unique(labels["instance_id"], return_inverse=True)
        feature_vectors = load_features(session, labelled_ids.tolist())
        points_by_id = load_points(session, scenario)
    if not len(labelled_ids):
        raise UsageError(
            f"No training instance of {scenario.family} has an uncapped run that measures its "
            f"{scenario.objective}. Make some with `collect`, or choose another objective."
        )
    configuration_ids, configuration_index = np.unique(
        labels["configuration_id"], return_inverse=True
    )
    scaler = Scaler.fit(feature_vectors)
    bits = encode_points(scenario.space, [points_by_id[id_] for id_ in configuration_ids.tolist()])
    samples = Samples(
        scaler.transform(feature_vectors),
        bits,
        instance_index,
        configuration_index,
        labels["score"],
    )
    fit_row = {"method": method, "seed": seed, "last_run_id": last_run_id, **scenario.key_columns}
    fit_row["training_instances"] = labelled_ids.tolist()
    # Multi-threaded sums differ between machines in their last digits.
    with threadpool_limits(1):
        clusters = _cluster_samples(_INPUT_BUILDERS[method](samples), seed)
        masks = _assign_splits(store, fit_row, pa.table({**labels, "cluster": clusters}))
        splits = {name: samples.select_rows(mask) for name, mask in masks.items() if mask.any()}
        if method == "pai":
            weights, metrics = _train_learner(logistic.BITS, splits, seed)
            return PaI(scaler, weights), metrics
        additive, metrics = _train_learner(logistic.ADDITIVE, splits, seed)
        repaired, repaired_metrics = _train_learner(logistic.INTERACTIONS, splits, seed)
    metrics |= {f"repaired_{name}": value for name, value in repaired_metrics.items()}
    return PaO(scaler, additive, repaired), metrics


def _cluster_samples(inputs: np.ndarray, seed: int) -> np.ndarray:
    """Return the cluster of each row (step 7), as int32: the bytes are hashed into `fit_id`."""
    cluster_count = min(_MAX_CLUSTERS, len(inputs) // _MIN_SAMPLES_PER_CLUSTER)
    labels = compute_kmeans_labels(inputs, cluster_count, seed % 2**32, restarts=1, copy=False)
    return labels.astype(np.int32)


def _assign_splits(store: Store, fit_row: Row, clustered: pa.Table) -> dict[str, np.ndarray]:
    """Store the split of each row, and return a row mask for train, validation and test.

    Repeating a fit with the same `fit_row` and samples stores nothing new.
    """
    content = b"".join(column.to_numpy().tobytes() for column in clustered.columns)
    fit_id = compute_content_id(fit_row, hashlib.sha256(content).hexdigest())
    with store.write() as session:
        session.register("clustered", clustered)
        session.execute("insert_paper_samples", fit_id=fit_id, seed=fit_row["seed"])
        session.insert("paper_fits", [{"fit_id": fit_id, **fit_row}])
        return session.fetch_arrays("select_paper_sample_splits", fit_id=fit_id)


def _train_learner(
    learner: Learner, splits: dict[str, Samples], seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    """Return the weights fitted on the train split, and the penalty and loss of each split."""
    rng = np.random.default_rng(seed % 2**32)
    penalty = logistic.select_l2_penalty(learner, splits["train"], rng)
    weights = learner.fit(splits["train"], penalty)
    losses = {f"{name}_loss": learner.compute_loss(weights, rows) for name, rows in splits.items()}
    return weights, {"penalty": penalty, **losses}

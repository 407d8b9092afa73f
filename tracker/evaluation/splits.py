"""Split a family's instances into training, validation and test sets.

The database calls an instance's set its `side`. An assignment is stored and never changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tracker.errors import UsageError
from tracker.selection.clustering import compute_kmeans_labels
from tracker.selection.scaling import Scaler
from tracker.store.database import Store
from tracker.store.records import Scenario, load_features
from tracker.store.session import Session

_MIN_INSTANCES_FOR_HOLDOUT = 15
_STRATUM_COUNT = 5


@dataclass(frozen=True)
class DataSplit:
    """The instance ids of each set."""

    train: list[int]
    validation: list[int]
    test: list[int]

    def get_holdout(self, side: str) -> tuple[list[int], str]:
        """Return the instance ids to evaluate on for `side`, and the unit that is held out.

        The unit is `instances`. If `side` has fewer than two, it is `seeds`: the evaluation runs
        new seeds on the training instances.
        """
        instance_ids = self.validation if side == "validation" else self.test
        return (instance_ids, "instances") if len(instance_ids) > 1 else (self.train, "seeds")


def split_instances(store: Store, family: str, instance_ids: Sequence[int], seed: int) -> DataSplit:
    """Return the split of `instance_ids`, after assigning those that are in no set yet.

    The assignment is random, and stratified by clusters of the instances' features.
    """
    with store.read() as session:
        sides = _load_sides(session, family)
        is_complete = all(sides[instance_id] for instance_id in instance_ids)
        feature_vectors = [] if is_complete else load_features(session, instance_ids)
    if feature_vectors:
        stratum_count = _STRATUM_COUNT if len(feature_vectors) >= _MIN_INSTANCES_FOR_HOLDOUT else 1
        scaled_features = Scaler.fit(feature_vectors).transform(feature_vectors)
        clusters = compute_kmeans_labels(scaled_features, stratum_count, seed)
        with store.write() as session:
            session.execute(
                "assign_splits",
                family=family,
                instance_ids=list(instance_ids),
                clusters=clusters.tolist(),
                seed=str(seed),
                least_units=_MIN_INSTANCES_FOR_HOLDOUT,
            )
            sides = _load_sides(session, family)

    def select_ids(side: str) -> list[int]:
        return [instance_id for instance_id in instance_ids if sides[instance_id] == side]

    return DataSplit(select_ids("train"), select_ids("validation"), select_ids("test"))


def split_measured_instances(store: Store, scenario: Scenario, seed: int) -> DataSplit:
    """Return the split of the instances that have runs under the scenario's setup or were added.

    Added instances without runs are included, so that the whole family is split in one draw.
    """
    with store.read() as session:
        rows = session.fetch_rows("select_family_instances", family=scenario.family)
        measured_ids = session.fetch_column(
            "select_measured_instances", family=scenario.family, setup_id=scenario.setup.setup_id
        )
    if not measured_ids:
        raise UsageError(f"{scenario.family} has no runs yet. Make some with `tune` or `collect`.")
    added_ids = [row["instance_id"] for row in rows if row["origin"] == "added"]
    return split_instances(store, scenario.family, sorted({*measured_ids, *added_ids}), seed)


def _load_sides(session: Session, family: str) -> dict[int, str | None]:
    rows = session.fetch_rows("select_family_instances", family=family)
    return {row["instance_id"]: row["side"] for row in rows}

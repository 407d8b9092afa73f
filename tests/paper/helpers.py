"""A database of synthetic runs for the tests of the paper's models and experiment."""

from tracker.spaces.configuration import build_named_space
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup
from tracker.store.session import get_utc_now

NAMED_SPACE = build_named_space(["default", "small", "large"], "default")


def get_seconds_by_size(instance, point):
    """Return the simulated run time.

    `small` is fastest on the instances below 20, and `large` on the others.
    """
    return 5 if point == (0,) else 1 if (point == (1,)) == (instance < 20) else 9


def make_store(directory, seconds=get_seconds_by_size, space=NAMED_SPACE, instance_count=41):
    """Return a store and its scenario, with a run where `seconds(instance, point)` is nonzero."""
    store = Store(directory)
    scenario = Scenario("f", Setup("scip", "1", "m", 60, 0, 1, {}), space, "time")
    ids, points = range(instance_count), list(space.iterate_points())
    instance = {"family": "f", "origin": "imported", "added_at": get_utc_now()}
    run = {"setup_id": scenario.setup.setup_id, "seed": 0, "reported_status": "optimal"}
    store.record_rows(
        **scenario.to_rows(),
        **scenario.get_point_rows(points),
        instances=[instance | {"instance_id": i, "name": str(i)} for i in ids],
        feature_vectors=[
            {"instance_id": i, "source": "user", "vector": {"size": i - 19.5}} for i in ids
        ],
        observations=[
            run
            | {
                "instance_id": i,
                "configuration_id": scenario.get_configuration_id(p),
                "seconds": time,
            }
            for i in ids
            for p in points
            if (time := seconds(i, p))
        ],
    )
    return store, scenario


def run_query(store, sql):
    with store.read() as session:
        return session.execute_sql(sql).fetchall()

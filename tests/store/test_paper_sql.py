import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from tracker.store.schema import list_scripts
from tracker.store.session import Session, get_utc_now


@pytest.fixture(scope="module")
def session():
    session = Session(":memory:")
    for script in [*list_scripts("migrations"), *list_scripts("views")]:
        session.run_script(script)
    setup = {"solver": "s", "solver_version": "1", "machine": "m", "threads": 1, "fixed": {}}
    session.insert("setups", [setup | {"setup_id": 1, "time_limit_seconds": 60, "stopping_gap": 0}])
    instance = {"family": "f", "origin": "imported", "added_at": get_utc_now()}
    session.insert("instances", [instance | {"instance_id": i, "name": str(i)} for i in range(3)])
    yield session
    session.close()


def query_performance(session, gaps):
    """Return the costs and scores for `gaps`, a row per configuration with a gap per seed."""
    session.execute_sql("DELETE FROM observations")
    run = {"setup_id": 1, "reported_status": "time_limit", "seconds": 60}
    session.insert(
        "observations",
        [
            run | {"instance_id": i % 3, "configuration_id": i, "seed": seed, "imported_gap": gap}
            for i, seed_gaps in enumerate(gaps)
            for seed, gap in enumerate(seed_gaps)
        ],
    )
    query = "SELECT cost, score FROM performance WHERE objective = 'gap' ORDER BY configuration_id"
    return np.array(session.execute_sql(query).fetchall()).T


def test_cost_is_the_second_best_of_three_and_the_worse_of_two(session):
    costs, _ = query_performance(
        session, [[0.3, 0.1, 0.2], [math.inf, 0.1, 0.4], [0.1, math.inf], [0.5]]
    )
    assert costs.tolist() == [0.2, 0.4, math.inf, 0.5]


GAP_STRATEGY = st.sampled_from([0, 0.25, 0.5, math.inf]) | st.floats(0, 100, allow_subnormal=False)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(GAP_STRATEGY, min_size=3, max_size=3), min_size=1, max_size=20))
def test_score_is_rankdata_of_the_second_best_scaled_to_one(session, gaps):
    second_best = np.sort(gaps)[:, 1]
    largest = second_best[np.isfinite(second_best)].max(initial=0)
    ranks = rankdata(np.where(second_best > largest, largest + 1, second_best))
    expected = 1 - (ranks - ranks.min()) / (np.ptp(ranks) or 1)
    assert query_performance(session, gaps)[1] == pytest.approx(expected)


def query_table_1(session, campaign_id, repetitions):
    """Return Table 1 by line. Each repetition is a list of (score, default score, seconds)."""
    cases = [(number, *case) for number, cases in enumerate(repetitions, 1) for case in cases]
    common_columns = {"family": "f", "instance_id": 0, "configuration_id": 0, "formulation": "eq12"}
    common_columns |= {"status": "optimal", "created_at": get_utc_now()}
    scores, recommendations = [], []
    for index, (repetition, score, default, seconds) in enumerate(cases):
        keys = {"campaign_id": campaign_id, "recommendation_id": index}
        recommendations.append(keys | common_columns | {"seconds": seconds})
        keys |= {"repetition": repetition, "policy": "eq12"}
        scores.append(keys | {"score": score, "default_score": default})
    session.insert("paper_scores", scores)
    session.insert("recommendations", recommendations)
    return {
        row["line"]: row
        for row in session.fetch_rows("select_paper_table_1", campaign_id=campaign_id)
    }


def test_comparisons_follow_step_9_and_an_unmeasured_case_still_counts(session):
    scores = [0.7, 0.5, 0.4995, 0.498, None]
    row = query_table_1(session, 1, [[(score, 0.5, 1) for score in scores]])["1"]
    assert [row[column] for column in ("cases", "unmeasured", "im", "nw")] == [5, 1, 1, 3]
    assert (row["pd"], row["gain"]) == pytest.approx((0.2025 / 4, 0.1975 / 4))


def test_published_pao_rows_give_the_published_summary(session):
    cases = [8, 11, 9, 9, 10, 9, 10, 8, 9, 10]
    im = [0, 0, 4, 0, 3, 8, 5, 7, 0, 8]
    nw = [0, 0, 5, 0, 7, 8, 8, 7, 0, 8]
    cpu = [41.44, 41.62, 43.06, 42.65, 43.30, 43.69, 45.54, 45.49, 43.83, 43.50]
    repetitions = [
        [((i < better) / 2 + (i < no_worse) / 2, 0.5, seconds / count) for i in range(count)]
        for count, better, no_worse, seconds in zip(cases, im, nw, cpu, strict=True)
    ]
    lines = query_table_1(session, 2, repetitions)
    assert list(lines) == [*map(str, range(1, 11)), "sum", "mean", "stdev"]
    published = {"sum": (35, 43, 434.12), "mean": (0.38, 0.46, 43.41), "stdev": (0.36, 0.39, 1.30)}
    for line, expected in published.items():
        actual = [lines[line][column] for column in ("im", "nw", "cpu_seconds")]
        assert actual == pytest.approx(expected, abs=0.01)

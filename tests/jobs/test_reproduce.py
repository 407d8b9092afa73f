import json

import pytest

from tests.paper.helpers import make_store, run_query
from tracker.errors import UsageError
from tracker.jobs.reproduce import reproduce


def test_reproduction_is_recorded_and_scored_by_the_whole_table(tmp_path):
    store, _ = make_store(tmp_path)
    result = reproduce(store, repetitions=2)
    sums = {
        row["policy"]: row for row in json.loads(json.dumps(result.rows)) if row["line"] == "sum"
    }
    assert [row["cases"] for row in sums.values()] == [22] * 5
    assert sums["pao-repaired"]["im"] == 22 > sums["eq12"]["im"]
    assert max(map(len, result.text.splitlines())) <= 120
    assert run_query(store, "SELECT kind, finished_at > started_at FROM campaigns") == [
        ("reproduce", True)
    ]
    assert run_query(
        store,
        """SELECT count(*), count(DISTINCT instance_id) > 11, bool_and(is_out_of_sample),
            bool_and(paper_outcomes.score = performance.score)
        FROM paper_outcomes JOIN paper_splits USING (campaign_id, repetition, instance_id)
        JOIN performance USING (instance_id, configuration_id) WHERE objective = 'time'""",
    ) == [(110, True, True, True)]
    assert run_query(store, "SELECT DISTINCT len(training_instances) FROM paper_fits") == [(30,)]
    assert run_query(store, "FROM orphans") == []


def test_a_choice_that_was_never_measured_is_reported(tmp_path):
    store, _ = make_store(tmp_path, lambda i, p: [5, i % 2, 9][p[0]])
    result = reproduce(store, repetitions=1)
    row = next(row for row in result.rows if row["policy"] == "pao-repaired")
    assert row["unmeasured"] > 0 and row["im"] + row["unmeasured"] == row["cases"] == 11
    assert f"PaO+ {row['unmeasured']}" in result.text


@pytest.mark.parametrize(
    ("store_options", "repetitions", "message"),
    [
        ({"instance_count": 2}, 1, "needs 3 instances"),
        ({"seconds": lambda i, p: p[0]}, 1, "no run of the default"),
        ({}, 0, "at least 1"),
    ],
)
def test_an_impossible_reproduction_is_rejected(tmp_path, store_options, repetitions, message):
    with pytest.raises(UsageError, match=message):
        reproduce(make_store(tmp_path, **store_options)[0], repetitions=repetitions)

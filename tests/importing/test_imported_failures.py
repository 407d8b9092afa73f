import pytest

HEADER = "instance,configuration,status,seconds"


def import_runs(workspace, tmp_path, text, family):
    (tmp_path / "runs.csv").write_text(text)
    workspace.import_results(tmp_path / "runs.csv", family=family, time_limit=50)


@pytest.mark.parametrize("status", ["memout", "crash", "killed", "timeout"])
def test_failure_costs_par10_in_the_penalised_mean(workspace, tmp_path, run_query, status):
    rows = [f"a,default,{status},", *(f"{name},default,ok,5" for name in "bcde")]
    rows += [f"{name},lean,ok,2" for name in "abcde"]
    import_runs(workspace, tmp_path, "\n".join([HEADER, *rows]), "days")
    workspace.train()
    workspace.evaluate()
    query = "SELECT mean_penalised FROM evaluation_summary WHERE policy = 'default'"
    assert run_query(query) == [(pytest.approx((500 + 4 * 5) / 5),)]


def test_import_has_costs_only_for_the_objectives_that_its_family_reports(
    workspace, tmp_path, run_query
):
    failures = f"{HEADER}\nb,default,memout,\nc,default,timeout,50\n"
    import_runs(workspace, tmp_path, f"{HEADER},nodes\na,default,ok,1,7\n", "counted")
    import_runs(workspace, tmp_path, failures, "counted")
    import_runs(workspace, tmp_path, failures, "timed")
    query = "SELECT family, objective, count(*) FROM performance GROUP BY ALL ORDER BY ALL"
    assert run_query(query) == [
        ("counted", "nodes", 3), ("counted", "time", 3), ("timed", "time", 2),
    ]  # fmt: skip

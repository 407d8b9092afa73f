import itertools
import re

import numpy as np
import pandas as pd
import pytest

import tracker
from tracker.cli import summaries
from tracker.report.data import load_best_stored_data
from tracker.report.effects import estimate_effects
from tracker.store.database import Store
from tracker.store.records import require_scenario
from tracker.store.session import get_utc_now

FAMILY = "<script>'été'"


def make_imported_workspace(directory, gain, default_seconds=8):
    """Import runs where `cuts` has the speed-up `gain`, `depth` less, and one run crashed."""
    rng, runs = np.random.default_rng(0), []
    for day, cuts, depth in itertools.product(range(30), ("default", "$\\x$"), ("default", 2)):
        speedup = gain ** ((cuts != "default") + 0.3 * (depth == 2))
        seconds = default_seconds / speedup * rng.uniform(0.9, 1.1)
        runs.append((f"<i>{day}", cuts, depth, "optimal", seconds))
    runs.append(("<i>0", "odd", 2, "crashed", 0.1))
    columns = ["instance", "cuts", "depth", "status", "seconds"]
    pd.DataFrame(runs, columns=columns).to_csv(directory / "runs.csv", index=False)
    workspace = tracker.Workspace(directory, mirror=False)
    workspace.import_results(directory / "runs.csv", family=FAMILY, time_limit=60)
    return workspace


def read_verdict(workspace):
    page = render_page(workspace)
    return " ".join(re.search(r'id="verdict">(.*?)</section>', page, re.S)[1].split())


def read_table(page, heading):
    """Return the body rows of the first table after `heading`, as lists of cell texts."""
    table = re.search(f"<h2>{heading}.*?<table>(.*?)</table>", page, re.S)[1]
    rows = table.split("<tr>")[2:]
    return [[" ".join(cell.split()) for cell in re.split("<td[^>]*>", row)[1:]] for row in rows]


def import_seconds(workspace, seconds, **options):
    """Import 20 instances with the same `seconds`, by configuration name."""
    runs = [(f"i{k}", name, "optimal", time) for k in range(20) for name, time in seconds.items()]
    path = workspace.path / "seconds.csv"
    pd.DataFrame(runs, columns=["instance", "configuration", "status", "seconds"]).to_csv(
        path, index=False
    )
    workspace.import_results(path, family="days", **{"time_limit": 60} | options)


def render_page(workspace):
    return workspace.report().read_text(encoding="utf-8")


def test_best_configurations_have_the_speedups_of_the_leaderboard(workspace, run_query):
    import_seconds(workspace, {"default": 0.2, "fast": 0.05, "instant": 0, "slow": 0.4})
    rows = read_table(render_page(workspace), "Best configurations")
    assert rows == [["instant", "2,000.0×", "20"], ["fast", "4.00×", "20"], ["slow", "0.50×", "20"]]
    speedups = run_query(
        "SELECT speedup FROM leaderboard WHERE configuration <> 'default' ORDER BY ALL"
    )
    assert [speedup for (speedup,) in speedups] == pytest.approx([0.5, 4, 2000])


def test_validation_results_are_labelled(workspace):
    import_seconds(workspace, {"default": 0.2, "fast": 0.05})
    workspace.train()
    page = render_page(workspace)
    assert "4.00× faster than the default in validation.</strong>" in page
    assert "<h2>Default against tuned, on the validation instances</h2>" in page
    workspace.evaluate()
    assert "validation" not in render_page(workspace)


def test_worst_slowdown_is_that_of_evaluate(workspace):
    import_seconds(workspace, {"default": 0.2, "fast": 0.05})
    workspace.train()
    output = summaries.format_evaluation(workspace.evaluate())
    expected = float(re.search(r"^model .* ([\d.]+)× +\d+ *$", output, re.M)[1])
    rows = {row[0]: row for row in read_table(render_page(workspace), "Default against")}
    assert rows["model"][-1] == f"{expected:.2f}×" == "1.00×"


@pytest.mark.parametrize("is_evaluated", [False, True])
def test_champion_is_shown_under_its_own_setup(workspace, is_evaluated):
    import_seconds(workspace, {"default": 8, "fast": 2}, solver="highs")
    workspace.train()
    if is_evaluated:
        workspace.evaluate()
    import_seconds(workspace, {"default": 9, "fast": 1}, solver="scip", time_limit=30)
    assert workspace.compare(["auto"])[0].speedup == pytest.approx(9)
    page = render_page(workspace)
    assert "Version 1 is 4.00× faster" in page and "9.00×" not in page
    assert "imported from highs" in page and "latest setup is different" in page
    assert read_table(page, "Best configurations") == [["fast", "4.00×", "20"]]


def test_previous_champion_of_another_solver_is_named(workspace):
    import_seconds(workspace, {"default": 8, "fast": 2}, solver="highs")
    workspace.train()
    import_seconds(workspace, {"default": 16, "fast": 1}, solver="scip")
    workspace.promote(workspace.train().version)
    store = Store(workspace.path)
    picks = workspace.sql("FROM picks WHERE model_version = 1 AND policy = 'model'")
    picks = picks.assign(evaluation_id=1, model_version=2, created_at=get_utc_now())
    # The validation that `tune` stores when it compares the versions of two solvers.
    for policy, name in ("default", "default"), ("best_fixed", "fast"), ("champion", None):
        rows = picks.assign(policy=policy)
        if name:
            query = f"""SELECT setup_id, configuration_id FROM leaderboard JOIN setups
                USING (setup_id) WHERE solver = 'scip' AND configuration = '{name}'"""
            rows = rows.assign(**workspace.sql(query).iloc[0])
        store.record_rows(picks=rows.drop(columns="campaign_id").to_dict("records"))
    rows = read_table(render_page(workspace), "Default against")
    assert [row[:3] for row in rows] == [
        ["default", "16", "1.00×"],
        ["best fixed", "1", "16.0×"],
        ["previous champion (highs, under its own setup)", "2", "8.00×"],
    ]


def test_excluded_choice_is_named_and_not_listed_as_best(workspace, run_query):
    import_seconds(workspace, {"default": 8, "fast": 2, "other": 4})
    workspace.train()
    ((configuration_id,),) = run_query(
        "SELECT configuration_id FROM configurations WHERE name = 'fast'"
    )
    excluded = {"family": "days", "configuration_id": configuration_id}
    Store(workspace.path).record_rows(withdrawals=[excluded])
    page = render_page(workspace)
    assert "fast is now excluded" in page
    assert [row[0] for row in read_table(page, "Best configurations")] == ["other"]


def test_verdict_is_labelled_optimistic_until_the_test_evaluation(tmp_path):
    workspace = make_imported_workspace(tmp_path, 2)
    assert re.search("No verdict yet.*optimistic", read_verdict(workspace))
    workspace.train()
    assert re.search("validation instances.*optimistic", read_verdict(workspace))
    speedup = workspace.evaluate().speedup
    assert re.search(f"is {speedup:.2f}× faster.*test instances", text := read_verdict(workspace))
    assert "optimistic" not in text


def test_noise_keeps_the_default(tmp_path):
    workspace = make_imported_workspace(tmp_path, 1)
    workspace.train()
    workspace.evaluate()
    assert "Keep the default" in read_verdict(workspace)


def test_page_is_self_contained_and_names_are_escaped(tmp_path):
    page = make_imported_workspace(tmp_path, 2).report().read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert {link[:10] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image"}
    assert "Estimated effect of each change" in page
    assert re.search(r"<td>crashed<td class=\"n\">1\s+<td>&lt;i&gt;0", page)


@pytest.mark.parametrize("default_seconds", [8, 0.1])
def test_estimated_speedups_are_unaffected_by_one_crash(tmp_path, default_seconds):
    with Store(make_imported_workspace(tmp_path, 2, default_seconds).path).read() as session:
        data = load_best_stored_data(session, require_scenario(session, None), None)
    speedups = [effect.speedup for effect in estimate_effects(data.gains, data.changes)]
    assert speedups == pytest.approx([2, 2**0.3], rel=0.06)

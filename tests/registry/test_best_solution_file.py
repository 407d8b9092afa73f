"""The solution_file solution file of a family with one instance, across commands."""

import pytest

pytestmark = pytest.mark.usefixtures("inline_runs")


def test_best_solution_file_follows_every_checked_run(
    workspace, write_instances, write_behavior_space
):
    file = write_instances([7]) / "day7.lp"
    solution_file = workspace.path / "day7.best.sol"
    workspace.collect(file, solver="fake", space=write_behavior_space("false_optimum"), jobs=1)
    for stale_objective, job in ((8, workspace.solve), (8, workspace.tune), (3, workspace.tune)):
        solution_file.write_text(f"objective value: {stale_objective}\nx {stale_objective}\n")
        job(file, **({"budget": 3, "jobs": 1} if job == workspace.tune else {}))
        assert solution_file.read_text() == "objective value: 7\nx 7\n"


def test_best_solution_file_that_passes_the_check_is_not_replaced_by_a_worse_one(
    workspace, write_instances
):
    file = write_instances([7]) / "day7.lp"
    workspace.add(file)
    (solution_file := workspace.path / "day7.best.sol").write_text("objective value: 7\nx 7\n")
    workspace.collect(solver="fake", fix={"act": "false_optimum"}, jobs=1)
    assert solution_file.read_text() == "objective value: 7\nx 7\n"

"""A stateful property: over any sequence of commands, the champion, solver and gap that `solve`
uses change only by a won comparison or by the user's explicit choice."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tracker import MiptrackError, Workspace

BASE_SECONDS = {"fake": 0.2, "slow": 1.6}
SOLVERS = st.sampled_from([None, "fake", "slow"])
GAPS = st.sampled_from([None, None, 0.001, 0.05])
WON_COMPARISON_QUERY = """SELECT avg(model.log_cost) < avg(champion.log_cost)
    FROM evaluation_pairs AS model
    JOIN evaluation_pairs AS champion USING (evaluation_id, instance_id, seed)
    WHERE model.model_version = ? AND model.side = 'validation' AND champion.policy = 'champion'
        AND model.policy = ?
    GROUP BY evaluation_id HAVING count(*) > 1"""


class LifeCycle(RuleBasedStateMachine):
    def __init__(self, template, file):
        super().__init__()
        self.root, self.file = Path(tempfile.mkdtemp()), file
        shutil.copytree(template, self.root / "workspace")
        self.workspace = Workspace(self.root / "workspace", mirror=False)
        self.served = self.observe_solve()
        self.requested = {"solver": "slow", "gap": 0.001}
        """The options that were last given to `tune` or `collect`."""
        self.version_count = 0

    def teardown(self):
        shutil.rmtree(self.root)

    def query_rows(self, query, *parameters):
        with self.workspace.cursor(query, parameters) as cursor:
            return cursor.fetchall()

    def observe_solve(self):
        version = self.workspace.solve(self.file).model_version
        ((solver, gap, speed),) = self.query_rows(
            """SELECT solver, stopping_gap, coalesce((parameters ->> 'speed')::DOUBLE, 1)
            FROM observations JOIN setups USING (setup_id)
            JOIN configurations USING (configuration_id, solver) ORDER BY run_id DESC LIMIT 1"""
        )
        return {"version": version, "solver": solver, "gap": gap, "speed": speed}

    def check_transition(self, is_gap_requested=False, is_setup_requested=False):
        old, new = self.served, self.observe_solve()
        self.served = new
        setup = {name: new[name] for name in self.requested}
        if is_gap_requested or (is_setup_requested and old["version"] is None):
            assert setup == self.requested
        elif new["version"] == old["version"]:
            assert new == old
        else:
            assert new["gap"] == old["gap"]
            assert get_true_cost(new) <= get_true_cost(old)
            if old["version"] is None:
                assert new["solver"] == old["solver"]
            else:
                policy = "model" if new["speed"] > 1 else "default"
                wins = self.query_rows(WON_COMPARISON_QUERY, new["version"], policy)
                assert (True,) in wins + self.query_rows(
                    WON_COMPARISON_QUERY, new["version"], "model"
                )
            self.requested = setup

    def request_setup(self, **options):
        self.requested |= {name: value for name, value in options.items() if value is not None}

    @rule(solver=SOLVERS, gap=GAPS)
    def tune(self, solver, gap):
        try:
            self.workspace.tune(solver=solver, gap=gap, budget=2.5, jobs=1)
        except MiptrackError as error:  # on a busy machine
            assert "ran out" in str(error)
            return self.check_transition()
        self.version_count += 1
        self.request_setup(solver=solver, gap=gap)
        return self.check_transition(self.requested["gap"] != self.served["gap"], True)

    @rule(solver=SOLVERS, gap=GAPS)
    def collect(self, solver, gap):
        self.workspace.collect(solver=solver, gap=gap, jobs=1)
        self.request_setup(solver=solver, gap=gap)
        self.check_transition(is_setup_requested=True)

    @rule(solver=st.sampled_from(["fake", "slow", "unknown"]))
    def import_results(self, solver):
        rows = (f"day{k},{s},optimal,{9 / s}\n" for k in range(1, 16) for s in (1, 4))
        (table := self.root / "runs.csv").write_text(
            "instance,speed,status,seconds\n" + "".join(rows)
        )
        self.workspace.import_results(table, family="days", solver=solver, baseline="speed=1")
        self.check_transition()

    @rule(method=st.sampled_from(["auto", "auto", "pai"]))
    def train(self, method):
        with suppress(MiptrackError):
            self.version_count = self.workspace.train(method=method).version
        self.check_transition()

    @precondition(lambda self: self.version_count)
    @rule(budget=st.sampled_from([0.001, None]))
    def evaluate(self, budget):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tracker.evaluation.cases._MIN_EVALUATION_SECONDS", 0)
            self.workspace.evaluate(budget=budget, jobs=1)
        self.check_transition()

    @precondition(lambda self: self.version_count)
    @rule(index=st.integers(0, 9))
    def promote(self, index):
        versions = self.query_rows(
            """SELECT version, solver, stopping_gap FROM models JOIN setups USING (setup_id)
            WHERE machine <> 'imported' ORDER BY version"""
        )
        if versions:
            version, solver, gap = versions[index % len(versions)]
            self.workspace.promote(version)
            self.request_setup(solver=solver, gap=gap)
            self.check_transition(is_gap_requested=True)
            assert self.served["version"] == version

    @rule(solver=SOLVERS, index=st.integers(0, 3))
    def run_refused_command(self, solver, index):
        options = {"solver": solver, "gap": 0.3, "jobs": 1}
        commands = [
            lambda: self.workspace.collect(design="latin", **options),
            lambda: self.workspace.tune(fix={"unknown": 1}, **options),
            lambda: self.workspace.tune(budget=0.001, **options),
            lambda: self.workspace.promote(99),
        ]
        with pytest.raises(MiptrackError):
            commands[index]()
        assert self.observe_solve() == self.served


def get_true_cost(served):
    return BASE_SECONDS[served["solver"]] / served["speed"]


@pytest.mark.usefixtures("inline_runs")
def test_served_setup_changes_only_on_evidence_or_request(workspace, write_instances):
    directory = write_instances(range(1, 16))
    workspace.collect(directory, solver="slow", gap=0.001, jobs=1)
    run_state_machine_as_test(
        lambda: LifeCycle(workspace.path, directory / "day1.lp"),
        settings=settings(
            max_examples=3,
            stateful_step_count=9,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )

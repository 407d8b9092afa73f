"""Each scenario of `fork_scenarios.py` runs in a subprocess, so that pytest is never forked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_scenario(workspace):
    def run_scenario(name):
        result = subprocess.run(
            [sys.executable, Path(__file__).with_name("fork_scenarios.py"), workspace.path, name],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert not result.stderr
        return result.stdout.splitlines()

    return run_scenario


def test_fork_during_another_threads_transaction_leaves_both_processes_working(run_scenario):
    assert run_scenario("fork_during_transaction") == ["1", "2", "2"]


def test_fork_during_a_journal_append_leaves_the_journal_unlocked(run_scenario):
    assert run_scenario("fork_during_journal_append") == ["3", "child"]


def test_child_does_not_keep_the_lock_of_a_killed_parent(run_scenario):
    assert run_scenario("kill_parent_holding_lock") == ["written"]


def test_child_that_inherits_a_connection_can_only_use_the_journal(run_scenario):
    error, row_count = run_scenario("fork_with_open_connection")
    assert "was forked while" in error and row_count == "1"

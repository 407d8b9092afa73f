import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyscipopt
import pytest

from tracker.cli.application import app
from tracker.errors import InputError

ROOT = Path(__file__).parents[2]


def parse_json_lines(result):
    def refuse_constant(word):
        raise AssertionError(f"{word} is not JSON")

    return [json.loads(line, parse_constant=refuse_constant) for line in result.stdout.splitlines()]


def test_tune_then_recommend_export_and_evaluate(run_cli, write_instances, tmp_path):
    directory, new = write_instances(range(1, 21)), write_instances([33], "new") / "day33.lp"
    tuned = run_cli(
        "tune",
        directory,
        "--solver",
        "fake",
        "--fix",
        "sleep=0.01",
        "--budget",
        "22s",
        "--jobs",
        1,
        "--verbose",
    )
    assert "Objective: time. Time limit: 10 s." in tuned.stderr and "tracker.search" in tuned.stderr
    for words in ("× faster than the default (95% interval", "speed = 4.0", "days.v1.txt", "Next:"):
        assert words in tuned.stdout
    (chosen,) = parse_json_lines(run_cli("recommend", new, "--json"))
    assert {"instance", "configuration", "parameters", "model_version", "reason"} <= chosen.keys()
    run_cli("export", tmp_path / "model.json")
    exported = run_cli(
        "recommend",
        new,
        "--json",
        "--model",
        tmp_path / "model.json",
        "--workspace",
        tmp_path / "none",
    )
    assert (
        parse_json_lines(exported)[0]["parameters"] == chosen["parameters"]
        and not (tmp_path / "none").exists()
    )
    assert "untried" in run_cli("recommend", new, "--require", "speed=1,spare=2").stdout
    assert "champion" in run_cli("models").stdout and "12 train" in run_cli("status").stdout
    (scored,) = parse_json_lines(run_cli("evaluate", "--json"))
    assert scored["speedup_low"] < scored["speedup"] < scored["speedup_high"]
    assert scored["model"] == scored["best_fixed"] < scored["default"]


def test_solve_works_before_any_tuning_and_writes_a_solution(run_cli, write_instances, tmp_path):
    file = write_instances([5]) / "day5.lp"
    (solved,) = parse_json_lines(
        run_cli("solve", file, "--json", "--solution", tmp_path / "day.sol")
    )
    assert (solved["status"], solved["objective"]) == ("optimal", 5) and solved["seconds"] > 0
    model = pyscipopt.Model()
    model.readProblem(str(file))
    assert model.getSolObjVal(model.readSolFile(str(tmp_path / "day.sol"))) == 5
    counts = "SELECT (SELECT count(*) FROM runs) a, (SELECT count(*) FROM recommendations) b"
    assert parse_json_lines(run_cli("sql", counts, "--format", "json")) == [{"a": 1, "b": 1}]


def test_exit_statuses(run_cli, write_instances):
    assert "nowhere" in run_cli("tune", "nowhere", status=1).stderr
    assert "10m" in run_cli("tune", write_instances([1]), "--budget", "soon", status=2).stderr
    run_cli("tune", "--no-such-option", status=2)
    (write_instances([1]) / "bad.lp").write_text("nonsense")
    added = run_cli("add", write_instances([1]), status=1)
    assert "Added 1 instance" in added.stdout and "bad.lp" in added.stderr


def test_sql_exports_keep_text_as_text(run_cli, tmp_path):
    query = "SELECT '=1+1' AS name, -2.5 AS cost, 'inf'::DOUBLE AS gap, '{\"a\": 1}'::JSON AS set"
    assert (
        run_cli("sql", query, "--format", "csv")
        .stdout.splitlines()[1]
        .startswith("'=1+1,-2.5,inf,")
    )
    assert parse_json_lines(run_cli("sql", query, "--json")) == [
        {"name": "=1+1", "cost": -2.5, "gap": "inf", "set": {"a": 1}}
    ]
    run_cli("sql", query, "--output", tmp_path / "rows.parquet")
    assert pd.read_parquet(tmp_path / "rows.parquet")["name"].tolist() == ["=1+1"]


def test_solve_and_status_import_no_heavy_library(workspace, write_instances):
    script = f"""
import sys, tracker, tracker.cli.summaries
workspace = tracker.Workspace({str(workspace.path)!r})
workspace.solve({str(write_instances([1]) / "day1.lp")!r})
workspace.status()
print(*{{"mlflow", "pyomo", "sklearn", "pandas", "scipy"}} & set(sys.modules))"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b""


def test_recommend_parses_its_options_without_pydantic(workspace, write_instances, tmp_path):
    arguments = [
        "--workspace",
        workspace.path,
        "recommend",
        write_instances([1]),
        "--output",
        tmp_path / "a.set",
    ]
    launcher = [sys.executable, "-X", "importtime", ROOT / "cli.py"]
    process = subprocess.run(
        [*launcher, *arguments, "--json"], capture_output=True, text=True, check=True
    )
    assert parse_json_lines(process)[0]["instance"] == "day1" and (tmp_path / "a.set").exists()
    assert "duckdb" in process.stderr and "pydantic" not in process.stderr


def test_every_command_and_option_is_documented():
    import typer

    page = (ROOT / "docs/commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name}" in page
        flags = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
        assert [flag for flag in flags if flag not in page] == []


def test_no_output_option_overwrites_an_input(workspace, write_instances, run_cli):
    file = write_instances([1]) / "day1.lp"
    model = file.read_text()
    workspace.collect(file, solver="fake", jobs=1)
    workspace.train()
    database = workspace.path / "miptrack.duckdb"
    for call in (
        lambda: workspace.solve(file, solution=file),
        lambda: workspace.recommend(file.parent, output=file),
        lambda: workspace.export(database),
        lambda: workspace.report(database),
    ):
        with pytest.raises(InputError, match="The output"):
            call()
    assert file.read_text() == model
    assert json.loads(run_cli("export", "/dev/stdout", "--version", 1).stdout)["version"] == 1

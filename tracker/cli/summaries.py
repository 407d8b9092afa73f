"""Format the results of jobs as text for the terminal."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracker.cli.output import format_table
from tracker.durations import format_duration
from tracker.formatting import format_count, list_examples
from tracker.runs import Objective, RunStatus
from tracker.spaces.space import Settings, format_value

if TYPE_CHECKING:
    from tracker.cssp.recommender import Recommendation
    from tracker.execution.solving import Solved
    from tracker.jobs.evaluate import Evaluation
    from tracker.jobs.train import Trained


def format_path(path: Path) -> str:
    """Return `path` quoted for a shell, and relative if it is below the current directory."""
    relative = os.path.relpath(path)
    return shlex.quote(str(path) if relative.startswith("..") else relative)


def format_number(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f}{unit}" if value >= 1_000 else f"{value:.3g}{unit}"


def format_speedup(row: dict[str, Any]) -> str:
    if row["speedup"] is None:
        return ""
    if row["speedup_low"] is None or row["speedup_low"] == row["speedup_high"]:
        return f"{row['speedup']:.2f}×"
    return f"{row['speedup']:.2f}× ({row['speedup_low']:.2f} to {row['speedup_high']:.2f})"


def format_settings(settings: Settings) -> list[str]:
    return [f"  {name} = {format_value(value)}" for name, value in settings.items()]


def describe_cases(result: Evaluation) -> str:
    if result.holds_out == "seeds":
        return f"{format_count(result.cases, 'fresh seed')} (too few instances to hold any out)"
    kind = "cross-validated" if result.side == "folds" else "held-out"
    return format_count(result.cases, f"{kind} instance")


def format_evaluation(result: Evaluation) -> str:
    subject = f"version {result.model_version}" if result.model_version else result.method
    if not result.cases:
        return f"No case could be checked for {result.family}, {subject}; give it more time."
    unit = " s" if result.objective == Objective.TIME else ""
    solver = f" ({result.solver})" if result.over_untuned else ""
    rows = [
        [
            policy.replace("_", " ")
            + (f" ({row['solver']})" if row["solver"] != result.solver else ""),
            format_number(row["cost"], unit),
            format_speedup(row),
            format_number(row["total"], unit),
            f"{row['wins']}/{row['losses']}",
            format_number(row["worst_slowdown"], "×"),
            f"{row['solved'] or 0:.4g}",
        ]
        for policy, row in result.policies.items()
    ]
    names = ["", "mean", "speed-up (95%)", "total", "wins/losses", "worst slow-down", "solved"]
    lines = [
        f"{result.family}, {subject}{solver}: {result.objective} on {describe_cases(result)}",
        format_table(names, rows),
    ]
    lines += [
        f"{policy.replace('_', ' ').capitalize()} has no mean: {row['unmeasured']} of its "
        f"{row['cases']} choices were never measured."
        for policy, row in result.policies.items()
        if row["unmeasured"]
    ]
    lines += [
        f"The mean of {policy} is a lower bound: its run was capped on "
        f"{format_count(row['capped'], 'case')}."
        for policy, row in result.policies.items()
        if row["capped"]
    ]
    if "oracle" not in result.policies:
        lines.append("An oracle needs two seeds on each instance: --seeds 2.")
    return "\n".join(lines)


def format_trained(result: Trained, flags: str) -> str:
    lines = [f"{result.family} version {result.version} {result.summary}."]
    if losses := {name: value for name, value in result.metrics.items() if name.endswith("_loss")}:
        lines.append(", ".join(f"{name} {value:.4f}" for name, value in losses.items()))
    lines.append(f"It is {'now' if result.is_champion else 'not'} the champion: {result.reason}.")
    if not result.is_champion:
        lines.append(f"To use it anyway: miptrack promote {result.version}{flags}")
    return "\n".join([*lines, f"Next: miptrack evaluate{flags}"])


def format_versions(rows: list[dict[str, Any]]) -> str:
    """Return the table of `models`. Columns on other solvers appear only if a test had one."""
    has_other_solvers = any(
        solver not in (None, row["solver"])
        for row in rows
        for solver in (row["baseline_solver"], row["untuned_solver"])
    )

    def format_reference(row: dict[str, Any], name: str) -> str:
        speedup = row[f"speedup_over_{name}"]
        return "" if speedup is None else f"{speedup:.2f}× {row[f'{name}_solver']}"

    def format_cells(row: dict[str, Any]) -> dict[str, Any]:
        unit = " s" if row["objective"] == Objective.TIME else ""
        cells = {name: row[name] for name in ("family", "version")}
        cells[""] = "champion" if row["is_champion"] else ""
        cells |= {name: row[name] for name in ("solver", "method", "objective")}
        cells |= {
            "default": format_number(row["default_cost"], unit),
            "tuned": format_number(row["cost"], unit),
        }
        cells["test speed-up (95%)"] = format_speedup(row)
        if has_other_solvers:
            cells["over baseline"] = format_reference(row, "baseline")
            cells["over best untuned"] = format_reference(row, "untuned")
        return cells | {"summary": row["summary"]}

    table = list(map(format_cells, rows))
    return format_table(list(table[0]), [list(cells.values()) for cells in table])


def format_recommendation(result: Recommendation) -> str:
    source = f" (version {result.model_version})" if result.model_version else ""
    lines = [f"{result.instance}: {result.configuration}{source}", f"Why: {result.reason}."]
    if result.formulation == "portfolio" and result.changes:
        lines[1] += f" Expected speed-up over the default: {result.predicted:.1f}×."
    is_only_named = list(result.changes) == ["configuration"]
    return "\n".join([*lines, *format_settings({} if is_only_named else result.changes)])


def format_solved(result: Solved) -> str:
    parts = [result.status.replace("_", " ") + (f" ({result.fault})" if result.fault else "")]
    if result.objective is not None:
        parts.append(f"objective {result.objective:.10g}")
    if result.gap is not None:
        parts.append(f"gap {100 * round(result.gap, 9):.3g}%")
    if result.status == RunStatus.TIME_LIMIT:
        if result.objective is None:
            parts.append("no solution")
        if result.dual_bound is not None:
            parts.append(f"bound {result.dual_bound:.10g}")
    source = f"version {result.model_version}" if result.model_version else "no model yet"
    return (
        f"{result.instance}: {', '.join(parts)}, {result.seconds:.2f} s "
        f"with {result.configuration} ({source})"
    )


def format_family_status(row: dict[str, Any]) -> str:
    sides = ", ".join(f"{row[side]:,} {side}" for side in ("train", "validation", "test"))
    statuses = ", ".join(f"{n:,} {status}" for status, n in (row["statuses"] or {}).items())
    lines = {
        "instances": f"{row['instances']:,}"
        + (f" ({sides})" if row["train"] else "")
        + (f", and {row['seen']:,} only solved or recommended for" if row["seen"] else ""),
        "runs": f"{row['runs']:,} of {format_count(row['configurations'], 'configuration')}, "
        f"{format_duration(row['solver_seconds'])} in all" + (f" ({statuses})" if statuses else ""),
        "champion": f"version {row['champion']} {row['summary']}" if row["champion"] else "none",
    }
    if row["solver"]:
        fixed = "".join(f", {name}={format_value(value)}" for name, value in row["fixed"].items())
        lines["setup"] = (
            f"{row['solver']} {row['solver_version']}, limit {row['time_limit_seconds']:g} s, "
            f"gap {row['stopping_gap']:g}, {format_count(row['threads'], 'thread')}{fixed}"
        )
    if row["is_champion_excluded"]:
        lines["champion"] += ", but that configuration is excluded, so the default is used"
    if row["excluded"]:
        lines["excluded"] = (
            f"{list_examples(row['excluded'])}, for wrong answers where the default gave none. "
            'See: miptrack sql "FROM failures"'
        )
    if row["last_campaign"]:
        state = "" if row["finished_at"] else ", running or interrupted"
        lines["latest"] = f"{row['last_campaign']}, {row['started_at']:%Y-%m-%d %H:%M} UTC{state}"
    if row["has_drifted"]:
        lines["drift"] = (
            f"{row['drifted']} of the last {row['recent']} instances were unlike those that the "
            "champion was trained on. Add some with: "
            f"miptrack tune FILES --family {shlex.quote(row['family'])}"
        )
    return "\n".join([row["family"], *(f"  {name:<10} {text}" for name, text in lines.items())])

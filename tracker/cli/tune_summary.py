"""Format the result of `tune` as text for the terminal."""

import math

from tracker.cli.output import format_table
from tracker.cli.summaries import (
    describe_cases,
    format_number,
    format_path,
    format_settings,
    format_speedup,
)
from tracker.durations import format_duration
from tracker.execution.machine_load import describe_busy_machine
from tracker.formatting import format_count
from tracker.jobs.evaluate import Speedup
from tracker.jobs.tune_result import Tuned, UnconfirmedCandidate
from tracker.runs import Objective

_MIN_REPORTED_WORST_SLOWDOWN = 1.5


def _get_unit(result: Tuned) -> str:
    return " s" if result.evaluation.objective == Objective.TIME else ""


def _describe_gain(result: Tuned) -> list[str]:
    test, needed_budget = result.evaluation, format_duration(result.budget_needed_seconds or 0)
    retry_hint = f"Run `tune` again with --budget {needed_budget}; it resumes from the stored runs."
    if result.is_default_kept:
        if result.candidate:
            return [f"No gain is confirmed yet, so the default of {result.solver} is kept."]
        return [f"Nothing beat the default of {result.solver}, so it is kept.", retry_hint]
    if test.speedup is None:
        return [
            *_describe_validation(result),
            "No time was left to test it; `miptrack evaluate` does.",
        ]
    baseline_row = test.policies.get("baseline", test.policies["default"])
    model_row, cases = test.policies["model"], describe_cases(test)
    if baseline_row["failed"]:
        return [
            f"The default gave a wrong answer or crashed on {baseline_row['failed']} of {cases}, "
            f"and the tuned settings on {model_row['failed']}.",
            "A failure counts as the time limit, so the gain in the report is not one of speed.",
        ]
    gain, unit = test.over_baseline or test, _get_unit(result)
    comparative = "faster" if unit else f"lower {test.objective}"
    subject = (
        f"tuned {result.solver}" if result.changes or result.is_per_instance else result.solver
    )
    counts = vars(test.over_baseline) if test.over_baseline else model_row
    at_least = "At least " if baseline_row["capped"] else ""
    interval = (
        ""
        if gain.speedup_low is None
        else f" (95% interval {gain.speedup_low:.2f} to {gain.speedup_high:.2f})"
    )
    lines = [
        f"{at_least}{gain.speedup:.1f}× {comparative} than the default{interval}.",
        f"From {format_number(baseline_row['cost'], unit)} with {baseline_row['solver']} to "
        f"{format_number(test.model, unit)} with {subject} on {cases}: "
        f"{counts['wins']} better, {counts['losses']} worse.",
    ]
    if result.repaid_after_solves:
        solves = format_count(result.repaid_after_solves, "solve")
        lines[1] += f" The time saved exceeds the tuning time after {solves}."
    if len(result.solvers) > 1:
        lines.append(_describe_untuned(result))
    if result.budget_needed_seconds:
        hint = "The test alone does not show a gain yet; `miptrack evaluate` adds cases to it:"
        return [*_describe_validation(result), hint, *lines]
    return lines


def _describe_validation(result: Tuned) -> list[str]:
    gain = result.validation
    if not (gain and result.trained.is_champion):
        return []
    cases = format_count(gain.cases, "case")
    return [f"Validation confirmed a gain with {result.solver}: {_format_gain(gain)} on {cases}."]


def _describe_untuned(result: Tuned) -> str:
    test = result.evaluation
    untuned = test.over_untuned
    first_solver = result.solvers[0].solver
    if untuned is None:
        return f"In the search, no other solver's default came close to that of {first_solver}."
    if untuned.solver == first_solver:
        return f"The default of {first_solver} is also the best untuned solver."
    cost = format_number(untuned.cost, _get_unit(result))
    return f"Over the best untuned solver, {untuned.solver} at {cost}: {_format_gain(untuned)}."


def _format_gain(gain: Speedup) -> str:
    return ("at least " if gain.is_lower_bound else "") + format_speedup(vars(gain))


def _describe_candidate(result: Tuned, candidate: UnconfirmedCandidate, flags: str) -> list[str]:
    figure = f"{candidate.training_speedup:.2f}× over the default in training, which is optimistic"
    if gain := result.validation:
        reference = "the default" if result.is_default_kept else f"version {result.champion}"
        cases = format_count(gain.cases, "validation case")
        figure = f"{_format_gain(gain)} over {reference} on {cases}"
        if (gain.worst_slowdown or 1) > _MIN_REPORTED_WORST_SLOWDOWN:
            figure += f", but was {gain.worst_slowdown:.1f}× slower on one"
    version = candidate.version
    return [
        f"Unconfirmed candidate: version {version}, with {candidate.solver}, showed {figure}.",
        *format_settings(candidate.changes),
        f"Its settings: {format_path(candidate.settings_file)}",
        f"To confirm it with more runs: miptrack evaluate --version {version}{flags}",
        f"To use it anyway: miptrack promote {version}{flags}",
    ]


def _describe_solvers(result: Tuned) -> list[str]:
    unit = _get_unit(result)
    rows = [
        [
            row.solver, f"{row.runs:,}", format_duration(row.solver_seconds),
            format_number(row.default_cost, unit), format_number(row.tuned_cost, unit),
        ]
        for row in result.solvers
    ]  # fmt: skip
    names = ["solver", "runs", "time", "default", "best found"]
    return ["The search's estimates, from the training instances:", format_table(names, rows)]


def format_tuned(result: Tuned, flags: str) -> str:
    """Return the summary. `flags` are the options that the suggested commands need."""
    lines = _describe_gain(result)
    trained_version = result.trained
    if trained_version.replacement:
        lines.append(trained_version.replacement)
    if not trained_version.is_champion:
        solver = "" if trained_version.solver == result.solver else f" ({trained_version.solver})"
        lines.insert(
            0,
            f"Version {result.champion} ({result.solver}) stays champion. "
            f"Version {trained_version.version}{solver} does not replace it: "
            f"{trained_version.reason}.",
        )
    if result.failures:
        kinds = ", ".join(f"{runs:,} {status}" for status, runs in result.failures.items())
        lines.append(
            f"Some runs failed ({kinds}), {result.failures_of_default:,} of them with the default; "
            f'each counts as the worst result. See: miptrack sql "FROM failures"'
        )
    if result.busy_cpu_share:
        lines.append(describe_busy_machine(result.busy_cpu_share))
    if result.is_per_instance:
        lines.append(
            f"Version {result.champion} chooses by instance, through `recommend` or `solve`."
        )
    if result.changes:
        heading = "Changed"
        if result.is_per_instance:
            fixed = result.evaluation.policies.get("best_fixed")
            gain = (fixed and format_speedup(fixed)) or "not measured on the test set"
            heading = f"The settings file holds the best single configuration, {gain}. It changes"
        lines += ["", f"{heading}:", *format_settings(result.changes)]
    elif result.is_per_instance:
        lines.append("No single configuration beat the default, so the settings file holds that.")
    if result.candidate:
        lines += ["", *_describe_candidate(result, result.candidate, flags)]
    if len(result.solvers) > 1:
        lines += ["", *_describe_solvers(result)]
    lines += [
        "",
        f"{format_count(result.runs, 'run')} in {format_duration(result.seconds)}, "
        f"{result.solver_share:.0%} of it in the solver; "
        f"the search used {result.instances_searched} of "
        f"{format_count(result.training_instances, 'training instance')}.",
        f"Settings of version {result.champion} for {result.solver}: "
        + format_path(result.settings_file),
    ]
    if result.solution_file:
        value, file = result.solution_objective, format_path(result.solution_file)
        lines.append(f"Best checked solution, with objective {value:.10g}: {file}")
        known = result.best_known_objective
        if known is not None and not math.isclose(known, value or 0, rel_tol=1e-9):
            lines[-1] = (
                f"Solution with objective {value:.10g}: {file}. An earlier run reached "
                f"{known:.10g}, but its solution was not kept."
            )
    return "\n".join([*lines, f"Next: miptrack solve FILE{flags}, or miptrack report{flags}"])

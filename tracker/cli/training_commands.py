"""The commands that add instances, make runs, and train and evaluate model versions."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from tracker.cli import options
from tracker.errors import UsageError
from tracker.formatting import format_count
from tracker.instances.generators import KINDS

_SETUP_OPTION_NAMES = ("solver", "time_limit", "gap", "threads", "objective", "space", "baseline")


def _get_setup_options(context: Context) -> dict[str, Any]:
    from tracker.spaces.customization import parse_assignments

    fix = None
    if texts := list(context.params["fix"] or ()):
        fix = {} if texts == ["none"] else parse_assignments(texts)
    return {name: context.params[name] for name in _SETUP_OPTION_NAMES} | {"fix": fix}


def _format_known_count(count: int) -> str:
    return f"; {count:,} were stored already" if count else ""


def tune(
    context: Context,
    paths: options.Paths = None,
    budget: Annotated[str, Option(metavar="TIME", help="Wall time for the whole command.")] = "10m",
    time_limit: options.TimeLimit = None,
    gap: options.Gap = None,
    threads: options.Threads = None,
    fix: options.Fix = None,
    objective: options.Objective = None,
    solver: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="auto to choose among all installed solvers, a list such as scip,highs, or one "
            "name. [default: scip]",
        ),
    ] = None,
    space: options.Space = None,
    baseline: options.Baseline = None,
    features: options.Features = None,
    splits: options.Splits = None,
    search: Annotated[str, Option(metavar="NAME", help="default, paramils or random.")] = "default",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Find faster settings for a directory of models.

    Adds the files, searches, trains a model, checks it against the default on held-out instances
    and writes a settings file. Run it again to resume from the stored runs.
    """
    from tracker.cli.output import print_result

    with options.open_workspace(context, workspace) as api:
        result = api.tune(
            paths or (), budget=budget, family=family, features=features, splits=splits,
            search=search, jobs=jobs, scheduler=scheduler, seed=seed, **_get_setup_options(context),
        )  # fmt: skip
    from tracker.cli.tune_summary import format_tuned

    flags = options.format_context_flags(context, api, result.family)
    print_result(as_json, [result], format_tuned(result, flags))


def add(
    context: Context,
    paths: options.Paths = None,
    features: options.Features = None,
    splits: options.Splits = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Register instances and compute their features.

    A file that cannot be used is named, the others are added, and the exit status is 1.
    """
    from tracker.cli.output import print_result

    if not (paths or features or splits):
        raise UsageError("Name the model files or directories to add.")
    with options.open_workspace(context, workspace) as api:
        result = api.add(paths or (), family=family, features=features, splits=splits)
    known = _format_known_count(result.known)
    print_result(
        as_json,
        [result],
        f"Added {format_count(result.added, 'instance')} to {result.family}{known}.",
    )
    for refusal in result.refused:
        typer.echo(f"Refused: {refusal}", err=True)
    if result.refused:
        raise typer.Exit(1)


def collect(
    context: Context,
    paths: options.Paths = None,
    space: options.Space = None,
    design: Annotated[str, Option(metavar="NAME", help="grid or random.")] = "grid",
    configurations: Annotated[int, Option(metavar="N", help="Size of a random design.")] = 50,
    seeds: Annotated[
        int, Option(metavar="N", help="Number of solver seeds for each instance.")
    ] = 1,
    time_limit: options.TimeLimit = None,
    gap: options.Gap = None,
    threads: options.Threads = None,
    fix: options.Fix = None,
    objective: options.Objective = None,
    solver: options.Solver = None,
    baseline: options.Baseline = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a full grid or a random design.

    Only the runs that are missing are made, so it can be stopped and started again.
    """
    from tracker.cli.output import print_result

    with options.open_workspace(context, workspace) as api:
        result = api.collect(
            paths or (), design=design, configurations=configurations, seeds=seeds, family=family,
            jobs=jobs, scheduler=scheduler, seed=seed, **_get_setup_options(context),
        )  # fmt: skip
    made = f"Made {format_count(result.runs_made, 'run')} on {result.family}"
    flags = options.format_context_flags(context, api, result.family)
    print_result(
        as_json,
        [result],
        f"{made}{_format_known_count(result.runs_known)}.\nNext: miptrack train{flags}",
    )


def import_(
    context: Context,
    source: Annotated[Path, Argument(help="A CSV or Parquet table, or an ASlib directory.")],
    features: options.Features = None,
    objective: Annotated[
        str | None, Option(metavar="NAME", help="time, or another column of costs.")
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="Time limit that the imported runs were made with.")
    ] = None,
    solver: Annotated[
        str | None, Option(metavar="NAME", help="The solver that made the runs.")
    ] = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="The space of the parameter columns.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The configuration to compare with.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="THEIRS=OURS",
            help="Rename a column; OURS may also be `parameter` or `ignore`. Repeatable.",
        ),
    ] = None,
    status: Annotated[
        list[str] | None, Option(metavar="THEIRS=OURS", help="Translate a status. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Marks a missing value. Repeatable.")
    ] = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Store results that were measured elsewhere.

    The table has the columns instance, configuration (or parameters), status and seconds.
    """
    from tracker.cli.output import print_result
    from tracker.spaces.customization import parse_assignments

    with options.open_workspace(context, workspace) as api:
        result = api.import_results(
            source, features=features, space=space, time_limit=time_limit, family=family,
            objective=objective, solver=solver, baseline=baseline, missing=missing or (),
            columns=parse_assignments(column or ()), statuses=parse_assignments(status or ()),
        )  # fmt: skip
    for note in result.notes:
        typer.echo(note, err=True)
    known = _format_known_count(result.runs_known)
    text = (
        f"Imported {format_count(result.runs_added, 'run')} into {result.family}{known} "
        f"({format_count(result.instances, 'instance')}, "
        f"{format_count(result.configurations, 'configuration')})."
    )
    print_result(
        as_json,
        [result],
        f"{text}\nNext: miptrack train{options.format_context_flags(context, api, result.family)}",
    )


def train(
    context: Context,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, fixed, or the paper's pao or pai.")
    ] = "auto",
    objective: options.Objective = None,
    where: Annotated[
        str | None, Option(metavar="SQL", help="Train on the rows of `instances` that meet this.")
    ] = None,
    seed: options.Seed = 0,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit a new model version from the stored runs.

    It becomes champion only if it beats the current one on the validation instances.
    """
    from tracker.cli import output, summaries

    with options.open_workspace(context, workspace) as api:
        result = api.train(
            method=method, family=family, objective=objective, where=where, seed=seed
        )
    output.print_result(
        as_json,
        [result],
        summaries.format_trained(result, options.format_context_flags(context, api, result.family)),
    )


def evaluate(
    context: Context,
    version: Annotated[
        int | None, Option(metavar="N", help="The version to score. [default: the latest]")
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Cross-validate this method on stored runs. Repeatable."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Seeds for each test instance.")] = 1,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="Wall time for the missing runs.")
    ] = None,
    jobs: options.Jobs = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare a model with the default on test instances.

    Means are shifted geometric means. Runs that are missing are made, where there are model files.
    """
    from tracker.cli import output, summaries

    if method and (version or budget or jobs or seeds != 1):
        raise UsageError(
            "--method fits its own models on stored runs, so it does not go with --version, "
            "--seeds, --budget or --jobs."
        )
    with options.open_workspace(context, workspace) as api:
        results = (
            api.compare(method, family=family)
            if method
            else [
                api.evaluate(family=family, version=version, seeds=seeds, budget=budget, jobs=jobs)
            ]
        )
    output.print_result(as_json, results, "\n\n".join(map(summaries.format_evaluation, results)))


def reproduce(
    context: Context,
    objective: options.Objective = None,
    repetitions: Annotated[
        int, Option(metavar="N", help="Repetitions of the paper's steps 5 to 10.")
    ] = 10,
    seed: options.Seed = 0,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Repeat the paper's experiment and print its Table 1."""
    from tracker.cli.output import print_result

    with options.open_workspace(context, workspace) as api:
        result = api.reproduce(
            family=family, objective=objective, repetitions=repetitions, seed=seed
        )
    print_result(as_json, result.rows, result.text)


def generate(
    kind: Annotated[str, Argument(help=", ".join(KINDS))],
    directory: Annotated[Path, Argument(metavar="DIR")],
    count: Annotated[int, Option(metavar="N", help="Number of instances.")] = 40,
    size: Annotated[
        float, Option(metavar="X", help="Relative size; at 1, SCIP takes a few seconds.")
    ] = 1.0,
    seed: options.Seed = 0,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write seeded benchmark instances."""
    from tracker.cli import output, summaries
    from tracker.instances.generators import generate

    files = generate(kind, directory, count, size, seed)
    text = f"Wrote {format_count(len(files), 'instance')} to {summaries.format_path(directory)}."
    output.print_result(as_json, [{"file": file} for file in files], text)


def demo(
    context: Context,
    budget: Annotated[str, Option(metavar="TIME", help="Wall time for tuning.")] = "3m",
    workspace: options.WorkspaceOption = None,
) -> None:
    """Tune on generated hydro schedules and solve a new one."""
    from tracker.cli import summaries

    with options.open_workspace(context, workspace) as api:
        result, solved = api.demo(budget=budget)
    from tracker.cli.tune_summary import format_tuned

    typer.echo(format_tuned(result, options.format_context_flags(context, api, result.family)))
    typer.echo(f"\nAn instance that was not used in tuning:\n{summaries.format_solved(solved)}")

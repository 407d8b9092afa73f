"""The commands that use a model version."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from tracker.cli import options
from tracker.errors import MiptrackError

Require = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Require this choice. Repeatable.")
]
Forbid = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Forbid a choice, or a comma-separated combination."),
]
ModelFile = Annotated[
    Path | None, Option(metavar="FILE", help="Use a model from `export`, and no workspace.")
]


def _limit_blas_threads() -> None:
    """NumPy would start a thread for each core as it is imported, and has no work for them."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def recommend(
    context: Context,
    targets: Annotated[
        list[str], Argument(metavar="TARGET...", help="Model files, or stored instances' names.")
    ],
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the solver's own settings file.")
    ] = None,
    features: options.Features = None,
    require: Require = None,
    forbid: Forbid = None,
    formulation: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="PaO: eq8, eq9, eq10, eq12 or pao-repaired. PaI: eq14 or pai-repaired.",
        ),
    ] = None,
    version: options.Version = None,
    model: ModelFile = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Choose a configuration for each instance."""
    from tracker.cli import summaries
    from tracker.cli.output import print_result

    _limit_blas_threads()
    with options.open_workspace(context, workspace) as api:
        results = api.recommend(
            targets, features=features, output=output, family=family, version=version, model=model,
            require=require or (), forbid=forbid or (), formulation=formulation,
        )  # fmt: skip
    print_result(
        as_json, results, "\n\n".join(map(summaries.format_recommendation, results)), output
    )


def solve(
    context: Context,
    file: Annotated[Path, Argument(help="An MPS or LP file.")],
    time_limit: options.TimeLimit = None,
    gap: Annotated[
        float | None,
        Option(metavar="G", help="Stop at this gap; 0.01 is 1%. [default: the family's]"),
    ] = None,
    solution: Annotated[Path | None, Option(metavar="FILE", help="Write the solution.")] = None,
    features: options.Features = None,
    require: Require = None,
    forbid: Forbid = None,
    solver: Annotated[
        str | None, Option(metavar="NAME", help="[default: the family's, or scip]")
    ] = None,
    version: options.Version = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Solve a model with the recommended configuration.

    The answer is checked and recorded. Until there is a model, the default configuration is used.
    """
    from tracker.cli import output, summaries

    _limit_blas_threads()
    with options.open_workspace(context, workspace) as api:
        result = api.solve(
            file, time_limit=time_limit, solution=solution, features=features, family=family,
            version=version, require=require or (), forbid=forbid or (), solver=solver, gap=gap,
        )  # fmt: skip
    output.print_result(as_json, [result], summaries.format_solved(result), solution)
    if solution and result.objective is None:
        raise MiptrackError(
            f"--solution {solution} was not written, as the solve ended without a solution "
            f"(status {result.status}). Any file at that path is from an earlier solve."
        )
    if result.fault:
        raise typer.Exit(1)


def export(
    context: Context,
    file: Annotated[Path, Argument(help="The JSON file to write.")],
    version: options.Version = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the champion as one file, for `recommend --model`."""
    from tracker.cli import output, summaries

    with options.open_workspace(context, workspace) as api:
        path = api.export(file, family=family, version=version)
    output.print_result(as_json, [{"file": path}], f"Wrote {summaries.format_path(path)}", path)

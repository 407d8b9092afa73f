"""The options that several commands share, and the workspace that they open."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from tracker.workspace import Workspace


def _enable_debug_logging(is_requested: bool) -> bool:
    if is_requested:
        import logging

        logging.basicConfig(format="%(relativeCreated)8.0f ms %(name)s: %(message)s")
        logging.getLogger("tracker").setLevel(logging.DEBUG)
    return is_requested


Verbose = Annotated[
    bool,
    Option("--verbose", callback=_enable_debug_logging, help="Log each decision of the search."),
]
WorkspaceOption = Annotated[
    Path | None,
    Option(
        "--workspace",
        metavar="DIR",
        help="The workspace directory. [default: MIPTRACK_WORKSPACE, or the current one]",
    ),
]
Family = Annotated[
    str | None,
    Option(metavar="NAME", help="Family to work on. [default: the files' own, or the only one]"),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Paths = Annotated[
    list[Path] | None,
    Argument(metavar="[PATH]...", help="MPS or LP files, plain or compressed, or directories."),
]
Features = Annotated[
    Path | None, Option(metavar="FILE", help="A table of your own features, by instance name.")
]
Splits = Annotated[
    Path | None, Option(metavar="FILE", help="A table with the column instance, and side or group.")
]
Solver = Annotated[
    str | None, Option(metavar="NAME", help="scip, highs, cplex or gurobi. [default: scip]")
]
TimeLimit = Annotated[
    str | None, Option(metavar="TIME", help="Time limit of each run, such as 30 or 5m.")
]
Gap = Annotated[float | None, Option(metavar="G", help="Relative stopping gap; 0.01 is 1%.")]
Threads = Annotated[int | None, Option(metavar="N", help="Thread count of each run. [default: 1]")]
Fix = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=VALUE", help="Fix a parameter in every run. Repeatable; `none` clears all."
    ),
]
Objective = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="time, gap, primal_gap, nodes, primal_integral or primal_dual_integral.",
    ),
]
Space = Annotated[
    str | None, Option(metavar="FILE", help="A TOML or .pcs space, or a built-in one's name.")
]
Baseline = Annotated[
    Path | None,
    Option(metavar="FILE", help="Compare with this settings file, not with the defaults."),
]
Jobs = Annotated[
    int | None, Option(metavar="N", help="Number of runs at a time. [default: as the cores allow]")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Solve on the workers of this Dask scheduler.")
]
Seed = Annotated[int, Option(metavar="N", help="Seed of miptrack's own random choices.")]
Version = Annotated[
    int | None, Option(metavar="N", help="Use this version in place of the champion.")
]


@contextmanager
def open_workspace(context: typer.Context, path: Path | None) -> Iterator[Workspace]:
    """Yield the workspace that `--workspace` names, before or after the command."""
    from tracker.cli.output import TerminalProgress
    from tracker.workspace import Workspace

    with closing(TerminalProgress()) as progress:
        try:
            yield Workspace(path or context.obj, progress=progress)
        except (KeyboardInterrupt, RuntimeError) as error:
            # DuckDB turns a Ctrl-C during a query into this.
            if isinstance(error, RuntimeError) and str(error) != "Query interrupted":
                raise
            message = "Stopped."
            if context.info_name in ("tune", "collect", "demo"):
                message += " Every finished run is stored; the same command resumes from there."
            progress.note(message)
            raise typer.Exit(130) from None


def format_context_flags(context: typer.Context, workspace: Workspace, family: str) -> str:
    """Return the options that a suggested command needs for this workspace and family."""
    import shlex

    from tracker.cli.summaries import format_path

    is_workspace_named = context.params["workspace"] or context.obj
    text = f" --workspace {format_path(workspace.path)}" if is_workspace_named else ""
    if len(workspace.families()) > 1:
        text += f" --family {shlex.quote(family)}"
    return text

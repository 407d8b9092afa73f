"""The Typer application, with every command registered."""

from typing import Annotated

import typer

from tracker.cli import database_commands, serving_commands, training_commands
from tracker.cli.options import Verbose, WorkspaceOption
from tracker.cli.parsing import Command, Group

app = typer.Typer(
    name="miptrack",
    cls=Group,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    training_commands.tune,
    serving_commands.recommend,
    serving_commands.solve,
    database_commands.sql,
    database_commands.status,
    training_commands.add,
    training_commands.collect,
    training_commands.import_,
    training_commands.train,
    training_commands.evaluate,
    database_commands.models,
    database_commands.promote,
    serving_commands.export,
    database_commands.report,
    database_commands.ui,
    training_commands.reproduce,
    training_commands.generate,
    database_commands.prune,
    training_commands.demo,
):
    app.command(command.__name__.rstrip("_"), cls=Command)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from tracker.release import get_release_version

        typer.echo(f"miptrack {get_release_version()}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    context: typer.Context,
    workspace: WorkspaceOption = None,
    verbose: Verbose = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Make a MIP solver faster on the models that you solve again and again.

    Start with `miptrack tune DIRECTORY`, or try `miptrack demo`.
    """
    context.obj = workspace

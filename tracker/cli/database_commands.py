"""The commands that show and manage what is stored."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from tracker.cli import options
from tracker.errors import UsageError
from tracker.formatting import format_count


def sql(
    context: Context,
    query: Annotated[str, Argument(help="Try: SELECT view_name, comment FROM duckdb_views")],
    output_format: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="table, csv, json or parquet. [default: table]"),
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Output file; its suffix can give the format.")
    ] = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Query the database in read-only SQL."""
    from tracker.cli.exports import FORMATS, write_result
    from tracker.serving.output_files import check_output_path, open_output

    implied_format = "json" if as_json else output.suffix[1:].lower() if output else "table"
    output_format = (
        output_format or (implied_format if implied_format in FORMATS else "csv")
    ).lower()
    if output_format not in FORMATS:
        raise UsageError(f"There is no format {output_format}; choose from {', '.join(FORMATS)}.")
    if output_format == "parquet" and not output:
        raise UsageError("Parquet is not text, so it needs --output FILE.")
    # Spooled, so that a slow reader such as a pager does not hold the database.
    with tempfile.SpooledTemporaryFile(2**24) as spool:
        with options.open_workspace(context, workspace) as api:
            if output:
                check_output_path(output, [], api.path)
            with api.cursor(query) as cursor:
                is_truncated = write_result(cursor, output_format, spool)
        spool.seek(0)
        if output is None:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with open_output(output) as file:
                shutil.copyfileobj(spool, file)
    if is_truncated:
        typer.echo("There are more rows; --format csv gives them all.", err=True)


def status(
    context: Context,
    family: Annotated[str | None, Option(metavar="NAME", help="Only this family.")] = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what is stored, and whether new instances have drifted."""
    from tracker.cli import output, summaries

    with options.open_workspace(context, workspace) as api:
        rows = api.status(family=family)
    empty_message = f"Nothing is stored in {api.path}. Start with `miptrack tune DIRECTORY`."
    output.print_result(
        as_json, rows, "\n\n".join(map(summaries.format_family_status, rows)) or empty_message
    )


def models(
    context: Context,
    family: Annotated[str | None, Option(metavar="NAME", help="Only this family.")] = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """List the model versions."""
    from tracker.cli import output, summaries

    with options.open_workspace(context, workspace) as api:
        rows = api.models(family=family)
    empty_message = "There is no model yet. Make one with `tune` or `train`."
    output.print_result(as_json, rows, summaries.format_versions(rows) if rows else empty_message)


def promote(
    context: Context,
    version: Annotated[int, Argument(help="The version number, as `models` lists it.")],
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a version the champion, or go back to an older one."""
    from tracker.cli.output import print_result

    with options.open_workspace(context, workspace) as api:
        api.promote(version, family=family)
    print_result(as_json, [{"champion": version}], f"Version {version} is now the champion.")


def report(
    context: Context,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="[default: FAMILY.report.html in the workspace]")
    ] = None,
    family: options.Family = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a self-contained HTML report on a family."""
    from tracker.cli.output import print_result
    from tracker.cli.summaries import format_path

    with options.open_workspace(context, workspace) as api:
        path = api.report(output, family=family)
    print_result(as_json, [{"file": path}], f"Wrote {format_path(path)}", path)


def ui(
    context: Context,
    port: Annotated[
        int, Option(metavar="N", min=1, max=65535, help="The port on 127.0.0.1.")
    ] = 5000,
    browser: Annotated[bool, Option(help="Open the UI in a browser.")] = True,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Serve the MLflow UI on this machine, until Ctrl-C."""
    with options.open_workspace(context, workspace) as api:
        try:
            api.ui(port=port, open_browser=browser)
        except KeyboardInterrupt:
            return


def prune(
    context: Context,
    older_than: Annotated[str, Option(metavar="TIME", help="Minimum age; 0 selects all.")] = "30d",
    added: Annotated[
        bool, Option("--added", help="Include the instances that `tune` uses.")
    ] = False,
    family: Annotated[str | None, Option(metavar="NAME", help="Only this family.")] = None,
    workspace: options.WorkspaceOption = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete the stored copies of old instances, and keep their runs."""
    from tracker.cli import output

    with options.open_workspace(context, workspace) as api:
        result = api.prune(older_than=older_than, added=added, family=family)
    freed = f"Freed {result.megabytes:,.1f} MB from {format_count(result.instances, 'instance')}."
    output.print_result(as_json, [result], freed)

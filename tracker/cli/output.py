"""Results for standard output, and progress for standard error."""

import dataclasses
import json
import math
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from tracker.jobs.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_LOG_INTERVAL_SECONDS = 10.0


class TerminalProgress(Progress):
    """Shows a progress bar on a terminal, and otherwise logs a line every few seconds."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._last_log_time = time.monotonic()

    def note(self, text: str) -> None:
        if self._bar:
            self._bar.console.print(text, markup=False, highlight=False, emoji=False)
        else:
            typer.echo(text, err=True)

    def advance(self, done: float, total: float, text: str) -> None:
        fraction = min(1.0, done / total) if total else 0.0
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], completed=fraction, description=text)
        elif time.monotonic() > self._last_log_time + _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            typer.echo(f"{fraction:4.0%} {text}", err=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _start_bar() -> rich.progress.Progress:
    from rich import console, progress

    columns = progress.BarColumn(30), progress.TaskProgressColumn(), "{task.description}"
    bar = progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, refresh_per_second=2
    )
    bar.add_task("", total=1.0)
    bar.start()
    return bar


def _to_json_value(value: Any) -> Any:
    """JSON has no infinity, so that becomes the text `inf`."""
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def format_json_line(value: object) -> str:
    def convert_unknown(item: Any) -> object:
        return float(item) if hasattr(item, "as_integer_ratio") else str(item)

    return json.dumps(_to_json_value(value), default=convert_unknown)


def print_result(
    as_json: bool, results: Iterable[object], text: str, output_path: Path | None = None
) -> None:
    """Print `text`, or `results` as JSON; to standard error if `output_path` is stdout."""
    uses_stderr = False
    if output_path:
        from tracker.serving.output_files import is_standard_output

        uses_stderr = is_standard_output(output_path)
    for line in map(format_json_line, results) if as_json else [text]:
        typer.echo(line, err=uses_stderr)


def _format_cell(value: object) -> str:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def format_table(names: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return the rows as aligned text, with numeric columns right-aligned."""
    cells = [list(names), *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [
        str.rjust if all(re.match(r"-?(\d|inf$)|$", cell) for cell in column[1:]) else str.ljust
        for column in zip(*cells, strict=True)
    ]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
        ).rstrip()
        for row in cells
    )

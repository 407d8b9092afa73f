"""Typer commands: parse, call one method of `Workspace`, print.

The commands are imported on first use, so that SIGINT is already handled while they load.
"""

import gc
import sys

from tracker.errors import MiptrackError, UsageError


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    try:
        from tracker.cli.interrupts import exit_on_interrupt

        with exit_on_interrupt():
            from tracker.cli.application import app

            app(prog_name="miptrack")
    except KeyboardInterrupt:
        sys.exit(130)
    except MiptrackError as error:
        import typer

        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # or Python would search all of them once more as it exits

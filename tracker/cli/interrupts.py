"""Make SIGINT end the process, whatever the interrupted code does with the exception.

Python raises `KeyboardInterrupt` once, at an arbitrary point. Finalizers, and the lazy imports
inside Arrow and DuckDB, discard it or turn it into another exception, and a long native call
postpones it.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.005
_CLEANUP_TIMEOUT_SECONDS = 3.0
_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """After SIGINT the block ends with `KeyboardInterrupt`, or the process exits with status 130.

    This wraps a program's whole main function: the handlers stay installed afterwards.
    """
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # a shell's background job
        yield
        return
    is_interrupted = is_finished = False

    def handle_interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        if is_finished:
            _exit_immediately()
        is_interrupted = True
        # These would print the traceback of a discarded exception.
        sys.unraisablehook = lambda _: None
        sys.excepthook = lambda *_: None
        signal.signal(signal.SIGALRM, raise_if_discarded)
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS, _RETRY_SECONDS)
        if not _is_loading_extension(frame):
            raise KeyboardInterrupt

    def raise_if_discarded(_: int, frame: FrameType | None) -> None:
        # While an exception is being handled, cleanup code is running and must not be cut short.
        if not is_finished and sys.exception() is None and not _is_loading_extension(frame):
            raise KeyboardInterrupt

    _start_watchdog()
    try:
        signal.signal(signal.SIGINT, handle_interrupt)
        yield
    finally:
        is_finished = True
        if is_interrupted:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt


def _is_loading_extension(frame: FrameType | None) -> bool:
    """DuckDB's extension module aborts the process if its initialization gets an exception."""
    while frame and not frame.f_code.co_qualname.startswith("ExtensionFileLoader."):
        frame = frame.f_back
    return frame is not None


def _start_watchdog() -> None:
    """Start a thread that exits the process `_CLEANUP_TIMEOUT_SECONDS` after a SIGINT.

    The wakeup descriptor reports a signal even while the main thread is in native code.
    """
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False)

    def exit_after_timeout() -> None:
        while signal.SIGINT not in os.read(read_descriptor, 64):
            pass
        time.sleep(_CLEANUP_TIMEOUT_SECONDS)
        _exit_immediately()

    threading.Thread(target=exit_after_timeout, name="interrupt-watchdog", daemon=True).start()


def _exit_immediately() -> None:
    """Exit without cleanup, which is safe because the database and journal survive SIGKILL."""
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)  # a progress bar hides it
    os._exit(130)

"""The main loop of a worker process; `worker.py` is the parent's side."""

import ctypes
import os
import pickle
import pkgutil
import signal
import sys
from contextlib import suppress

from tracker.errors import MiptrackError

_PR_SET_PDEATHSIG = 1


def serve_requests(parent_pid: int) -> None:
    """Execute pickled requests from stdin until it closes or the parent process dies.

    A request is `("module:function", arguments)`, or `("module", None)` for an import, which has
    no reply. A reply is `("returned", value)`, `("raised", MiptrackError)`, or a run status and
    its cause.
    """
    if sys.platform == "linux":
        # A solver that holds the GIL would never notice that its parent was killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        return
    # Solvers print to stdout, so replies use a duplicate of it and stdout is redirected to the log.
    reply_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            target, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        if arguments is None:
            with suppress(Exception):  # the call that needs the module will report it
                pkgutil.resolve_name(target)
            continue
        reply: tuple[str, object]
        try:
            reply = "returned", pkgutil.resolve_name(target)(*arguments)
        except MiptrackError as error:
            reply = "raised", error
        except MemoryError:
            reply = "memory_limit", "ran out of memory"
        except Exception as error:  # noqa: BLE001 - solvers raise plain Exception
            sys.excepthook(type(error), error, error.__traceback__)
            reply = "crashed", f"{type(error).__name__}: {error}"
        pickle.dump(reply, reply_stream)
        reply_stream.flush()

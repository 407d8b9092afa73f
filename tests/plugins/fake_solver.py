"""A fake solver with injectable faults. It solves only `min x` subject to one row `x >= k`.

It reports a simulated run time of about 0.2 s. Its parameters are:

- `speed`: divides the reported time.
- `sleep`: the seconds for which a run really blocks.
- `spare`: has no effect, except on the random noise.
- `act`: the fault to inject; `right` for none. A faulty run reports a twentieth of the time.
  `hang` blocks, `crash` raises SIGSEGV, `leak` retains 60 MB, and `swell` allocates 400 MB and
  blocks. `no_solution` times out, `infeasible` and `unbounded` report that status, `false_optimum`
  returns a suboptimal solution as optimal, and `broken_row` returns an infeasible solution.
"""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np

from tracker.errors import SolverUnavailableError
from tracker.solvers.base import Outcome

DEFAULT_GAP = 0.0
ROLES = {"gap": "gap", "threads": "threads"}
SETTINGS_SUFFIX = ".txt"
SPACE_FILE = Path(__file__).with_suffix(".toml")
MAX_LICENSED_SIZE = 500
_leaked_buffers = []


def version():
    return os.environ.get("FAKE_VERSION", "1")


def defaults():
    return {"speed": 1.0, "spare": 0, "act": "right", "gap": 0.0, "threads": 0, "sleep": 0.0}


def presets():
    return {}


def is_reserved(name):
    return name in ("gap", "threads")


def rejected(trials):
    return []


def format_settings(settings):
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def parse_settings(text):
    return dict(line.split("=") for line in text.split())


def solve(request, base_seconds=0.2):
    settings = defaults() | request.settings
    optimum, fault = float(request.instance.load().row_lower[0]), settings["act"]
    if optimum > MAX_LICENSED_SIZE:
        raise SolverUnavailableError(f"The licence does not cover a model of size {optimum:g}.")
    time.sleep(3600 if fault == "hang" else settings["sleep"])
    if fault == "crash":
        print("last words of the solver", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault in ("leak", "swell"):
        _leaked_buffers.append(bytearray(b"x") * 2**20 * (60 if fault == "leak" else 400))
        time.sleep(3600 if fault == "swell" else 0)
    noise = random.Random(repr((optimum, request.seed, settings))).lognormvariate(0, 0.1)
    seconds = base_seconds * noise / settings["speed"] / (1 if fault == "right" else 20)
    if seconds > request.time_limit_seconds or fault == "no_solution":
        return Outcome("time_limit", "limit", None, optimum - 1, seconds=request.time_limit_seconds)
    if fault in ("infeasible", "unbounded"):
        return Outcome(fault, fault, seconds=seconds)
    solution = optimum + {"false_optimum": 1, "broken_row": -1}.get(fault, 0)
    return Outcome(
        "optimal", str(os.getpid()), solution, solution, 1, np.array([solution]), seconds=seconds
    )

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tracker import Workspace
from tracker.jobs.progress import Progress
from tracker.store.database import Store

ROOT = Path(__file__).parents[1]
# Workers and launched commands inherit this; `filterwarnings` covers the test process.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning,error::FutureWarning"


class NoteRecorder(Progress):
    def __init__(self):
        self.texts = []

    def note(self, text):
        self.texts.append(text)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty"))
    with store.write():
        return store.path


@pytest.fixture
def notes():
    return NoteRecorder()


@pytest.fixture
def workspace(tmp_path, empty_database, notes):
    """Starts from a migrated database, which saves every test most of a second."""
    (tmp_path / "workspace").mkdir()
    shutil.copy(empty_database, tmp_path / "workspace")
    return Workspace(tmp_path / "workspace", mirror=False, progress=notes)


@pytest.fixture
def run_query(workspace):
    def fetch_rows(query, *parameters):
        with workspace.cursor(query, parameters) as cursor:
            return cursor.fetchall()

    return fetch_rows


@pytest.fixture
def write_instances(tmp_path):
    """Writes models whose optimum is their number, and returns their directory."""

    def write(numbers, directory="days"):
        (tmp_path / directory).mkdir(exist_ok=True, parents=True)
        for number in numbers:
            text = f"Minimize\n obj: x\nSubject To\n need: x >= {number}\nGeneral\n x\nEnd\n"
            (tmp_path / directory / f"day{number}.lp").write_text(text)
        return tmp_path / directory

    return write


@pytest.fixture
def write_behavior_space(tmp_path):
    """Writes a space whose parameter `act` selects among these behaviours of the fake solver."""

    def write(*behaviors):
        (tmp_path / "acts.toml").write_text(f"[parameters]\nact = {list(behaviors)}\n")
        return tmp_path / "acts.toml"

    return write


@pytest.fixture
def start_cli(workspace):
    """Starts the real command line on the workspace."""
    processes = []

    def start(*arguments):
        environment = {
            "PYTHONPATH": str(ROOT / "tests/plugins"),
            "MIPTRACK_WORKSPACE": str(workspace.path),
        }
        processes.append(
            subprocess.Popen(
                [sys.executable, ROOT / "cli.py", *map(str, arguments)],
                env=os.environ | environment, cwd=workspace.path, text=True,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                # A shell's background job ignores Ctrl-C, and its children would too.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        )  # fmt: skip
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def run_cli(start_cli):
    def run_cli(*arguments, status=0):
        process = start_cli(*arguments)
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    return run_cli

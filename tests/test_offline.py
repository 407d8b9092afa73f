import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Python reads this at start-up, in the workers too. It blocks and logs every network access.
AUDIT_HOOK = """
import os, sys

def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network in this test")

sys.addaudithook(block_network)
with open(os.environ["ATTEMPTS"], "a") as log:
    print("hook installed", file=log)
"""


def test_tune_and_solve_open_no_connection_from_python(tmp_path, write_instances):
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK)
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW", "PYTEST", "CI"))
    }
    environment |= {"PYTHONPATH": str(tmp_path), "ATTEMPTS": str(tmp_path / "attempts")}
    directory = write_instances(range(1, 4))
    for command in (
        ["tune", directory, "--budget", "20s"],
        ["promote", "1"],
        ["solve", directory / "day1.lp"],
    ):
        subprocess.run(
            [sys.executable, ROOT / "cli.py", *command], cwd=tmp_path, env=environment, check=True
        )
    assert (tmp_path / "mlruns/mlflow.db").exists()
    lines = (tmp_path / "attempts").read_text().splitlines()
    assert len(lines) > 6 and set(lines) == {"hook installed"}

"""Archive a small workspace in the current format, for every later release to open and continue.

python tests/store/released/make.py NAME

Add one when a release changes the format, and never replace an old one.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tracker import Workspace, generate
from tracker.store.database import Store

DOCUMENTED_COLUMNS = {
    "instances": "instance_id, family, name",
    "features": "instance_id, feature, value",
    "configurations": "configuration_id, solver, name, parameters, is_default",
    "runs": "run_id, setup_id, instance_id, configuration_id, seed, status, seconds, nodes",
    "performance": "family, setup_id, objective, instance_id, configuration_id, cost, score",
    "models": "family, version, method, is_champion",
    "recommendations": "instance_id, configuration_id, model_version, formulation, predicted",
    "splits": "instance_id, side",
    "campaigns": "campaign_id, family, kind",
    "evaluations": "model_version, side, policy, instance_id, configuration_id, cost",
}


def populate_workspace(root):
    """Create two families: `covers` with real runs, and `days` with imports and a selector."""
    workspace, files = Workspace(root, mirror=False), generate("set-cover", root / "covers", 7, 0.1)
    workspace.collect(files[1:], family="covers", design="random", configurations=3, jobs=1)
    workspace.train()
    workspace.solve(files[1])
    runs = (
        f"day{day},{name},optimal,{seconds + day / 100}\n"
        for day in range(60)
        for name, seconds in {"default": 8, "a": 2 + day % 2 * 8, "b": 9 - day % 2 * 8}.items()
    )
    (root / "runs.csv").write_text("instance,configuration,status,seconds\n" + "".join(runs))
    prices = "".join(f"day{day},{day % 2}\n" for day in range(60))
    (root / "prices.csv").write_text(f"instance,price\n{prices}")
    workspace.import_results(root / "runs.csv", features=root / "prices.csv", family="days")
    for method in ("auto", "pao", "pai"):
        workspace.train(family="days", method=method)
    workspace.promote(1, family="days")
    workspace.evaluate(family="days", version=1)
    recommended = {}
    for version in 1, 2, 3:
        recommendations = workspace.recommend(["day0", "day1"], version=version)
        recommended[version] = [recommendation.configuration for recommendation in recommendations]
    rows = {}
    for name, columns in DOCUMENTED_COLUMNS.items():
        with workspace.cursor(query := f"SELECT {columns} FROM {name} ORDER BY ALL") as cursor:
            rows[query] = cursor.fetchall()
    # A row that stays in the journal, as after a killed command.
    pending_row = {"campaign_id": 1, "elapsed_seconds": 1, "configuration_id": 1}
    Store(root).record_rows(incumbents=[pending_row | {"estimated_speedup": 7}])
    (root / "expected.json").write_text(json.dumps({"rows": rows, "chosen": recommended}))


def anonymize_member(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        populate_workspace(Path(directory).resolve())
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
            archive.add(directory, ".", filter=anonymize_member)

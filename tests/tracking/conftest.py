import shutil

import numpy as np
import pandas as pd
import pytest

import tracker
from tracker.tracking.worker import mirror

FAMILY = 'l\'été "<b>"/2'
FEATURE = "prix d'été/<b>"


@pytest.fixture(autouse=True)
def isolate_tracking_uri(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # so that it is restored
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


@pytest.fixture(scope="session")
def synced_workspace(tmp_path_factory):
    """A read-only workspace with two evaluated versions. The champion, 1, selects by `FEATURE`."""
    directory, rng = tmp_path_factory.mktemp("tracking"), np.random.default_rng(0)
    prices = {f"day{number}": float(number % 2) for number in range(60)}
    runs = [
        (name, configuration, "optimal", seconds * rng.uniform(0.9, 1.1))
        for name, price in prices.items()
        for configuration, seconds in {"default": 8, "a": 2 + 8 * price, "b": 9 - 8 * price}.items()
    ]
    columns = ["instance", "configuration", "status", "seconds"]
    pd.DataFrame(runs, columns=columns).to_csv(directory / "runs.csv", index=False)
    features = pd.DataFrame(prices.items(), columns=["instance", FEATURE])
    features.to_csv(directory / "features.csv", index=False)
    workspace = tracker.Workspace(directory / "workspace", mirror=False)
    workspace.import_results(
        directory / "runs.csv", features=directory / "features.csv", family=FAMILY
    )
    for method in "auto", "fixed":
        workspace.train(method=method)
        workspace.evaluate()
    workspace.recommend(["day0", "day1"])
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        mirror.sync_workspace(workspace.path)
    return workspace


@pytest.fixture
def workspace(synced_workspace, tmp_path):
    """A copy, in a directory whose name must be escaped in a URI."""
    return tracker.Workspace(
        shutil.copytree(synced_workspace.path, tmp_path / "é 50% off"), mirror=False
    )

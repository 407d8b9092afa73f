"""The archive holds a model directory as release 0.1.0 logged it. Never replace it."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import tracker.tracking.worker  # noqa: F401 - turns MLflow's telemetry off

mlflow = pytest.importorskip("mlflow")


def test_released_model_loads_and_predicts_from_features_and_files(tmp_path, write_instances):
    with tarfile.open(Path(__file__).with_name("released") / "model-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    files = [str(file) for file in sorted(write_instances([1, 2]).iterdir())]
    predictions = model.predict(pd.DataFrame({"price": [0.0, 1.0], "file": files}))
    columns = ["instance", "configuration", "model_version"]
    assert predictions[columns].to_numpy().tolist() == [["day1", "a", 1], ["day2", "b", 1]]

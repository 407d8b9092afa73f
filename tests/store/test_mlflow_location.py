import pytest
from sqlalchemy import make_url

from tracker.store.mlflow_location import MlflowLocation


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://me:secret@host/db",
        "postgresql://me:s/experiment?c@ret@host/db",
        "postgresql://host/db?user=me@work&password=secret",
        "postgresql://secret@host/db?secret",
    ],
)
def test_credentials_are_never_displayed(tmp_path, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    location = MlflowLocation.resolve(tmp_path)
    assert location.display_name == "postgresql://host/db"
    assert location.redact(f"{uri} or http://a:b@c") == "postgresql://host/db or http://c"


def test_store_is_external_only_outside_the_workspace(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (root := tmp_path / "é 50%20+#").mkdir()
    location = MlflowLocation.resolve(root)
    assert make_url(location.uri).database == str(location.file) == f"{root}/mlruns/mlflow.db"
    assert not location.is_external
    monkeypatch.chdir(root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlruns/mlflow.db?timeout=5")
    assert not MlflowLocation.resolve(root).is_external
    (root / "mlruns").symlink_to(tmp_path / "shared")
    assert MlflowLocation.resolve(root).is_external

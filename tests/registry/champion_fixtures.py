"""A workspace with a champion, for the test modules that list this one in `pytest_plugins`."""

import shutil

import pytest

from tracker import Workspace


@pytest.fixture(scope="session")
def champion_template(tmp_path_factory):
    """The directory in which the first use of `champion_workspace` leaves its template."""
    return tmp_path_factory.mktemp("champion") / "workspace"


@pytest.fixture
def champion_workspace(workspace, write_instances, champion_template, tmp_path):
    """`workspace` with version 1 as champion: solver `fake`, gap 0.001 and a speedup of 4."""
    if not champion_template.exists():
        template = Workspace(shutil.copytree(workspace.path, tmp_path / "template"), mirror=False)
        template.collect(write_instances(range(1, 21)), solver="fake", gap=0.001, jobs=1)
        assert template.train().is_champion
        template.path.rename(champion_template)
    shutil.copytree(champion_template, workspace.path, dirs_exist_ok=True)
    return workspace

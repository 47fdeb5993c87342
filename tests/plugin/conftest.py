import shutil

import pytest

from tests.plugin.project import PERFECT, Project
from tests.support.fake_server import FakeServer


@pytest.fixture
def server():
    with FakeServer(**PERFECT) as running:
        yield running


@pytest.fixture
def new_project(tmp_path, server):
    return Project.served_by(server, tmp_path / "project").create()


@pytest.fixture(scope="session")
def recorded_folder(tmp_path_factory):
    with FakeServer(**PERFECT) as server:
        project = Project.served_by(server, tmp_path_factory.mktemp("recorded")).create()
        project.run_afresh("--snapshot-update").ends("pass")
    return project.folder


@pytest.fixture
def project(tmp_path, server, recorded_folder):
    """With a golden of a perfect model, and that recording's `pass` in its results folder."""
    return Project.served_by(server, shutil.copytree(recorded_folder, tmp_path / "project"))

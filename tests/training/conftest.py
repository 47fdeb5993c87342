import shutil

import pytest

from tests.plugin.project import Project
from tests.training.trainers import SETTINGS


@pytest.fixture
def folder(tmp_path):
    Project(tmp_path, []).create().write("glotgate.toml", SETTINGS)
    text = tmp_path / "data/flores200/devtest/yor_Latn.devtest"
    shutil.copy(text, text.with_suffix(".txt"))
    return tmp_path

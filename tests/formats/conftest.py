import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session", params=sorted(Path(__file__).parent.glob("release-*.tar.gz")), ids=lambda p: p.name)
def release(request, tmp_path_factory):
    """A release's archive, unpacked. Tests share it, so they open its stores through `copy_of`."""
    folder = tmp_path_factory.mktemp("unpacked") / request.param.name.removesuffix(".tar.gz")
    shutil.unpack_archive(request.param, folder, filter="data")
    return folder


@pytest.fixture
def copy_of(release, tmp_path):
    return lambda name: shutil.copytree(release / name, tmp_path / name)

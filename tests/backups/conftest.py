from contextlib import closing

import pytest

import keyrange
from keyrange.tools.localbucket import LocalBucket, has_seaweedfs


@pytest.fixture(scope="session", autouse=True)
def starting_bucket(tmp_path_factory):
    """It takes 15 s to come up, which the tests on folders need not wait for."""
    if not has_seaweedfs():
        yield None
        return
    with closing(LocalBucket(tmp_path_factory.mktemp("bucket"))) as started:
        yield started


@pytest.fixture(scope="session")
def bucket(starting_bucket):
    if starting_bucket is None:
        pytest.skip("SeaweedFS's weed is not on the PATH; `.ci/fetch-seaweedfs` installs it")
    starting_bucket.wait_until_ready()
    return starting_bucket


@pytest.fixture
def location(tmp_path):
    return tmp_path / "backups"


@pytest.fixture
def backups(location):
    return keyrange.Backups(location)

import os
import shutil
import time

import hypothesis
import pytest
from scale import SOAK

import keyrange
from keyrange.keyfile import syscalls
from keyrange.tools.localcluster import LocalCluster

hypothesis.settings.register_profile(
    "keyrange",
    derandomize=not SOAK,
    database=None,
    deadline=None,
    max_examples=2000 if SOAK else 100,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("keyrange")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if SOAK or not item.get_closest_marker("soak")]
    # Those that ask for more time go first, or the other workers would stand idle while one of them ends the run.
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(autouse=True)
def no_observer_is_left():
    yield
    syscalls.observe(None)


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    """Stands in for the system's clock, and moves only when the test sets its `now`."""
    monkeypatch.setattr(time, "time", stand_in := Clock())
    return stand_in


@pytest.fixture
def folder(tmp_path):
    return os.fspath(tmp_path / "store")


@pytest.fixture
def store(folder):
    """A store that must be sound when the test is over."""
    with keyrange.open(folder, sync=False, auto_compact=False, block_size=256) as opened:
        yield opened
    with keyrange.open(folder, readonly=True) as reopened:
        assert reopened.verify().problems == []


@pytest.fixture
def table(store):
    return store.tenant("acme").table("events")


@pytest.fixture
def sharded(folder):
    with keyrange.open_sharded(folder, 3, sync=False, auto_compact=False, block_size=256) as opened:
        yield opened
    with keyrange.open_sharded(folder, readonly=True) as reopened:
        assert reopened.verify().problems == []


@pytest.fixture(params=["plain", "sharded"])
def local(request):
    """Each kind of store that is on this machine, in turn."""
    return request.getfixturevalue({"plain": "store"}.get(request.param, request.param))


@pytest.fixture(scope="session")
def nats_server():
    if shutil.which("nats-server") is None:
        pytest.skip("nats-server is not on the PATH; on Debian, `.ci/fetch-nats .venv/bin` puts it there")


@pytest.fixture(scope="session")
def shared_cluster(nats_server, tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), shards=3) as cluster:
        yield cluster


@pytest.fixture
def connected(shared_cluster):
    with shared_cluster.connect() as store:
        yield store
    with shared_cluster.connect() as store:
        store.catch_up()
        for tenant in store.tenants():
            store.drop_tenant(tenant)


@pytest.fixture(params=["plain", "sharded", "connected"])
def anywhere(request):
    """Each kind of store in turn, for tests of what they all offer."""
    return request.getfixturevalue({"plain": "store"}.get(request.param, request.param))


@pytest.fixture
def acme(anywhere):
    return anywhere.tenant("acme")


@pytest.fixture
def events(acme):
    return acme.table("events")

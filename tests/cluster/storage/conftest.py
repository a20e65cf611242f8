import os
from contextlib import closing

import pytest

from keyrange.cluster.link import Link
from keyrange.tools.localcluster import LocalCluster


@pytest.fixture(scope="session")
def bare_nats(nats_server, tmp_path_factory):
    """Three servers without nodes. Each test has a cluster of its own name on them."""
    with LocalCluster(tmp_path_factory.mktemp("nats"), 1, nodes=0, settings={"max_payload": 65536}) as servers:
        yield servers


@pytest.fixture
def link(bare_nats):
    with closing(Link(bare_nats.address, f"c{os.urandom(4).hex()}", 20, {})) as link:
        yield link

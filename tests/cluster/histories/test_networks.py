"""The faults of both kinds of network do harm, or a history without breaches would prove nothing."""

import socket
import time
from contextlib import closing

import pytest
from networks import Namespaces, NoNamespaces, Proxies


@pytest.fixture(params=[Namespaces, Proxies])
def network(request):
    try:
        made = request.param(["a", "b"])
    except NoNamespaces as error:
        pytest.skip(f"no network namespaces: {error}")
    with closing(made):
        yield made


@pytest.fixture
def ends(network):
    with network.inside("b"):
        listener = socket.create_server((network.listens_on("b"), 0))
    with listener, network.inside("a"):
        a = socket.create_connection(network.address("a", "b", listener.getsockname()[1]), 30)
        b = listener.accept()[0]
    with a, b:
        yield a, b


def arrives(end, seconds=30):
    end.settimeout(seconds)
    try:
        return end.recv(1 << 20)
    except TimeoutError:
        return None


def test_a_cut_is_silent_goes_one_way_and_lasts_until_each_fault_has_ended(network, ends):
    a, b = ends
    with network.losing([("a", "b")]):
        with network.losing([("a", "b")]):
            b.sendall(b"back")
            assert arrives(a) == b"back"
        a.sendall(b"forth")
        assert arrives(b, 0.2) is None
    assert arrives(b) == b"forth"


@pytest.mark.parametrize("host", "ab")
def test_a_slow_link_limits_what_its_host_sends_and_receives(network, ends, host):
    a, b = ends
    with network.slow(host, 100_000):
        began, received = time.monotonic(), 0
        for _ in range(6):
            a.sendall(bytes(10_000))
        while received < 60_000:
            received += len(arrives(b))
        assert time.monotonic() - began > 0.3

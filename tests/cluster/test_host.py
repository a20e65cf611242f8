"""A connected store under its host's signals, finalizers and forks."""

import itertools
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from children import Child, fork_in_c, in_child
from hostile import Interruption, at_line, call_apart, descriptors, interrupt

import keyrange
from keyrange.cluster.client import remote
from keyrange.cluster.protocol import BUSY, Reply


def strike_each_line(cluster, call, handler):
    """Signals itself at each line of `call(store)` in turn, the standard library's too. Returns how many it struck."""
    before, store = descriptors(), cluster.connect()
    signal.signal(signal.SIGUSR1, lambda *_: handler(store))
    for number in itertools.count():
        table = store.tenant("acme").table("t")
        table.put(b"k", b"%d" % number)
        assert table.get(b"k") == b"%d" % number
        with (
            suppress(Interruption, keyrange.ClosedError),
            at_line(number, lambda: signal.raise_signal(signal.SIGUSR1)) as struck,
        ):
            call_apart(lambda: call(store, table))  # noqa: B023
        if not struck:
            break
        if close in (call, handler):
            store.close()
            store = cluster.connect()
    store.close()
    assert descriptors() == before
    return number


def put(_, table):
    table.put(b"struck", b"v")


def close(store, *_):
    store.close()


def write_a_checkpoint(store):
    store.tenant("acme").table("t").put(b"checkpoint", b"v")


@pytest.mark.parametrize(
    ("call", "handler"),
    [
        (put, lambda _: interrupt()),
        (put, write_a_checkpoint),
        (put, close),
        (close, lambda _: interrupt()),
        (close, close),
    ],
    ids=["put raises", "put writes", "put closes", "close raises", "close closes"],
)
def test_a_handler_may_raise_write_or_close_at_any_line(shared_cluster, connected, call, handler):
    assert in_child(strike_each_line, shared_cluster, call, handler, seconds=120) > 10


def test_a_call_from_the_connections_own_thread_is_refused_and_does_not_hang(connected):
    """A garbage collection can run a finalizer there."""
    table = connected.tenant("acme").table("t")

    async def finalizer():
        table.put(b"k", b"v")

    def in_finalizer():
        with pytest.raises(keyrange.UnavailableError, match="finalizer"):
            connected._link.run(finalizer, "")
        return table.get(b"k")

    assert in_child(in_finalizer, seconds=30) is None


HANDLERS_UNDER_GEVENT = """
from gevent import monkey
monkey.patch_all()
import gevent, gevent.event, keyrange, signal, sys
from keyrange.cluster import loopthread
loopthread.STOPPING_SECONDS = 600

def shut_down(*_):
    with store:
        try:
            table.put(b"k", b"v")
            print("written")
        except keyrange.UnavailableError:
            print("refused")
    closed.set()

for install in gevent.signal_handler, signal.signal:
    store, closed = keyrange.connect(sys.argv[1]), gevent.event.Event()
    table = store.tenant("acme").table("t")
    try:
        keyrange.connect(sys.argv[1])
    except keyrange.UnavailableError as error:
        assert "gevent" in str(error)
    install(signal.SIGALRM, shut_down)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    assert closed.wait(30)
"""


def test_under_gevent_a_handler_writes_or_is_refused_and_never_hangs(shared_cluster, connected):
    pytest.importorskip("gevent")
    command = [sys.executable, "-c", HANDLERS_UNDER_GEVENT, shared_cluster.address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.split()) == (0, ["written", "refused"]), done.stderr


def test_a_child_forked_in_c_connects_anew(connected):
    table = connected.tenant("acme").table("t")
    Child(table.put, b"k", b"v", fork=fork_in_c, seconds=30).result()
    connected.catch_up()
    assert table.get(b"k") == b"v"


def test_a_write_does_not_wait_for_good_for_a_busy_replica(connected, monkeypatch):
    table = connected.tenant("acme").table("t")
    with monkeypatch.context() as patch:
        patch.setattr(remote.RemoteShard, "_whole", lambda *_: Reply(BUSY))
        patch.setattr(remote, "LONGEST_APPLYING", 0.05)
        with pytest.raises(keyrange.UnavailableError, match="has stored the write"):
            table.put(b"k", b"v")

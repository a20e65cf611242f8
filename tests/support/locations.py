"""Looking at backups, and making their locations fail."""

import itertools
import shutil
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from stores import contents

import keyrange

_numbers = itertools.count()


def opened(path, **options):
    return (keyrange.open_sharded if keyrange.is_sharded(path) else keyrange.open)(path, **options)


def restored(backups, scratch, at=None, look=contents):
    """What `look` finds in the store of a point, which must be sound."""
    backups.restore(path := Path(scratch, f"restored-{next(_numbers)}"), at)
    with opened(path, readonly=True) as store:
        assert store.verify().problems == []
        found = look(store)
    shutil.rmtree(path)
    return found


def objects(location, pattern="*"):
    return sorted(path for path in Path(location).rglob(pattern) if path.is_file() and path.parent.name.isdecimal())


def size_of(location):
    return sum(path.stat().st_size for path in objects(location))


@contextmanager
def intercepted(backups, before):
    """Calls `before(method, *arguments)` ahead of each call on the location."""
    location = backups._location

    def wrapped(method):
        def call(*arguments):
            before(method, *arguments)
            return getattr(type(location), method)(location, *arguments)

        return call

    methods = "put", "create", "get", "sizes", "delete"
    vars(location).update({method: wrapped(method) for method in methods})
    try:
        yield
    finally:
        for method in methods:
            del vars(location)[method]


@contextmanager
def bytes_fetched(backups):
    """Gives a list that then has the size of each read from the location."""
    location, sizes = backups._location, []

    def get(*arguments):
        data = type(location).get(location, *arguments)
        sizes.append(len(data))
        return data

    location.get = get
    try:
        yield sizes
    finally:
        del location.get


class Proxy:
    """Passes connections on to a port on loopback, and cuts one whenever `cuts(is_upward, data)` says so."""

    def __init__(self, port):
        self.cuts = lambda is_upward, data: False
        self._listener, self._target = socket.create_server(("127.0.0.1", 0)), port
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._target))
                for ends in (client, server, True), (server, client, False):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, is_upward):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                is_cut = self.cuts(is_upward, data)
                sink.sendall(data[: len(data) // 2] if is_cut else data)
                if is_cut:
                    break
        for end in source, sink:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

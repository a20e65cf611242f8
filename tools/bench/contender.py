"""What the benchmark asks of an engine, and keyrange's answer.

An engine turns each operation into a prepared call, so that neither building keys nor any adapter is timed.
"""

import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import Pair, fresh

Call = tuple[Callable[..., Any], tuple[Any, ...]]


class Contender(ABC):
    name: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start_empty(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.open(sync=False)

    def reopen(self, *, sync: bool) -> None:
        self.close()
        self.open(sync=sync)

    def disk_bytes(self) -> int:
        """Allocated blocks, so that a sparse file is not held against its engine."""
        return sum(entry.stat().st_blocks * 512 for entry in os.scandir(self.folder))

    @contextmanager
    def compacting(self) -> Iterator[None]:
        """Peers compact when they see fit."""
        yield

    def plain_key(self, key: bytes) -> bytes:
        return key

    def expect_writes(self) -> None:  # noqa: B027
        """Reads prepared from now on must see the writes between them."""

    def rest(self) -> None:  # noqa: B027
        """Finishes background work, so that it is not running in another engine's turn."""

    @abstractmethod
    def open(self, *, sync: bool) -> None: ...
    @abstractmethod
    def close(self) -> None: ...
    @abstractmethod
    def compact(self) -> None: ...
    @abstractmethod
    def load(self, tenants: Sequence[Sequence[Pair]], *, in_order: bool) -> Call:
        """Durable when the call returns."""

    @abstractmethod
    def get(self, tenant: int, key: bytes) -> Call: ...
    @abstractmethod
    def get_many(self, tenant: int, keys: list[bytes]) -> Call: ...
    @abstractmethod
    def scan(self, tenant: int, key: bytes, count: int, reverse: bool) -> Call:
        """A list of rows from `key` up, or from below it down."""

    @abstractmethod
    def everything(self) -> Iterable[Iterable[Pair]]: ...
    @abstractmethod
    def put(self, tenant: int, key: bytes, value: bytes) -> Call: ...
    @abstractmethod
    def put_many(self, tenant: int, pairs: list[Pair]) -> Call: ...


def _scan_up(table: keyrange.Table, key: bytes, count: int) -> list[Pair]:
    return list(table.scan(key, limit=count))


def _scan_down(table: keyrange.Table, key: bytes, count: int) -> list[Pair]:
    return list(table.scan(None, key, reverse=True, limit=count))


class Keyrange(Contender):
    """Default settings, but for `sync`."""

    name = "keyrange"

    def open(self, *, sync: bool) -> None:
        self.store = keyrange.open(self.folder, sync=sync)
        self.tables = [self.table(number) for number in range(len(self.store.tenants()))]
        self._getters = [table.get for table in self.tables]
        self._putters = [table.put for table in self.tables]

    def table(self, tenant: int) -> keyrange.Table:
        return self.store.tenant(str(tenant)).table("rows")

    def close(self) -> None:
        self.store.close()

    def compact(self) -> None:
        self.store.compact()

    def rest(self) -> None:
        for thread in threading.enumerate():
            if thread.name.startswith("keyrange "):
                thread.join()

    @contextmanager
    def compacting(self) -> Iterator[None]:
        """A full compaction starts with the round, whether or not one is due."""
        thread = threading.Thread(target=self.store.compact)
        thread.start()
        yield
        thread.join()

    def load(self, tenants: Sequence[Sequence[Pair]], *, in_order: bool) -> Call:
        copies = [[(fresh(key), fresh(value)) for key, value in pairs] for pairs in tenants]
        return lambda: self.store.load((self.table(number), pairs) for number, pairs in enumerate(copies)), ()

    def get(self, tenant: int, key: bytes) -> Call:
        return self._getters[tenant], (fresh(key),)

    def get_many(self, tenant: int, keys: list[bytes]) -> Call:
        return self.tables[tenant].get_many, ([fresh(key) for key in keys],)

    def scan(self, tenant: int, key: bytes, count: int, reverse: bool) -> Call:
        return _scan_down if reverse else _scan_up, (self.tables[tenant], fresh(key), count)

    def everything(self) -> Iterable[Iterable[Pair]]:
        return (table.scan() for table in self.tables)

    def put(self, tenant: int, key: bytes, value: bytes) -> Call:
        return self._putters[tenant], (fresh(key), fresh(value))

    def put_many(self, tenant: int, pairs: list[Pair]) -> Call:
        return self.tables[tenant].put_many, ([(fresh(key), fresh(value)) for key, value in pairs],)

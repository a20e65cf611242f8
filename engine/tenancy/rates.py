"""Leaky buckets that all processes share, in one small file that is never synced: losing it only refills them.

The file is BINS bins of SLOTS slots. A slot is a hash, the seconds of work that it owes, and since when.
"""

import errno
import os
import struct
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from xxhash import xxh3_64_intdigest

from keyrange.errors import StorageError
from keyrange.keyfile.locks import Span, exclusive
from keyrange.tables.engine import Engine

FILE = "rates"
SLOT = struct.Struct("<Qdd")
BINS, SLOTS = 2048, 16
SIZE = BINS * SLOTS * SLOT.size
BURST_SECONDS = 1.0

Result = TypeVar("Result")


class Bins(Protocol):
    def read(self, size: int, offset: int) -> bytes: ...
    def write(self, data: bytes, offset: int) -> None: ...


class PrivateBins:
    """For an opening that may not write the file. Its searches are limited, but count against no other process's."""

    def __init__(self) -> None:
        self._data = bytearray(SIZE)

    def read(self, size: int, offset: int) -> bytes:
        return bytes(self._data[offset : offset + size])

    def write(self, data: bytes, offset: int) -> None:
        self._data[offset : offset + len(data)] = data


class Rates:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._folder = engine, engine.folder
        self._private: PrivateBins | None = None

    def prepare(self) -> None:
        """Takes the room now, so that a full disk cannot stop a search later."""
        self._use(lambda bins: bins.write(bins.read(SIZE, 0).ljust(SIZE, b"\0"), 0))

    def take(self, name: bytes, seconds: float) -> float:
        """Returns 0 if that much is granted, or else the wait. A negative amount gives some back.

        More than a burst is granted only to a bucket that owes nothing, or a large batch could never pass.
        """
        return self._use(partial(_take, xxh3_64_intdigest(name), seconds))

    def _use(self, work: Callable[[Bins], Result]) -> Result:
        """A read-only opening shares the buckets of writers that have the store open, and otherwise has its own."""
        readonly = self._engine.settings.readonly
        if not readonly or self._engine.control.is_live:
            try:
                with exclusive(self._folder, FILE, os.O_RDWR, span=Span.INSTANT) as file:
                    assert file is not None
                    return work(file)
            except StorageError as error:
                if error.errno == errno.ENOENT and not readonly:
                    self._folder.create_if_missing(FILE)
                    return self._use(work)
                if error.errno not in (errno.ENOENT, errno.EROFS, errno.EACCES):
                    raise
        self._private = self._private or PrivateBins()
        return work(self._private)


def _take(key: int, seconds: float, bins: Bins) -> float:
    offset, now = key % BINS * SLOTS * SLOT.size, time.time()
    slots = SLOT.iter_unpack(bins.read(SLOTS * SLOT.size, offset).ljust(SLOTS * SLOT.size, b"\0"))
    # Ours if it is there; otherwise the one that owes least.
    taken, owed, index = min(
        (owner != key, max(0.0, debt - max(0.0, now - since)), index)
        for index, (owner, debt, since) in enumerate(slots)
    )
    owed = 0.0 if taken else owed
    wait = owed + min(seconds, BURST_SECONDS) - BURST_SECONDS if seconds > 0 else 0.0
    refused = wait > 1e-9
    # Also when refusing, so that the debt runs down after the clock has been set back.
    bins.write(SLOT.pack(key, owed if refused else max(0.0, owed + seconds), now), offset + index * SLOT.size)
    return wait if refused else 0

"""Leaky buckets that all processes share, in one small file that is never synced: losing it only refills them.

The file is BINS bins of SLOTS slots. A slot is a hash, the seconds of work that it owes, and since when.
"""

import errno
import os
import struct
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from keyrange.errors import StorageError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries, Wait
from keyrange.instance.engine import Engine
from keyrange.keyfile.descriptor import Descriptor

FILE = "rates"
SLOT = struct.Struct("<Qdd")
BINS, SLOTS = 2048, 16
BIN_SIZE = SLOTS * SLOT.size
SIZE, PIECE = BINS * BIN_SIZE, 128 * BIN_SIZE
BURST_SECONDS = 1.0

Result = TypeVar("Result")
# From what a part of the file holds: what it is to hold, and a result.
BinChange = Callable[[bytes], tuple[bytes, Result]]


class Rates:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._folder = engine, engine.folder
        # By offset, for an opening that may not write the file. Its searches count against no other process's.
        self._private: dict[int, bytes] = {}

    def prepare(self) -> None:
        """Takes the room now, so that a full disk cannot stop a search later."""
        # Others go on changing its bins, so it is not all exchanged at once.
        for offset in range(0, SIZE, PIECE):
            self._change(offset, PIECE, lambda old: (old, None))

    def take(self, name: bytes, seconds: float) -> float:
        """Returns 0 if that much is granted, or else the wait. A negative amount gives some back.

        More than a burst is granted only to a bucket that owes nothing, or a large batch could never pass.
        """
        key = xxh3_64_intdigest(name)
        return self._change(key % BINS * BIN_SIZE, BIN_SIZE, partial(_take, key, seconds))

    def _change(self, offset: int, size: int, change: BinChange[Result]) -> Result:
        if (file := self._open()) is None:
            self._private[offset], result = change(self._private.get(offset, b"").ljust(size, b"\0"))
            return result
        with Closing(file):
            old, wait, retries = file.read(size, offset).ljust(size, b"\0"), None, None
            while True:
                new, result = change(old)
                found = file.exchange(old, new, offset)
                if found == old:
                    return result
                if found is None:
                    wait = wait or Wait(self._folder.patience, file.path)
                    wait.pause()
                else:
                    old, retries = found, retries or Retries(self._folder.patience, "counting against a rate")
                    retries.count()

    def _open(self) -> Descriptor | None:
        """A read-only opening shares the buckets of writers that have the store open, and otherwise has its own."""
        readonly = self._engine.settings.readonly
        if readonly and not self._engine.control.is_live:
            return None
        try:
            if (file := self._folder.find(FILE, os.O_RDWR, private=True)) is None and not readonly:
                self._folder.create_if_missing(FILE)
                file = self._folder.open(FILE, os.O_RDWR, private=True)
        except StorageError as error:
            if error.errno not in (errno.EROFS, errno.EACCES):
                raise
            return None
        return file


def _take(key: int, seconds: float, bin: bytes) -> tuple[bytes, float]:
    now = time.time()
    # Ours if it is there; otherwise the one that owes least.
    taken, owed, index = min(
        (owner != key, max(0.0, debt - max(0.0, now - since)), index)
        for index, (owner, debt, since) in enumerate(SLOT.iter_unpack(bin))
    )
    owed = 0.0 if taken else owed
    wait = owed + min(seconds, BURST_SECONDS) - BURST_SECONDS if seconds > 0 else 0.0
    refused = wait > 1e-9
    # Also when refusing, so that the debt runs down after the clock has been set back.
    slot = SLOT.pack(key, owed if refused else max(0.0, owed + seconds), now)
    return bin[: index * SLOT.size] + slot + bin[(index + 1) * SLOT.size :], wait if refused else 0

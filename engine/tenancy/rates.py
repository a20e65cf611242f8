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
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries, Wait
from keyrange.instance.engine import Engine
from keyrange.keyfile.descriptor import Descriptor

FILE = "rates"
SLOT = struct.Struct("<Qdd")
BINS, SLOTS = 2048, 16
BIN_SIZE = SLOTS * SLOT.size
# The file's size, and how much of it `prepare` writes at a time.
SIZE, PIECE = BINS * BIN_SIZE, 128 * BIN_SIZE
# A bucket refuses what would make it owe more than this many seconds of work.
BURST_SECONDS = 1.0

Result = TypeVar("Result")
# Takes some bytes of the file, and returns what should replace them and a result.
BinChange = Callable[[bytes], tuple[bytes, Result]]


class RateKeeper(Protocol):
    """What keeps buckets. A cluster has its own kinds."""

    def take(self, name: bytes, seconds: float) -> float:
        """Charges `seconds` of work to the bucket `name`. Returns 0 if that is granted, or else the seconds to wait.

        A negative amount gives some back.
        """


def still_owed(debt: float, since: float, now: float) -> float:
    return max(0.0, debt - max(0.0, now - since))


def wait_for_room(owed: float, seconds: float) -> float:
    """0 if a bucket that owes so much grants `seconds` more, and otherwise the seconds until it does.

    More than a burst is granted, or a large batch could never pass, but only to a bucket that owes nothing.
    """
    wait = owed + min(seconds, BURST_SECONDS) - BURST_SECONDS if seconds > 0 else 0.0
    return wait if wait > 1e-9 else 0.0


class Rates:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._folder = engine, engine.folder
        # Bins by offset, for an opening that may not write the file. Its searches count against no other process's.
        self._private: dict[int, bytes] = {}

    def prepare(self) -> None:
        """Writes the whole file, so that its space is allocated and a full disk cannot stop a search later."""
        # In pieces, since an exchange must be redone if another process has changed any bin in it.
        for offset in range(0, SIZE, PIECE):
            self._change(offset, PIECE, lambda old: (old, None))

    def take(self, name: bytes, seconds: float) -> float:
        key = xxh3_64_intdigest(name)
        return self._change(key % BINS * BIN_SIZE, BIN_SIZE, partial(_take, key, seconds))

    def _change(self, offset: int, size: int, change: BinChange[Result]) -> Result:
        """Applies `change` to some bytes of the file by compare-and-swap, again if another process came between."""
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
        """The shared file, or None if this opening must keep its own buckets.

        A read-only opening shares the file only while writers have the store open.
        """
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
    # The slot that has this key, if there is one; otherwise the slot that owes least is taken over.
    taken, owed, index = min(
        (owner != key, still_owed(debt, since, now), index)
        for index, (owner, debt, since) in enumerate(SLOT.iter_unpack(bin))
    )
    owed = 0.0 if taken else owed
    wait = wait_for_room(owed, seconds)
    # The slot is rewritten even on a refusal, so that its debt runs down after the clock has been set back.
    slot = SLOT.pack(key, owed if wait else max(0.0, owed + seconds), now)
    return bin[: index * SLOT.size] + slot + bin[(index + 1) * SLOT.size :], wait

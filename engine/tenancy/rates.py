"""Leaky buckets that all processes share, in one small file that is never synced: losing it only refills them.

The file is BINS bins of SLOTS slots. A slot is a hash, the seconds of work that it owes, and since when.
"""

import errno
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from xxhash import xxh3_64_intdigest

from keyrange.keyfile.fs import storage_errors
from keyrange.keyfile.locks import exclusive

FILE = "rates"
SLOT = struct.Struct("<Qdd")
BINS, SLOTS = 2048, 16
BURST_SECONDS = 1.0


class Rates:
    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, FILE)

    def prepare(self) -> None:
        """Takes the room now, so that a full disk cannot stop a search later."""
        with exclusive(self._path), storage_errors(), open(self._path, "ab") as file:
            file.write(bytes(max(0, BINS * SLOTS * SLOT.size - file.tell())))

    def take(self, name: bytes, seconds: float) -> float:
        """Returns 0 if that much is granted, or else the wait. A negative amount gives some back.

        More than a burst is granted only to a bucket that owes nothing, or a large batch could never pass.
        """
        key = xxh3_64_intdigest(name)
        offset = key % BINS * SLOTS * SLOT.size
        with self._opened() as fd:
            if fd is None:
                return 0
            now = time.time()
            slots = SLOT.iter_unpack(os.pread(fd, SLOTS * SLOT.size, offset).ljust(SLOTS * SLOT.size, b"\0"))
            # Ours if it is there; otherwise the one that owes least.
            taken, owed, index = min(
                (owner != key, max(0.0, debt - max(0.0, now - since)), index)
                for index, (owner, debt, since) in enumerate(slots)
            )
            owed = 0.0 if taken else owed
            wait = owed + min(seconds, BURST_SECONDS) - BURST_SECONDS if seconds > 0 else 0.0
            refused = wait > 1e-9
            # Also when refusing, so that the debt runs down after the clock has been set back.
            os.pwrite(
                fd, SLOT.pack(key, owed if refused else max(0.0, owed + seconds), now), offset + index * SLOT.size
            )
            return wait if refused else 0

    @contextmanager
    def _opened(self) -> Iterator[int | None]:
        """None where nothing can be written, as on a read-only copy."""
        with storage_errors():
            try:
                fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            except OSError as error:
                if error.errno not in (errno.EROFS, errno.EACCES):
                    raise
                fd = None
            if fd is None:
                yield None
                return
            try:
                with exclusive(self._path):
                    yield fd
            finally:
                os.close(fd)

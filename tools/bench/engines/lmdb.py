"""LMDB. Reads share one transaction, which is renewed only after a write. Unsynced, it writes through its map."""

import ctypes
import mmap
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Put, Step
from keyrange.tools.bench.engines.peer import Peer
from keyrange.tools.bench.timing import Loop, drain


class Lmdb(Peer):
    name, module = "LMDB", "lmdb"
    writes_through_map = True

    def open(self, *, sync: bool) -> None:
        import lmdb

        mapped = self.writes_through_map and not sync
        self.db = lmdb.open(str(self.folder), map_size=64 << 30, sync=sync, writemap=mapped, meminit=False)

    def flush(self) -> None:
        """It has no log."""

    def sync(self) -> None:
        self.db.sync(True)

    def expect_writes(self) -> None:
        """A sync write-protects the map, and the faults that follow can double a put's time. This takes them early.

        A writer that is left to run meets each only once in half a minute, when the system writes its pages back.
        """
        if sys.platform == "linux" and self.db.flags()["writemap"]:
            mappings = Path("/proc/self/maps").read_text().splitlines()
            line = next(each for each in mappings if each.endswith(str(self.folder.resolve() / "data.mdb")))
            mapped = (ctypes.c_ubyte * self.disk_bytes()).from_address(int(line.partition("-")[0], 16))
            first_bytes = memoryview(mapped).cast("B")[:: mmap.PAGESIZE]
            first_bytes[:] = bytes(first_bytes)

    def compact(self) -> None:
        """Nothing to do after a load in key order, which fills its pages."""

    def disk_bytes(self) -> int:
        return int((self.db.info()["last_pgno"] + 1) * self.db.stat()["psize"])

    def load(self, pairs: list[Pair], *, in_order: bool) -> None:
        with self.db.begin(write=True) as writer:
            writer.cursor().putmulti(pairs, append=in_order)
        self.sync()

    def gets(self, rows: Sequence[Address]) -> Loop:
        get = self.db.begin().get
        return (get(key) for key in prefixing.keys_of(rows))

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        get = self.db.begin().get
        return (list(map(get, keys)) for keys in prefixing.groups_of(groups))

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        cursor = self.db.begin().cursor()
        return (
            list(islice(cursor.iternext(), count)) if cursor.set_range(key) else [] for key in prefixing.keys_of(starts)
        )

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        cursor = self.db.begin().cursor()
        return (
            list(islice(cursor.iterprev(), count)) if cursor.set_range(key) and cursor.prev() else []
            for key in prefixing.keys_of(starts)
        )

    def puts(self, rows: Sequence[Put]) -> Loop:
        begin, pairs = self.db.begin, prefixing.puts_of(rows)

        def loop() -> Loop:
            for key, value in pairs:
                with begin(write=True) as writer:
                    writer.put(key, value)
                yield None

        return loop()

    def batches(self, batches: Sequence[Batch]) -> Loop:
        begin, prefixed = self.db.begin, prefixing.batches_of(batches)

        def loop() -> Loop:
            for pairs in prefixed:
                with begin(write=True) as writer:
                    writer.cursor().putmulti(pairs)
                yield None

        return loop()

    def mix(self, steps: Sequence[Step]) -> Loop:
        begin, prefixed = self.db.begin, prefixing.steps_of(steps)

        def loop() -> Loop:
            reader = cursor = None
            for key, value, count in prefixed:
                if value is not None:
                    # Dropping the reader ends it. While it is open, no freed page is used again.
                    reader = cursor = None
                    with begin(write=True) as writer:
                        writer.put(key, value)
                    yield None
                elif count:
                    if cursor is None:
                        cursor = begin().cursor()
                    yield list(islice(cursor.iternext(), count)) if cursor.set_range(key) else []
                else:
                    if reader is None:
                        reader = begin()
                    yield reader.get(key)

        return loop()

    def delete(self, rows: Sequence[Address]) -> None:
        with self.db.begin(write=True) as writer:
            drain(map(writer.delete, prefixing.keys_of(rows)))

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        with self.db.begin() as reader:
            yield b"", reader.cursor()

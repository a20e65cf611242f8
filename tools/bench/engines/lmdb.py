"""LMDB. Reads share one transaction, which is renewed only after a write. Unsynced, it writes through its map."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.engines.contender import Batch, Put, Step
from keyrange.tools.bench.engines.peer import (
    Peer,
    prefixed_batches,
    prefixed_groups,
    prefixed_keys,
    prefixed_puts,
    prefixed_steps,
)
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
        return (get(key) for key in prefixed_keys(rows))

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        get = self.db.begin().get
        return (list(map(get, keys)) for keys in prefixed_groups(groups))

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        cursor = self.db.begin().cursor()
        return (
            list(islice(cursor.iternext(), count)) if cursor.set_range(key) else [] for key in prefixed_keys(starts)
        )

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        cursor = self.db.begin().cursor()
        return (
            list(islice(cursor.iterprev(), count)) if cursor.set_range(key) and cursor.prev() else []
            for key in prefixed_keys(starts)
        )

    def puts(self, rows: Sequence[Put]) -> Loop:
        begin, pairs = self.db.begin, prefixed_puts(rows)

        def loop() -> Loop:
            for key, value in pairs:
                with begin(write=True) as writer:
                    writer.put(key, value)
                yield None

        return loop()

    def batches(self, batches: Sequence[Batch]) -> Loop:
        begin, prefixed = self.db.begin, prefixed_batches(batches)

        def loop() -> Loop:
            for pairs in prefixed:
                with begin(write=True) as writer:
                    writer.cursor().putmulti(pairs)
                yield None

        return loop()

    def mix(self, steps: Sequence[Step]) -> Loop:
        begin, prefixed = self.db.begin, prefixed_steps(steps)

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
            drain(map(writer.delete, prefixed_keys(rows)))

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        with self.db.begin() as reader:
            yield b"", reader.cursor()

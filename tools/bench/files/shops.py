"""A file of made-up shops with the usual types of column, in keyrange and in SQLite."""

import csv
import random
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import keyrange
from keyrange.tools.bench.engines.sqlite import open_sqlite
from keyrange.tools.bench.timing import DisagreementError, is_keyrange_busy, once, wait_while

HEADER = "id", "name", "zip", "rating", "visits", "opened", "open", "lat", "lon"
TABLE = (
    "create table shops (id text primary key, name text, zip text, rating real, visits int, opened text, open text, "
    "lat real, lon real) without rowid"
)
INSERT = f"insert or replace into shops values ({', '.join('?' * len(HEADER))})"
ARROW_ROWS = 65536


def write_shops(path: Path, count: int, name_size: int) -> None:
    chance = random.Random(0)
    with path.open("w", newline="") as out:
        writer = csv.writer(out)
        writer.writerow(HEADER)
        for number in range(count):
            texts = f"s{chance.getrandbits(32):x}-{number}", f"Shop, {chance.randbytes(name_size // 2).hex()}"
            figures = f"{chance.randrange(10**5):05}", chance.randrange(10, 50) / 10, chance.randrange(10**5)
            opened = date(2010, 1, 1) + timedelta(chance.randrange(5000)), chance.choice(("true", "false"))
            writer.writerow((*texts, *figures, *opened, *(round(chance.uniform(-80, 80), 6) for _ in "xy")))


def as_parquet(source: Path) -> Path:
    """In row groups as large as pyarrow makes them."""
    texts = pyarrow.csv.ConvertOptions(column_types={"zip": pa.string()})
    pyarrow.parquet.write_table(
        pyarrow.csv.read_csv(source, convert_options=texts), path := source.with_suffix(".parquet")
    )
    return path


class Shops:
    """The same rows for both engines. Each turn that writes starts from nothing, and ends synced and at rest."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self._count = folder, count
        write_shops(source := folder / "shops.csv", count, 12)
        self.csv, self.parquet = source, as_parquet(source)

    def _timed(self, work: Callable[[], int]) -> float:
        counts: list[int] = []
        elapsed = once(lambda: counts.append(work())) + once(lambda: wait_while(is_keyrange_busy))
        if counts != [self._count]:
            raise DisagreementError(f"{counts[0]} of {self._count} rows came through")
        return elapsed / self._count

    def import_file(self, path: Path) -> float:
        shutil.rmtree(self._folder / "store", ignore_errors=True)
        with keyrange.open(self._folder / "store") as store:
            return self._timed(lambda: keyrange.import_file(store.tenant("t"), "shops", path).records)

    def to_arrow(self) -> float:
        with keyrange.open(self._folder / "store") as store:
            return self._timed(lambda: sum(map(len, store.tenant("t").collection("shops").to_arrow())))

    def csv_rows(self) -> Iterator[Any]:
        with self.csv.open(newline="") as text:
            yield from islice(csv.reader(text), 1, None)

    def parquet_rows(self) -> Iterator[Any]:
        for batch in pyarrow.parquet.ParquetFile(self.parquet).iter_batches():
            columns = (each.cast(pa.string()) if each.type == pa.date32() else each for each in batch.columns)
            yield from zip(*(column.to_pylist() for column in columns), strict=True)

    def insert(self, rows: Callable[[], Iterator[Any]]) -> float:
        (path := self._folder / "shops.db").unlink(missing_ok=True)
        with closing(open_sqlite(str(path), sync=True)) as db:
            db.pragma("journal_mode", "off")

            def work() -> int:
                with db:
                    db.execute(TABLE).executemany(INSERT, rows())
                return int(db.total_changes())

            return self._timed(work)

    def select(self) -> float:
        def work() -> int:
            rows, count = db.execute("select * from shops"), 0
            while some := list(islice(rows, ARROW_ROWS)):
                count += len(pa.record_batch(list(map(pa.array, zip(*some, strict=True))), HEADER))
            return count

        with closing(open_sqlite(str(self._folder / "shops.db"), sync=True)) as db:
            return self._timed(work)

"""The suite `files`: importing and Arrow beside SQLite, and the memory that a large file takes.

shops  The rows, and each engine's turns.
"""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keyrange
from keyrange.tools.bench.files.shops import Shops, as_parquet, write_shops
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import peak_anonymous_memory, process_pool
from keyrange.tools.bench.results import Figure
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.timing import once


def _import_alone(store: Path, file: Path) -> tuple[float, float]:
    """Megabytes at the peak, and seconds."""
    with keyrange.open(store) as opened:
        times: list[float] = []
        peak = peak_anonymous_memory(
            lambda: times.append(once(lambda: keyrange.import_file(opened.tenant("t"), "shops", file)))
        )
    shutil.rmtree(store)
    return peak, times[0] / 1e6


def _memory(plan: Plan, folder: Path) -> Iterator[Figure]:
    write_shops(source := folder / "large.csv", count := plan.scaled(2_100_000), 940)
    with process_pool(1) as pool:
        copy = pool.submit(as_parquet, source).result()
    for kind, file in ("CSV", source), ("Parquet", copy):
        with process_pool(1) as pool:
            peak, seconds = pool.submit(_import_alone, folder / "large", file).result()
        name = f"Anonymous memory to import {file.stat().st_size / 1e9:.2f} GB of {kind}"
        yield Figure(name, peak, " MB", f"{count:,} rows in {seconds:.0f} s; the whole process at its peak")


def run(plan: Plan) -> Iterator[Figure]:
    with plan.scratch("files") as folder:
        folder.mkdir()
        say("files: beside SQLite")
        shops, few = Shops(folder, plan.scaled(200_000)), plan.with_few_rounds()
        for kind, file, rows in ("CSV", shops.csv, shops.csv_rows), ("Parquet", shops.parquet, shops.parquet_rows):
            ours, theirs = partial(shops.import_file, file), partial(shops.insert, rows)
            yield duel(few, f"Importing a row of {kind} ÷ inserting it into SQLite", ours, theirs, warm_up=False)
        yield duel(few, "A record to Arrow ÷ a row of SQLite", shops.to_arrow, shops.select)
        if sys.platform == "linux":
            say("files: memory")
            yield from _memory(plan, folder)

import importlib
import os
import platform
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from keyrange.tools.arguments import Json
from keyrange.tools.bench.plan import FULL_ROWS, Plan
from keyrange.tools.bench.results import Result, as_chart, as_markdown
from keyrange.tools.bench.timing import collector_paused
from keyrange.tools.terminal import print_json


class Suite(StrEnum):
    KEYVALUE = "keyvalue"
    REQUESTS = "requests"
    CACHES = "caches"
    UPKEEP = "upkeep"
    ISOLATION = "isolation"
    SCALE = "scale"
    GROWTH = "growth"
    PLACES = "places"
    SEARCH = "search"
    CROWDS = "crowds"
    TENANCY = "tenancy"
    SHARDS = "shards"
    SERVICE = "service"
    CLUSTER = "cluster"
    VOLUMES = "volumes"
    BACKUPS = "backups"
    FILES = "files"


class Part(StrEnum):
    LOADS = "loads"
    READS = "reads"
    CHANGES = "changes"
    LOOKUPS = "lookups"
    TRANSACTIONS = "transactions"
    QUOTAS = "quotas"
    THREADS = "threads"
    SUSTAINED = "sustained"
    DELETES = "deletes"
    VALUES = "values"
    EXPIRY = "expiry"
    ATOMICS = "atomics"
    COMPRESSION = "compression"
    HISTORY = "history"
    REAL = "real"
    JITTERED = "jittered"
    CITY = "city"
    TEXT = "text"
    FILTERS = "filters"
    SHAPES = "shapes"
    VECTORS = "vectors"
    DENSE = "dense"
    KEYSTROKES = "keystrokes"
    RELEVANCE = "relevance"
    IDLE = "idle"
    WRITES = "writes"
    LARGE = "large"
    COLD = "cold"
    STALLS = "stalls"
    POINTS = "points"
    STANDBY = "standby"
    BUCKET = "bucket"
    THROUGHPUT = "throughput"
    NEIGHBOURS = "neighbours"


PARTS = {
    Suite.KEYVALUE: (Part.LOADS, Part.READS, Part.CHANGES),
    Suite.REQUESTS: (
        Part.LOOKUPS,
        Part.TRANSACTIONS,
        Part.QUOTAS,
        Part.THREADS,
        Part.SUSTAINED,
        Part.DELETES,
        Part.VALUES,
    ),
    Suite.CACHES: (Part.EXPIRY, Part.ATOMICS, Part.COMPRESSION, Part.HISTORY),
    Suite.PLACES: (Part.REAL, Part.JITTERED, Part.CITY),
    Suite.SEARCH: (Part.TEXT, Part.FILTERS, Part.SHAPES, Part.VECTORS, Part.DENSE, Part.KEYSTROKES, Part.RELEVANCE),
    Suite.SERVICE: (Part.THROUGHPUT, Part.NEIGHBOURS),
    Suite.VOLUMES: (Part.IDLE, Part.WRITES, Part.LARGE, Part.COLD, Part.STALLS),
    Suite.BACKUPS: (Part.POINTS, Part.STANDBY, Part.BUCKET),
}
ONLY_IF_NAMED = Part.LARGE, Part.BUCKET, Part.NEIGHBOURS


class Shape(StrEnum):
    RANDOM = "random"
    USER = "user"
    PLACES = "places"


def _parts_by_suite(suites: list[Suite], parts: list[Part]) -> dict[Suite, tuple[Part, ...]]:
    """A suite runs the parts of it that are named, or else all but ONLY_IF_NAMED."""
    owners = {part: suite for suite, own in PARTS.items() for part in own}
    for part in parts:
        if suites and owners[part] not in suites:
            raise typer.BadParameter(f"--part {part} belongs to the suite {owners[part]}")
    return {
        suite: tuple(part for part in parts if owners[part] == suite)
        or tuple(part for part in PARTS.get(suite, ()) if part not in ONLY_IF_NAMED)
        for suite in suites or [owners[part] for part in parts] or Suite
    }


def bench(
    suites: Annotated[list[Suite] | None, typer.Argument(metavar="[SUITE]...", help=f"Of: {', '.join(Suite)}.")] = None,
    rows: Annotated[int, typer.Option(min=2000, help="Every other size scales with this.")] = FULL_ROWS,
    rounds: Annotated[int, typer.Option(min=1, help="The least number of rounds. An unclear ratio gets more.")] = 5,
    shape: Annotated[list[Shape] | None, typer.Option(help="Only keys of this shape.")] = None,
    part: Annotated[
        list[Part] | None,
        typer.Option(
            help="Only this part of its suite. `large` (40 GB of disk), `bucket` and `neighbours` run only if named."
        ),
    ] = None,
    folder: Annotated[Path, typer.Option(exists=True, file_okay=False, help="On the disk to measure.")] = Path("."),
    chart: Annotated[Path | None, typer.Option(help="Write the ratios as an SVG file.")] = None,
    questions: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For `search`: documents and queries, as gzipped JSON."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure keyrange beside its peers. At full size it takes over an hour and 25 GB of disk."""
    chosen = _parts_by_suite(suites or [], part or [])
    results: list[Result] = []
    with tempfile.TemporaryDirectory(prefix="keyrange-bench-", dir=folder) as scratch, collector_paused():
        for suite, parts in chosen.items():
            plan = Plan(Path(scratch).resolve(), rows, rounds, tuple(shape or Shape), parts, questions)
            results += importlib.import_module(f"keyrange.tools.bench.{suite}").run(plan)
    if chart is not None:
        chart.write_text(as_chart(results), encoding="utf-8")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    if as_json:
        print_json({"machine": machine, "rows": rows, "results": [result.as_json() for result in results]})
    else:
        print(f"{rows:,} rows; {machine}\n", *as_markdown(results), sep="\n")

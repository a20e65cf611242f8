"""Stores of many volumes: what upkeep writes, who pays for it, and reads that have to go to the disk.

rows, subjects, meters             The data, keyrange and RocksDB behind one interface, and the system's counters.
idle, writes, large, cold, stalls  The parts. Each can run alone.
"""

import importlib
import sys
from collections.abc import Iterator

from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Figure, missing


def run(plan: Plan) -> Iterator[Figure]:
    if sys.platform != "linux":
        yield missing("The suite `volumes`", "it reads the counters in Linux's /proc")
        return
    for part in plan.parts:
        yield from importlib.import_module(f"{__name__}.{part}").run(plan)

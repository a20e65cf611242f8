"""Incremental backups: the bytes that saves send and restores fetch, and how far a standby lags.

places           Where the backups go, and a saver in a process of its own.
points, standby  The parts, on a folder. The part `bucket` runs both on S3.
"""

import sys
from collections.abc import Iterator
from contextlib import closing

from keyrange.tools.bench.backups import points, standby
from keyrange.tools.bench.backups.places import Place
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Figure, missing
from keyrange.tools.localbucket import LocalBucket, has_seaweedfs


def run(plan: Plan) -> Iterator[Figure]:
    if sys.platform != "linux":
        yield missing("The suite `backups`", "it reads the counters in Linux's /proc")
        return
    for name, part in ("points", points), ("standby", standby):
        if name in plan.parts:
            with plan.scratch("backups") as folder:
                yield from part.run(plan, Place("folder", str(folder), {}))
    if "bucket" in plan.parts and not has_seaweedfs():
        yield missing("SeaweedFS", "put its `weed` on the PATH")
    elif "bucket" in plan.parts:
        with plan.scratch("bucket") as folder, closing(LocalBucket(folder)) as bucket:
            bucket.wait_until_ready()
            for part in points, standby:
                yield from part.run(plan, Place("S3", bucket.url("bench"), bucket.options()))

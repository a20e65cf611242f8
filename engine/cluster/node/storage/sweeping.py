"""Deleting the objects that nobody needs: replaced checkpoints, and what killed nodes have left of their uploads."""

import re
import threading
from collections.abc import Mapping

from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.checkpoints import Checkpoints
from keyrange.cluster.node.storage.objects import Objects, StoredObject
from keyrange.cluster.node.storage.streams import time_of_nats
from keyrange.cluster.protocol import MILLION

# Nodes of version 0.1.0 take no leases. They give an upload up if a chunk takes 10 s, and reading it back if that takes
# 10 s and another for each MiB. So their objects are left alone for this long after the last chunk, and by their size.
QUIET_SECONDS, SLOWEST_BYTES_PER_SECOND = 30, 1 << 20


def sweep(link: Link, shards: Mapping[int, Checkpoints]) -> None:
    """Sweeps for these shards, and what belongs to none."""
    objects = Objects(link, threading.Event())
    for stored in objects.listing():
        if stored.name is not None:
            named = re.fullmatch(r"shard-(\d+)-\w+", stored.name)
            if named is None or int(named[1]) not in shards or _is_needed(shards[int(named[1])], stored.name):
                continue
        if stored.nuid in (None, stored.name) or _has_been_quiet(link, objects, stored):
            objects.delete(stored)


def _is_needed(checkpoints: Checkpoints, name: str) -> bool:
    def is_leased() -> bool:
        return any(lease.object == name for lease in checkpoints.leases.live())

    def is_newest() -> bool:
        return bool(checkpoints.newest()["object"] == name)

    # An object passes from its writer's lease to the entry, and from there to its readers' leases. Looking in that
    # order cannot miss it. The first look only saves requests.
    return is_newest() or is_leased() or is_newest() or is_leased()


def _has_been_quiet(link: Link, objects: Objects, stored: StoredObject) -> bool:
    assert stored.nuid is not None
    size = 0 if stored.name is None else (objects.describe(stored.name) or {}).get("size", 0)
    seconds = QUIET_SECONDS + size / SLOWEST_BYTES_PER_SECOND
    return time_of_nats(link) > objects.last_written(stored.nuid) + seconds * MILLION

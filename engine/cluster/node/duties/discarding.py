"""Discarding the pieces of large writes whose clients seem to have died, once NATS needs the room.

Pieces count towards a shard's checkpoint. As a rule they may wait for a day, since a load's source may be slow.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from keyrange.cluster.node.duties.room import RoomWatch
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.state import State
from keyrange.cluster.replicastatus import SERVING
from keyrange.errors import ClosedError
from keyrange.instance.background import logger

SILENT_SECONDS = 5
# A longer time between two looks means that this node has stood still, which says nothing about a client.
LONGEST_STEP = 2


class UnfinishedWrite(NamedTuple):
    pieces: int
    silence: float = 0


class Discarder:
    """One thread calls `look` again and again. Every holder may discard a write, since a repeat does nothing."""

    def __init__(self, room: RoomWatch) -> None:
        self._room, self._looked_at = room, time.monotonic()
        # By shard, and then by the write's id.
        self._writes: dict[int, dict[bytes, UnfinishedWrite]] = {}

    def look(self, replicas: Mapping[int, Replica]) -> None:
        now, known, self._writes = time.monotonic(), self._writes, {}
        step, self._looked_at = min(now - self._looked_at, LONGEST_STEP), now
        if not (self._room.level.is_close or self._room.is_tight):
            return
        for shard, replica in replicas.items():
            if (state := replica.state) is not None and replica.status == SERVING:
                with suppress(ClosedError):
                    self._writes[shard] = _aged(known.get(shard, {}), replica, state, step)
        for shard, writes in self._writes.items():
            if self._room.is_cramped or replicas[shard].desk.is_pausing:
                for write in [write for write, each in writes.items() if each.silence >= SILENT_SECONDS]:
                    logger().warning("shard %d: NATS needs the room of a large write that stands still", shard)
                    replicas[shard].appender.discard(write, writes.pop(write).pieces)


def _aged(
    known: dict[bytes, UnfinishedWrite], replica: Replica, state: State, step: float
) -> dict[bytes, UnfinishedWrite]:
    # A living client sends nothing while it is told to pause, and a replica that is behind may not have seen all.
    is_excused = replica.desk.is_pausing or state.applied < (replica.feed.last or 0)
    writes = {}
    for write, pieces in state.unfinished_writes().items():
        if (before := known.get(write)) is not None and before.pieces == pieces:
            writes[write] = before if is_excused else UnfinishedWrite(pieces, before.silence + step)
        else:
            writes[write] = UnfinishedWrite(pieces)
    return writes

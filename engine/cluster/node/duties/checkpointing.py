"""Keeping checkpoints in NATS, and room for them. Its work has several threads, so that no upload holds the rest up."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from keyrange.cluster.node.duties.discarding import Discarder
from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.duties.room import RoomWatch
from keyrange.cluster.node.duties.taking import CheckpointTaker
from keyrange.cluster.node.founding import create_object_store
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.storage.objects import objects_stream
from keyrange.cluster.node.storage.peers import StoragePeers
from keyrange.cluster.node.storage.streams import info_of
from keyrange.cluster.node.storage.sweeping import sweep
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import SERVING
from keyrange.errors import Error
from keyrange.instance.background import logger

# Seconds between the turns of each thread, and after one that has failed.
WATCHING_SECONDS, TAKING_SECONDS, TENDING_SECONDS, FAILED_SECONDS = 0.03, 0.1, 0.5, 2
# Seconds between two sweeps, as a rule and while NATS is short of room.
SWEEPING_SECONDS, SHORT_SWEEPING_SECONDS = 15, 2


class Checkpointing(Duty):
    def __init__(self, post: Post, checkpoint_bytes: int) -> None:
        self._post, self._checkpoint_bytes = post, checkpoint_bytes
        self._map: NodeMap | None = None
        self._replicas: Mapping[int, Replica] = {}
        self._takers: dict[int, CheckpointTaker] = {}
        self._peers = StoragePeers(post.link, post.name, self._sync)
        self._room = RoomWatch(post.link, self._peers)
        self._stopping, self._swept_at = threading.Event(), -math.inf
        self._taking = self._repeat(self._take, TAKING_SECONDS)
        self._repeat(lambda: self._room.look(self._replicas), WATCHING_SECONDS)
        self._repeat(self._room.look_at_limit, TENDING_SECONDS)
        self._repeat(self._tend, TENDING_SECONDS)
        self._repeat(self._sweep, TENDING_SECONDS)
        discarder = Discarder(self._room)
        self._repeat(lambda: discarder.look(self._replicas), TENDING_SECONDS)

    def _repeat(self, work: Callable[[], None], seconds: float) -> threading.Thread:
        def repeat() -> None:
            pause = 0.0
            while not (self._stopping.wait(pause) or self._post.link.closed):
                try:
                    work()
                    pause = seconds
                except Exception as error:
                    pause = FAILED_SECONDS
                    if not self._stopping.is_set():
                        logger().warning("checkpoints: %s", error)

        thread = threading.Thread(target=repeat, name="keyrange checkpoints", daemon=True)
        thread.start()
        return thread

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        self._map, self._replicas = node_map, replicas

    def _take(self) -> None:
        takers = {}
        for shard, replica in self._replicas.items():
            if (taker := self._takers.get(shard)) is None or taker.replica is not replica:
                taker = CheckpointTaker(self._post, replica, self._room, self._peers, self._checkpoint_bytes)
            takers[shard] = taker
        self._takers = takers
        for taker in sorted(takers.values(), key=lambda each: -each.stream_bytes):
            if self._map is not None and not self._stopping.is_set():
                taker.turn(self._map)

    def _tend(self) -> None:
        """Renews the leases of replicas that are catching up, and passes on their wishes."""
        for shard, replica in self._replicas.items():
            checkpoints, state = replica.checkpoints, replica.state
            if state is not None:
                is_level = replica.status == SERVING or state.applied == replica.feed.last
                checkpoints.note_following(state.applied, is_level=is_level)
            if replica.objection is not None:
                checkpoints.disown()
            if (wish := checkpoints.wish) is not None:
                if not wish.is_met_by(checkpoints.newest()):
                    self._peers.send_wish(shard, wish)
                elif checkpoints.wish is wish:
                    checkpoints.wish = None

    def _sweep(self) -> None:
        """Also has a checkpoint replaced that has gone missing, before a replica needs it."""
        pause = SHORT_SWEEPING_SECONDS if self._room.is_short else SWEEPING_SECONDS
        if not self._replicas or time.monotonic() < self._swept_at + pause:
            return
        link, self._swept_at = self._post.link, time.monotonic()
        if info_of(link, objects_stream(link)) is None:
            create_object_store(link)
        shards = {shard: replica.checkpoints for shard, replica in self._replicas.items()}
        sweep(link, shards)
        for checkpoints in shards.values():
            if (newest := checkpoints.newest())["object"] is not None and not checkpoints.is_whole(newest):
                checkpoints.ask_for(newest["sequence"], newest["object"])

    def _sync(self, shard: int) -> int:
        replica = self._replicas.get(shard)
        if replica is not None and replica.objection is None and (state := replica.state) is not None:
            with suppress(Error):
                applied = state.applied
                state.engine.sync()
                return applied
        return 0

    def close(self) -> None:
        self._stopping.set()
        # The other threads touch nothing in the node's folder, and end with the link at the latest.
        self._taking.join()

"""A cluster as `Backups` sees it, and choosing the replica that a shard is saved from.

Replicas have the same rows in different files. So a save is incremental only if it comes from the same replica as the
last one did. NATS gives each request to any replica, and so it is asked again until that one has it.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from keyrange.abstract import AbstractStore
from keyrange.backups.nodes import Nodes, Send
from keyrange.backups.point import BackupPoint, SavedPart
from keyrange.backups.saving.parts import problems_in
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.restoring import ClusterRestore
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.transfers.saving import SaveRequest, decode_part, encode_part
from keyrange.compaction.compactor import Progress
from keyrange.errors import ClosedError, Error, UnavailableError
from keyrange.instance.background import logger
from keyrange.localstore import LocalStore
from keyrange.meta.names import STORE_PREFIX
from keyrange.records import wire

# The search for a replica ends after this many requests or seconds. One of three is missed less than once in 100,000.
LOOKS, LOOKING_SECONDS = 30, 10
# What a request takes beside its SaveRequest.
REQUEST_BYTES = 256


class ClusterNodes(Nodes):
    def __init__(self, store: AbstractStore, shards: Sequence[RemoteShard], cluster_id: str) -> None:
        self._store, self._shards, self._id = store, shards, cluster_id

    @property
    def shards(self) -> int:
        return len(self._shards)

    def identity(self) -> bytes:
        return self._id.encode()

    def send_shard(
        self, shard: int, point: int, send: Send, earlier: SavedPart | None, unusable: set[str]
    ) -> SavedPart:
        self._shards[shard].catch_up()
        return ShardSave(self._shards[shard], point, send, earlier, unusable).run()

    def require_room(self) -> None:
        ClusterRestore(self._store, self._shards).unfinished()

    def fill_from(self, store: LocalStore, point: BackupPoint, progress: Progress | None) -> None:
        ClusterRestore(self._store, self._shards).run(store, point, progress)


class ReplicaFailure(UnavailableError):
    """A replica has begun to answer and cannot go on. Failures of the location are not among these."""


class ShardSave:
    def __init__(
        self, shard: RemoteShard, point: int, send: Send, earlier: SavedPart | None, unusable: set[str]
    ) -> None:
        self._shard, self._send = shard, send
        self._request = SaveRequest(point, None, [], None, [])
        if earlier is not None:
            self._request = self._request_after(earlier, unusable)

    def _request_after(self, earlier: SavedPart, unusable: set[str]) -> SaveRequest:
        """What does not fit into one message is left out, and so is sent again."""
        files = {name: file for name, file in earlier.files.items() if unusable.isdisjoint(file.object_names())}
        pieces = [name for log in earlier.logs for start, each in log.spans() if (name := each.name(start)) in unusable]
        known, room = SavedPart(b"", None, files, earlier.logs), self._shard.link.client.max_payload - REQUEST_BYTES
        request = SaveRequest(self._request.point, encode_part(known), pieces, earlier.replica or None, [])
        while len(wire.pack(list(request))) > room and (known.logs or known.files):
            largest = sorted(known.files.items(), key=lambda pair: -pair[1].size)[: len(known.files) // 2]
            known = replace(known, logs=()) if known.logs else replace(known, files=dict(largest))
            request = request._replace(earlier=encode_part(known), unusable=[])
        return request

    def run(self) -> SavedPart:
        """A replica that fails or has damage gives way to another. If all have damage, the last one's part counts."""
        for _ in range(COPIES - 1):
            with suppress(ReplicaFailure):
                if not (problems := list(problems_in(part := self._attempt()))):
                    return part
                logger().warning("a replica of shard %d is damaged: %s", self._shard.number, problems[0])
        return self._attempt()

    def _attempt(self) -> SavedPart:
        replica, items = self._find_replica()
        self._request = self._request._replace(wanted=None, shunned=[*self._request.shunned, replica])
        while not isinstance(item := self._next(items), bytes):
            self._send(*item)
        return decode_part(item)

    def _find_replica(self) -> tuple[bytes, Iterator[Any]]:
        """The replica's name, and the rest of its answer."""
        others, deadline = set[bytes](), time.monotonic() + LOOKING_SECONDS
        for _ in range(LOOKS):
            if self._request.wants(replica := self._next(items := self._ask(self._request))):
                return replica, items
            others.add(replica)
            if len(others) >= COPIES or time.monotonic() > deadline:
                break
        return self._next(items := self._ask(self._request._replace(wanted=None, shunned=[]))), items

    def _ask(self, request: SaveRequest) -> Iterator[Any]:
        # The store's own handle on the shard may be keeping to one replica.
        anew = RemoteShard(self._shard.link, self._shard.number)
        anew.saw(self._shard.seen)
        try:
            return anew.iterate("save_shard", STORE_PREFIX, [list(request)])
        except (UnavailableError, ClosedError):
            raise
        except Error as refusal:
            raise self._failure(refusal) from None

    def _next(self, items: Iterator[Any]) -> Any:
        try:
            return next(items)
        except UnavailableError as error:
            raise self._failure(error) from None

    def _failure(self, cause: Error) -> ReplicaFailure:
        return ReplicaFailure(f"shard {self._shard.number} could not be saved: {cause}")

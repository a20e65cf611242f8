"""Taking one shard's checkpoint: when its stream has grown, when a replica asks, and to make room in NATS."""

import errno
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from keyrange.cluster.appending import nats_is_full
from keyrange.cluster.node.duties.duty import Post
from keyrange.cluster.node.duties.room import PAUSING_SECONDS, RoomWatch
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.state import PinnedState, State
from keyrange.cluster.node.storage.archives import ShardArchive, archived
from keyrange.cluster.node.storage.peers import StoragePeers
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import SERVING
from keyrange.errors import StorageError
from keyrange.instance.background import logger

# Each holder of a shard waits this many seconds longer than the one before, and so steps in only if those are down.
TURN_SECONDS = 2
# After a failure the pause doubles, from the first number of seconds to the second.
FIRST_PAUSE, LONGEST_PAUSE = 2, 60
# A checkpoint that did not fit is measured again after the first number of seconds, or after the second number of times
# as long as that took.
MEASURING_PAUSE, MEASURING_SHARE = 1, 4
PINNING_SECONDS = 3
# While a shard is full, any checkpoint is replaced if that frees this share of it, and at least this many bytes.
WORTHWHILE_SHARE, WORTHWHILE_BYTES = 1 / 8, 64 << 10


class Weighing(NamedTuple):
    """The size of a checkpoint as of a sequence. It is not measured again before the monotonic time `until`."""

    size: int
    sequence: int
    until: float


def _weighing(size: int, sequence: int, started: float) -> Weighing:
    now = time.monotonic()
    return Weighing(size, sequence, now + max(MEASURING_PAUSE, MEASURING_SHARE * (now - started)))


class CheckpointTaker:
    def __init__(self, post: Post, replica: Replica, room: RoomWatch, peers: StoragePeers, least_growth: int) -> None:
        self._post, self.replica, self._room, self._peers = post, replica, room, peers
        self._checkpoints, self._least_growth = replica.checkpoints, least_growth
        # The sequence and the bytes of the newest checkpoint that this node knows of.
        self._newest = 0, 0
        # A checkpoint that NATS had no room for; and the compacted store, as last seen while a shard was full.
        self._misfit: Weighing | None = None
        self._compacted: Weighing | None = None
        self._pinning: Future[PinnedState] | None = None
        # By cause, the monotonic time since which a checkpoint has been needed and nobody has been seen to take one.
        self._needed_since: dict[str, float] = {}
        self._first_seen, self._rested_at, self._pause = 0, -math.inf, 0.0

    @property
    def stream_bytes(self) -> int:
        feed = self.replica.feed
        estimate = feed.size * max(0, (feed.last or 0) + 1 - max(1, feed.first))
        return self._room.level.streams.get(self._post.link.names.stream(self.replica.shard), estimate)

    def turn(self, node_map: NodeMap) -> None:
        replica, holders = self.replica, node_map.holders[self.replica.shard]
        pause = min(self._pause, FIRST_PAUSE) if self._room.is_short else self._pause
        if (state := replica.state) is None or replica.status != SERVING or time.monotonic() < self._rested_at + pause:
            return
        # A replica that is leaving comes last, but it may be the only one that its successors can restore from.
        rank = holders.index(self._post.name) if self._post.name in holders else len(holders)
        if replica.feed.first != self._first_seen:
            self._first_seen, self._needed_since = replica.feed.first, {}
        try:
            if self._is_our_turn("room", self._needs_room(len(node_map.holders)), rank):
                self._make_room(state, node_map)
                if self._room.is_cramped and not self._room.is_uncovered(replica):
                    self._replace_if_shrunk(state, holders)
            elif self._is_wished_for(state, rank) or self._has_grown(state, rank):
                # Nodes of version 0.1.0 could not start from this checkpoint. They take their own.
                is_readable = state.clock or self._peers.are_all_new(holders)
                if not (is_readable and self._take(state)):
                    self._rest(FIRST_PAUSE)
            elif self._is_our_turn("shrinking", self._room.is_cramped, rank):
                self._replace_if_shrunk(state, holders)
        except Exception as error:
            self._rest(min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE))
            replica.report(error)

    def _rest(self, seconds: float) -> None:
        self._rested_at, self._pause = time.monotonic(), seconds

    def _is_our_turn(self, cause: str, is_needed: bool, rank: int) -> bool:
        if not is_needed:
            self._needed_since.pop(cause, None)
            return False
        return time.monotonic() - self._needed_since.setdefault(cause, time.monotonic()) + 1e-3 >= rank * TURN_SECONDS

    def _is_wished_for(self, state: State, rank: int) -> bool:
        if (wish := self._peers.take_wish(self.replica.shard)) is None:
            return False
        is_needed = state.applied >= wish.sequence and not wish.is_met_by(self._checkpoints.newest())
        return self._is_our_turn("wish", is_needed, rank)

    def _has_grown(self, state: State, rank: int) -> bool:
        """A larger store waits for more growth, and so does each later holder."""

        def by_what_is_known() -> bool:
            sequence, size = self._newest
            return (state.applied - sequence) * self.replica.feed.size > max(self._least_growth, size // 2) * (1 + rank)

        if not by_what_is_known():
            return False
        newest = self._checkpoints.newest()
        self._newest = newest["sequence"], newest["bytes"]
        return by_what_is_known()

    def _needs_room(self, shards: int) -> bool:
        room = self._room
        if room.is_uncovered(self.replica):
            return True
        worthwhile = 0 if room.is_short else max(self._newest[1] / 4, room.level.reserve / 2 / shards)
        return room.is_tight and self.stream_bytes > worthwhile

    def _make_room(self, state: State, node_map: NodeMap) -> None:
        room, replica, checkpoints = self._room, self.replica, self._checkpoints
        holders, newest = node_map.holders[replica.shard], checkpoints.newest()
        self._newest = newest["sequence"], newest["bytes"]
        if room.is_tight and replica.feed.first <= newest["sequence"]:
            checkpoints.trim(newest["sequence"])
            room.measure()
        elif room.is_tight and replica.feed.first > newest["sequence"] + 1 and checkpoints.is_whole(newest):
            # Nobody can follow the stream from it. It was still being uploaded or read when that was trimmed.
            checkpoints.delete_unless_read(newest["object"])
            room.measure()
        if not self._needs_room(len(node_map.holders)):
            return
        if not (state.clock or room.is_short or room.is_uncovered(replica) or self._peers.are_all_new(holders)):
            self._rest(FIRST_PAUSE)
        elif not self._take(state):
            through = self._peers.safe_on_disks(replica.shard, holders) if self._is_last_resort(node_map) else 0
            self._take_in_place(state, through)

    def _replace_if_shrunk(self, state: State, holders: list[str]) -> None:
        """Deletes add little to a stream, so its length does not show how much room a new checkpoint would free."""
        self._rest(MEASURING_PAUSE)
        room, old = self._room, self._checkpoints.newest()["bytes"]
        if old <= WORTHWHILE_BYTES or (new := self._compacted_size(state)) is None:
            return
        if old - new < max(WORTHWHILE_BYTES, WORTHWHILE_SHARE * old):
            return
        if not (state.clock or self._peers.are_all_new(holders)) or self._take(state):
            return
        # The two do not fit side by side. The old one goes first only if the new one is sure to fit then.
        level = room.measure()
        if level.free + old - new > 1.25 * level.reserve:
            self._take_in_place(state, self._peers.safe_on_disks(self.replica.shard, holders))

    def _compacted_size(self, state: State) -> int | None:
        known, started, applied = self._compacted, time.monotonic(), state.applied
        if (known is None or (known.sequence != applied and started > known.until)) and self._pin(state):
            state.store.compact()
            self._compacted = known = _weighing(state.store.stats().file_bytes, applied, started)
        return None if known is None else known.size

    def _take_in_place(self, state: State, through: int) -> None:
        """Gives up the old checkpoint, and the messages up to `through`, before it takes a new one."""
        if through < max(1, self.replica.feed.first):
            self._rest(MEASURING_PAUSE / 2)
            return
        logger().warning("shard %d: NATS has no room for a checkpoint, so the stream goes first", self.replica.shard)
        self._checkpoints.trim_uncovered(through, spares_readers=not self._room.has_been_short_for(PAUSING_SECONDS))
        self._take(state, is_only_one=True)

    def _is_last_resort(self, node_map: NodeMap) -> bool:
        """The shard with the longest stream goes first, since that may free enough for all."""
        level, streams = self._room.measure(), map(self._post.link.names.stream, range(len(node_map.holders)))
        is_longest = self.stream_bytes >= max(level.streams.get(stream, 0) for stream in streams)
        return self._room.is_short and (is_longest or self._room.has_been_short_for(2 * TURN_SECONDS))

    def _take(self, state: State, *, is_only_one: bool = False) -> bool:
        """False if NATS has no room for it, or the replica is held up in a message."""
        room, started = self._room, time.monotonic()
        if self._checkpoints.leases.is_written_elsewhere():
            self._needed_since = {}
            self._rest(MEASURING_PAUSE)
            return True
        level = room.measure() if room.level.is_close else room.level
        # One that frees neither an older one nor a stream must leave enough for clients to write again.
        frees_nothing = is_only_one or room.is_uncovered(self.replica)
        kept_free = 1.25 * level.reserve if frees_nothing else max(0, min(level.reserve, level.free)) / 2
        if self._is_known_not_to_fit(state, level.free - kept_free, is_measured=level.is_close or is_only_one):
            return False
        # What has been deleted or overwritten would take room in the checkpoint too.
        if (room.is_tight or self._misfit is not None) and self._pin(state):
            state.store.compact()
        else:
            # The log still has every piece of the large writes since the last flush.
            state.store.flush()
        if (pinned := self._pin(state)) is None:
            return False
        archiving = archived(state.engine, pinned, str(self._post.folder))
        del pinned
        with archiving as archive:
            try:
                self._publish(archive, kept_free)
            except StorageError as error:
                if error.errno != errno.ENOSPC:
                    raise
                self._misfit = _weighing(archive.size, archive.sequence, started)
                return False
        self._misfit, self._pause, self._needed_since = None, 0, {}
        return True

    def _is_known_not_to_fit(self, state: State, room: float, *, is_measured: bool) -> bool:
        if (misfit := self._misfit) is None:
            return False
        is_recent = time.monotonic() < misfit.until
        if misfit.size > room:
            return is_recent or misfit.sequence == state.applied
        return is_recent and not is_measured

    def _pin(self, state: State) -> PinnedState | None:
        """None if the message under way takes long. It may itself be waiting for room, to have its verdict stored."""
        if self._pinning is not None and not self._pinning.done():
            return None
        thread = ThreadPoolExecutor(1, "keyrange pin")
        self._pinning = pinning = thread.submit(state.pin)
        thread.shutdown(wait=False)
        # Forgotten as soon as it ends, since a pin keeps the store's old files on disk.
        pinning.add_done_callback(lambda _: setattr(self, "_pinning", None))
        return pinning.result() if wait([pinning], PINNING_SECONDS).done else None

    def _publish(self, archive: ShardArchive, kept_free: float) -> None:
        room, next_look = self._room, 0.0

        def require_room(sent: int) -> None:
            nonlocal next_look
            if sent >= next_look and room.level.free - archive.size < 4 * room.level.reserve:
                next_look = sent + room.level.reserve / 16
                if room.measure().free - (archive.size - sent) < kept_free:
                    raise nats_is_full("a checkpoint does not fit")

        require_room(0)
        # It may have been found to differ from the others meanwhile.
        if self.replica.objection is None and (older := self._checkpoints.publish(archive, require_room)) is not None:
            self._newest = archive.sequence, archive.size
            # What was measured before is out of date, and would have this checkpoint replaced again and again.
            self._compacted = Weighing(archive.size, archive.sequence, 0) if room.is_tight else None
            # As a rule only up to the checkpoint before, so that a replica that is a little behind need not start over.
            self._checkpoints.trim(archive.sequence if room.is_tight else older["sequence"])
            if room.level.is_close:
                room.measure()

"""Watching how much room NATS has, and holding clients back while it has too little."""

import math
import time
from collections.abc import Mapping

from keyrange.cluster.link import Link
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.storage.ballast import RENEWAL_SECONDS, keep_ballast
from keyrange.cluster.node.storage.gauge import Gauge, Level
from keyrange.cluster.node.storage.peers import StoragePeers
from keyrange.cluster.node.storage.streams import LastingRefusalError
from keyrange.errors import UnavailableError
from keyrange.instance.background import logger

# Seconds between two looks: at the level, if it is far from the limit or nothing is written; at the limit, likewise;
# and at the checkpoint of a shard that has none that joins up with its stream.
CALM_SECONDS, LIMIT_SECONDS, COVER_SECONDS = 1, 60, 0.25
# Writes wait for room for the first number of seconds, and are then refused. A refusal by NATS counts for the second.
PAUSING_SECONDS, REFUSAL_SECONDS = 10, 1
# A node that has a full shard says so at the first interval, in seconds. That counts for the second.
TELLING_SECONDS, CRAMPED_SECONDS = 1, 4
LARGEST_BALLAST = 64 << 20
# The level is looked at before writes at this rate could have reached the reserve.
FASTEST_BYTES_PER_SECOND = 1 << 30


class RoomWatch:
    """One thread calls `look`, as often as it can, and another `look_at_limit`. Any may ask."""

    def __init__(self, link: Link, peers: StoragePeers) -> None:
        self._link, self._peers, self.gauge = link, peers, Gauge(link)
        self.level = Level()
        # The monotonic times of the last looks, and the sum of the streams' last sequences at that at the level.
        self._read_at = self._limit_at = self._cover_at = -math.inf
        self._traffic, self._told_at = 0, -math.inf
        # By shard, the sequence of the newest checkpoint that this node knows of.
        self._covered: dict[int, int] = {}
        # Since when NATS has been short of room, and since when each shard has been uncovered.
        self._short_since: float | None = None
        self._uncovered_since: dict[int, float] = {}
        # What NATS refused at the last look at the limit, so that the log gets each reason once.
        self._obstacles: set[str] = set()
        self._limit_pause: float = 0

    @property
    def is_short(self) -> bool:
        # A refusal stands until NATS has been measured again, which may fail once it has stopped for lack of room.
        return self.level.is_short or self._peers.refused_at > self._read_at - REFUSAL_SECONDS

    @property
    def is_cramped(self) -> bool:
        """Whether any node has a full shard. NATS may have much room then, but too little for that one's checkpoint."""
        return time.monotonic() < self._peers.cramped_at + CRAMPED_SECONDS

    @property
    def is_tight(self) -> bool:
        return self.level.is_tight or self.is_short or self.is_cramped

    def has_been_short_for(self, seconds: float) -> bool:
        since = self._short_since
        return since is not None and time.monotonic() - since >= seconds

    def is_uncovered(self, replica: Replica) -> bool:
        """Whether the shard's stream has been trimmed past its newest checkpoint."""
        return replica.shard in self._uncovered_since

    def measure(self) -> Level:
        started = time.monotonic()
        self.level, self._read_at = self.gauge.read(), started
        return self.level

    def look_at_limit(self) -> None:
        if time.monotonic() - self._limit_at < (RENEWAL_SECONDS if self.level.is_close else self._limit_pause):
            return
        obstacles = set()
        # A limit that was found earlier needs its ballast, even if it cannot be found again.
        for step in self.gauge.find_servers_limit, self._keep_ballast:
            try:
                step()
            except LastingRefusalError as refusal:
                obstacles.add(str(refusal))
        for obstacle in obstacles - self._obstacles:
            logger().warning("cannot watch the NATS servers' max_file_store: %s", obstacle)
        if self._obstacles and not obstacles:
            logger().warning("the NATS servers' limit is watched again")
        # A new obstacle may soon be gone, so the next look comes early, and each further one later.
        pause = 2 * self._limit_pause if self._obstacles else RENEWAL_SECONDS
        self._limit_pause = min(pause, LIMIT_SECONDS) if obstacles else LIMIT_SECONDS
        self._obstacles, self._limit_at = obstacles, time.monotonic()

    def _keep_ballast(self) -> None:
        if (level := self.measure()).is_close and self.gauge.servers_limit < math.inf:
            keep_ballast(self._link, int(min(level.reserve / 2, LARGEST_BALLAST)), level.free - level.reserve)

    def look(self, replicas: Mapping[int, Replica]) -> None:
        traffic = sum(replica.feed.last or 0 for replica in replicas.values())
        is_changing = self.is_short or traffic != self._traffic
        soonest = 0 if self.is_short else (self.level.free - self.level.reserve) / FASTEST_BYTES_PER_SECOND
        try:
            if time.monotonic() - self._read_at > (min(soonest, CALM_SECONDS) if is_changing else CALM_SECONDS):
                self._traffic = traffic
                self.measure()
            self._hold_back(replicas)
            self._find_uncovered(replicas)
        except UnavailableError as error:
            logger().debug("%s", error)
        self._hold_back(replicas)

    def _find_uncovered(self, replicas: Mapping[int, Replica]) -> None:
        if (now := time.monotonic()) - self._cover_at < COVER_SECONDS:
            return
        self._cover_at = now
        for shard, replica in replicas.items():
            if (first := replica.feed.first) > self._covered.get(shard, 0) + 1:
                self._covered[shard] = replica.checkpoints.newest_sequence()
            if first > self._covered.get(shard, 0) + 1:
                self._uncovered_since.setdefault(shard, now)
            else:
                self._uncovered_since.pop(shard, None)

    def _hold_back(self, replicas: Mapping[int, Replica]) -> None:
        now = time.monotonic()
        self._short_since = (self._short_since or now) if self.is_short else None
        may_lack_room = self.level.is_close or self._peers.refused_at > -math.inf
        for shard, replica in replicas.items():
            starts = self._short_since, self._uncovered_since.get(shard) if may_lack_room else None
            are_old = [now - start >= PAUSING_SECONDS for start in starts if start is not None]
            if any(are_old) != replica.desk.is_full:
                news = "is full, so only deletes are taken" if any(are_old) else "has room again"
                logger().warning("shard %d: NATS's store %s", shard, news)
            replica.desk.is_full, replica.desk.is_pausing = any(are_old), not all(are_old)
            if replica.desk.is_full and now > self._told_at + TELLING_SECONDS:
                self._told_at = now
                self._peers.say_cramped()

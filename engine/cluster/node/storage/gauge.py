"""Measuring how much room NATS has left, within its servers' max_file_store and the account's limit."""

import json
import math
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from nats.js.errors import APIError

from keyrange.cluster.attempts import PASSING, NotNow
from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.ballast import ballast_info
from keyrange.cluster.node.storage.streams import LastingRefusalError, unless_refused
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.streaminfo import ask_jetstream

# JetStream's codes for a reservation that is too large, and for moving and scaling a stream at once.
TOO_LARGE, MOVED_AND_SCALED = 10047, 10123
# The numbers of copies that NATS allows a stream, other than ours.
OTHER_COPIES = 1, 2, 4, 5
# The servers' limit is found to within this factor, between these numbers of bytes.
PRECISION, LOWEST, HIGHEST = 1.02, 1 << 16, 1 << 56
# A fifth of the limit is kept free, up to this many bytes. It is for deletes, and for what is written before the nodes
# have reacted.
LARGEST_RESERVE = 1 << 30
# With less than this many bytes left, NATS could fill up before the account's usage, which lags, has shown it.
CLOSE_BYTES = 2 << 30
ANSWER_SECONDS = 2


class Level(NamedTuple):
    """In bytes of one copy. Both are infinite if no limit is known. `streams` has each one's bytes, once `is_close`."""

    limit: float = math.inf
    free: float = math.inf
    streams: dict[str, int] = {}  # noqa: RUF012

    @property
    def reserve(self) -> float:
        return min(self.limit / 5, LARGEST_RESERVE)

    @property
    def is_close(self) -> bool:
        return self.free < CLOSE_BYTES + LARGEST_RESERVE

    @property
    def is_tight(self) -> bool:
        """Whether it is time to make room."""
        return self.free < 2.5 * self.reserve

    @property
    def is_short(self) -> bool:
        """Whether clients must be held back."""
        return self.free < self.reserve


class Gauge:
    """It sees what this account stores, but not what others do."""

    def __init__(self, link: Link) -> None:
        self._link, self.servers_limit = link, math.inf
        # Other streams' reservations lower what is found, so the highest so far is the nearest to the real limit.
        self._highest_limit = 0.0
        # By how much the account's usage has last overstated the fullest server's, as it does with more than three.
        self._spread = 0.0

    def find_servers_limit(self) -> None:
        """NATS tells only its system account of max_file_store. But it refuses any stream a larger reservation."""
        link, config = self._link, ballast_info(self._link)["config"]
        problem = f"cannot try a reservation for {config['name']}"
        # The trial changes the number of copies. If the account has a tier for the new one, its limit would be found.
        tiers = link.insist(lambda _: self._ask("INFO"), problem).get("tiers", ())
        copies = next((number for number in OTHER_COPIES if f"R{number}" not in tiers), OTHER_COPIES[0])
        trial = config | {"num_replicas": copies, "placement": {"tags": ["nowhere"]}}

        def may_reserve(size: float) -> bool:
            return unless_refused(link, partial(self._may_reserve, trial | {"max_bytes": int(size)}), problem)

        known = self.servers_limit
        if known < math.inf and may_reserve(known) and not may_reserve(known * PRECISION):
            return
        low, high = float(LOWEST), float(HIGHEST)
        if not may_reserve(low):
            self.servers_limit = self._highest_limit or math.inf
            raise LastingRefusalError(f"{problem} (other streams have reserved all the room)")
        while high > low * PRECISION:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if may_reserve(middle) else (low, middle)
        self.servers_limit = low if high < HIGHEST else math.inf
        self._highest_limit = max(self._highest_limit, self.servers_limit)

    async def _may_reserve(self, trial: Any, seconds: float) -> bool:
        """Nothing is reserved: the update is one that NATS always refuses, but only after it has checked the size."""
        try:
            await ask_jetstream(self._link.client, "UPDATE", trial["name"], seconds, **trial)
        except APIError as error:
            if error.err_code not in (TOO_LARGE, MOVED_AND_SCALED):
                raise
            return error.err_code != TOO_LARGE
        raise LastingRefusalError(f"this NATS has really made a reservation for {trial['name']} that was only a trial")

    def read(self) -> Level:
        return self._link.run(self._read, "cannot measure NATS's store")

    async def _ask(self, subject: str, **request: int) -> Any:
        sent = json.dumps(request).encode() if request else b""
        answer = json.loads((await self._link.client.request(f"$JS.API.{subject}", sent, ANSWER_SECONDS)).data)
        if "error" in answer or answer.get("missing"):
            raise NotNow("some of its streams have no leader")
        return answer

    async def _streams(self) -> list[Any]:
        streams: list[Any] = []
        while True:
            page = await self._ask("STREAM.LIST", offset=len(streams))
            streams += page["streams"] or ()
            if len(streams) >= page["total"] or not page["streams"]:
                return streams

    async def _read(self) -> Level:
        account = await self._ask("INFO")
        # An account's limit counts every copy, and that of a tier only one.
        tier = account.get("tiers", {}).get(f"R{COPIES}")
        allowed = account["limits"]["max_storage"] / COPIES if tier is None else tier["limits"]["max_storage"]
        allowed = allowed if allowed > 0 else math.inf
        limit = min(allowed, self.servers_limit)
        if not (rough := Level(limit, limit - account["storage"] / COPIES)).is_close:
            return rough
        try:
            streams = await self._streams()
        except PASSING:
            # A NATS that has stopped for lack of room lists no streams, but still gives the account's usage.
            return rough._replace(free=rough.free + self._spread)
        by_server: Counter[str] = Counter()
        for stream in (each for each in streams if each["config"]["storage"] == "file"):
            cluster = stream.get("cluster", {})
            for server in cluster.get("leader", ""), *(each["name"] for each in cluster.get("replicas", ())):
                by_server[server] += stream["state"]["bytes"]
        free = min(allowed - by_server.total() / COPIES, self.servers_limit - max(by_server.values(), default=0))
        self._spread = max(0, free - rough.free)
        return Level(limit, free, {each["config"]["name"]: each["state"]["bytes"] for each in streams})

"""What nodes ask of each other about checkpoints and room. None of it is stored, so it works while NATS is full."""

import asyncio
import json
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from nats.aio.msg import Msg

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.checkpoints import Wish

ANSWER_SECONDS = 5


class StoragePeers:
    """`sync` puts this node's copy of a shard on its disk, and returns its sequence, or 0 if it has no sound one.

    `refused_at` is the monotonic time at which a client or a node last said that NATS had no room for a message, and
    `cramped_at` that at which a node last said that one of its shards takes only deletes.
    """

    def __init__(self, link: Link, node: str, sync: Callable[[int], int]) -> None:
        self._link, self._sync = link, sync
        self.refused_at = self.cramped_at = -math.inf
        self._wishes: dict[int, Wish] = {}

        async def subscribe() -> None:
            await link.client.subscribe(link.names.subject("full", "*"), cb=self._on_refusal)
            await link.client.subscribe(link.names.subject("cramped", "all"), cb=self._on_cramped)
            await link.client.subscribe(link.names.subject("wish", "*"), cb=self._on_wish)
            await link.client.subscribe(link.names.subject("sync", node), cb=self._on_sync)

        link.run(subscribe, "cannot subscribe")

    async def _on_refusal(self, _: Msg) -> None:
        self.refused_at = time.monotonic()

    async def _on_cramped(self, _: Msg) -> None:
        self.cramped_at = time.monotonic()

    def say_cramped(self) -> None:
        self._link.spawn(lambda: self._link.client.publish(self._link.names.subject("cramped", "all")))

    async def _on_wish(self, message: Msg) -> None:
        shard = int(message.subject.rpartition(".")[2])
        self._wishes[shard] = Wish(*json.loads(message.data)[: len(Wish._fields)]).joined_with(self._wishes.get(shard))

    async def _on_sync(self, request: Msg) -> None:
        await request.respond(b"%d" % (await asyncio.to_thread(self._sync, int(request.data)) if request.data else 0))

    def send_wish(self, shard: int, wish: Wish) -> None:
        subject = self._link.names.subject("wish", shard)
        self._link.spawn(lambda: self._link.client.publish(subject, json.dumps(wish).encode()))

    def take_wish(self, shard: int) -> Wish | None:
        """A wish is sent again and again until it is met, so one that cannot be met now may be dropped."""
        return self._wishes.pop(shard, None)

    def _ask(self, nodes: Iterable[str], request: bytes) -> list[int]:
        async def ask(node: str) -> None:
            with suppress(*PASSING):
                reply = await self._link.client.request(self._link.names.subject("sync", node), request, ANSWER_SECONDS)
                answers.append(int(reply.data))

        async def ask_all() -> None:
            await asyncio.gather(*map(ask, nodes))

        answers: list[int] = []
        self._link.run(ask_all, "cannot reach the nodes")
        return answers

    def are_all_new(self, nodes: list[str]) -> bool:
        """Whether they are known to be later than version 0.1.0, which does not answer."""
        return len(self._ask(nodes, b"")) == len(nodes)

    def safe_on_disks(self, shard: int, holders: list[str]) -> int:
        """Has the holders sync, and returns the last message that two of them have on disk, or the only one has."""
        synced, needed = sorted(self._ask(holders, b"%d" % shard), reverse=True), min(2, len(holders))
        return synced[needed - 1] if len(synced) >= needed > 0 else 0

"""Finding out whether nodes run, without the map that would name them."""

import asyncio

from nats.aio.msg import Msg

from keyrange.cluster.attempts import succeeds
from keyrange.cluster.link import Link
from keyrange.cluster.protocol import FIRST_FORMAT
from keyrange.cluster.status import ANSWER_SECONDS
from keyrange.meta.names import STORE_PREFIX
from keyrange.records import wire


def answer_roll_calls(link: Link, name: str) -> None:
    async def answer(request: Msg) -> None:
        await request.respond(name.encode())

    link.run(lambda: link.client.subscribe(link.names.subject("nodes", "all"), cb=answer), "cannot subscribe")


def is_any_node_running(link: Link) -> bool:
    """It misses nodes of version 0.1.0, which only `served_shards` finds."""
    subject = link.names.subject("nodes", "all")

    async def ask() -> bool:
        return await succeeds(ANSWER_SECONDS, link.client.request(subject, b"", ANSWER_SECONDS))

    return link.run(ask, "cannot reach the nodes")


def served_shards(link: Link, shards: list[int]) -> list[int]:
    """Those for which a replica of any release answers."""
    request = wire.pack([FIRST_FORMAT, 0, "quota", STORE_PREFIX])

    async def ask_all() -> list[bool]:
        asked = (link.client.request(link.names.subject("ask", shard), request, ANSWER_SECONDS) for shard in shards)
        return await asyncio.gather(*(succeeds(ANSWER_SECONDS, each) for each in asked))

    answers = link.run(ask_all, "cannot reach the nodes")
    return [shard for shard, is_served in zip(shards, answers, strict=True) if is_served]

"""Asking a stream's leader for its state, and telling a leader from one that has been cut off and replaced."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from nats.aio.client import Client
from nats.js.errors import APIError

from keyrange.cluster.attempts import NotNow

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# A leader that is cut off goes on answering for some 10 s. Its followers answer it every second, and wait at least 4 s
# before they elect another. So there is no other while it has heard from one within this many nanoseconds.
LEASE = 3_000_000_000


def microseconds(moment: str) -> int:
    """NATS gives nanoseconds. Every time of its comes through here, and so all are rounded alike."""
    return (datetime.fromisoformat(moment) - EPOCH) // MICROSECOND


async def ask_jetstream(client: Client, action: str, stream: str, seconds: float, **request: int) -> Any:
    """Not through nats-py's own calls, since not all of its releases pass the times in the answers on."""
    reply = await client.request(f"$JS.API.STREAM.{action}.{stream}", json.dumps(request).encode(), seconds)
    if "error" in (answer := json.loads(reply.data)):
        APIError.from_error(answer["error"])
    return answer


async def leaders_info(client: Client, stream: str, seconds: float) -> Any:
    """The stream's info, from a leader that has every acknowledged message."""
    info = await ask_jetstream(client, "INFO", stream, seconds)
    cluster = info.get("cluster", {})
    # 0 stands for a follower that has never been heard from.
    heard = [0 < follower.get("active", 0) < LEASE for follower in cluster.get("replicas", ())]
    servers = info["config"]["num_replicas"]
    if servers > 1 and not (cluster.get("leader") and 2 * (1 + sum(heard)) > servers):
        raise NotNow("its leader is cut off from the other servers")
    return info

"""Asking JetStream about a stream, and purging one."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from keyrange.cluster.attempts import NotNow
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Result, Work
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.registry import DOUBTING_SECONDS, NO_SUCH_STREAM
from keyrange.cluster.streaminfo import ask_jetstream, leaders_info, microseconds
from keyrange.errors import Error, UnavailableError

DOUBTS = 4
# JetStream's codes do not tell a refusal that passes from one that lasts: "no suitable peers" may mean servers that are
# still finding each other, or a limit in their settings. So one is believed once it has been given for this long.
REFUSING_SECONDS = 3


class LastingRefusalError(Error):
    """NATS works, but keeps refusing a request."""


def unless_refused(link: Link, request: Callable[[float], Work[Result]], problem: str) -> Result:
    """As `Link.insist`, but a refusal that NATS keeps to ends it early, with LastingRefusalError."""
    refused_at: list[float] = []

    async def attempt(left: float) -> Result:
        try:
            return await request(left)
        except ServiceUnavailableError:
            raise
        except APIError as error:
            refused_at.append(time.monotonic())
            if refused_at[-1] - refused_at[0] >= REFUSING_SECONDS:
                raise LastingRefusalError(f"{problem} ({error.description})") from None
            raise

    return link.insist(attempt, problem)


async def unless_missing(request: Callable[[], Work[Any]]) -> Any:
    """None if there is no such stream or message, which another attempt would not change."""
    for _ in range(DOUBTS):
        try:
            return await request()
        except NotFoundError as error:
            if error.err_code != NO_SUCH_STREAM:
                break
        await asyncio.sleep(DOUBTING_SECONDS / DOUBTS)
    return None


def _insist(link: Link, stream: str, request: Callable[[float], Work[Any]], seconds: float | None = None) -> Any:
    return link.insist(lambda left: unless_missing(lambda: request(left)), f"{stream} does not answer", seconds)


def ask(link: Link, action: str, stream: str, **request: Any) -> Any:
    """JetStream's answer, or None if there is no such stream or message."""
    return _insist(link, stream, lambda left: ask_jetstream(link.client, action, stream, left, **request))


def info_of(link: Link, stream: str, seconds: float | None = None) -> Any:
    """The info from the stream's leader, or None if there is no such stream."""
    return _insist(link, stream, lambda left: leaders_info(link.client, stream, left), seconds)


def stream_names(link: Link, seconds: float) -> set[str]:
    """All those of the account. JetStream's own leader answers this, and it alone knows for sure."""

    async def attempt(left: float) -> set[str]:
        names: list[str] = []
        while True:
            request = json.dumps({"offset": len(names)}).encode()
            page = json.loads((await link.client.request("$JS.API.STREAM.NAMES", request, left)).data)
            if "error" in page:
                raise NotNow(page["error"].get("description"))
            names += page["streams"] or ()
            if len(names) >= page["total"] or not page["streams"]:
                return set(names)

    return link.insist(attempt, f"JetStream does not answer; it needs {COPIES} NATS servers", seconds)


def time_of_nats(link: Link) -> int:
    """In microseconds, by the clock of the bucket's leader. An answer also shows that it has not been deposed."""
    if (info := info_of(link, link.names.bucket_stream)) is None:
        raise UnavailableError(f"NATS has lost the bucket of cluster {link.names.cluster!r}")
    return microseconds(info["ts"])


def trim_stream(link: Link, shard: int, through: int) -> None:
    """Removes the shard's messages up to this sequence."""
    # To NATS, a sequence of 0 or 1 would mean all of them.
    if through > 0:
        ask(link, "PURGE", link.names.stream(shard), seq=through + 1)

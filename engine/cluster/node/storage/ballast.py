"""Room that frees itself once NATS has stopped for lack of it.

A server that is past its max_file_store takes no part in any Raft group. Once two are, no stream has a leader, and so
nothing can be purged either. But each server still removes messages that are older than their stream's max_age. So the
ballast is a stream of filler whose max_age the nodes keep putting off, which they can do only while NATS works.
"""

from functools import partial
from typing import Any

from nats.js.errors import APIError

from keyrange.cluster.link import Link
from keyrange.cluster.node.storage.streams import info_of, stream_names, unless_refused
from keyrange.cluster.protocol import COPIES
from keyrange.cluster.streaminfo import ask_jetstream, microseconds
from keyrange.errors import UnavailableError

# It outlasts a client's default timeout, so that the write that has filled NATS does not take the freed room at once.
LASTS_SECONDS, RENEWAL_SECONDS = 30, 5
BILLION = 1_000_000_000
FILLER_BYTES = 128 << 10
# JetStream's code for a stream that exists with other settings, as this one does once another node has renewed it.
NAME_IN_USE = 10058


def ballast_stream(link: Link) -> str:
    return f"{link.names.cluster}-ballast"


def _subject(link: Link) -> str:
    return link.names.subject("ballast", 0)


def ballast_info(link: Link) -> Any:
    """Creates the stream if need be. Raises LastingRefusalError if, say, the account may have no more streams."""
    stream = ballast_stream(link)
    config: dict[str, Any] = {"name": stream, "subjects": [_subject(link)], "num_replicas": COPIES}
    config |= {"max_age": LASTS_SECONDS * BILLION, "duplicate_window": BILLION}

    async def create(left: float) -> None:
        try:
            await ask_jetstream(link.client, "CREATE", stream, left, **config)
        except APIError as error:
            if error.err_code != NAME_IN_USE:
                raise

    if stream not in stream_names(link, link.timeout):
        unless_refused(link, create, f"cannot create {stream}")
    if (info := info_of(link, stream)) is None:
        raise UnavailableError(f"NATS has lost {stream}")
    return info


def keep_ballast(link: Link, size: int, spare: float) -> None:
    """Puts the ballast's expiry off, and fills it up to `size` if NATS has that much to `spare`."""
    info = ballast_info(link)
    config, state, filler = info["config"], info["state"], bytes(min(FILLER_BYTES, link.piece_size))
    age = 1000 * (microseconds(info["ts"]) - microseconds(state["first_ts"])) if state["messages"] else 0
    # By max_msgs, nodes that fill it at the same time do not make it larger.
    wanted = {"max_age": max(0, age) + LASTS_SECONDS * BILLION, "max_msgs": max(1, size // len(filler))}
    if (
        abs(config["max_age"] - wanted["max_age"]) > RENEWAL_SECONDS * BILLION / 2
        or config["max_msgs"] != wanted["max_msgs"]
    ):
        changed: Any = config | wanted

        renew = partial(ask_jetstream, link.client, "UPDATE", config["name"], **changed)
        unless_refused(link, renew, f"cannot renew {config['name']}")
    # What it holds is counted in bytes, since fillers are smaller while NATS has a lower max_payload.
    if 0 < (missing := wanted["max_msgs"] - state["bytes"] // len(filler)) <= spare / len(filler):
        for _ in range(missing):
            link.run(lambda: link.jetstream.publish(_subject(link), filler), "cannot fill the ballast")

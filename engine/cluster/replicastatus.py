"""ReplicaStatus, apart from the code that needs NATS, so that the name exists without the extra."""

from typing import NamedTuple

# What a replica says of itself, unless it is failing; and what is said of one that does not answer.
STARTING, CATCHING_UP, SERVING = "starting", "catching up", "serving"
DOWN, MISSING = "down", "not started"


class ReplicaStatus(NamedTuple):
    """`lag` is in messages, and None if unknown. A replica that is `leaving` serves until its successors do."""

    shard: int
    node: str
    status: str
    applied: int | None
    lag: int | None
    leaving: bool

"""ReplicaStatus, apart from the code that needs NATS, so that the name exists without the extra."""

from typing import NamedTuple

# What a replica says of itself, unless it is failing; and what is said of one that does not answer.
STARTING, CATCHING_UP, SERVING = "starting", "catching up", "serving"
DOWN, MISSING = "down", "not started"


class _ReplicaFields(NamedTuple):
    shard: int
    node: str
    status: str
    applied: int | None
    lag: int | None
    leaving: bool


class ReplicaStatus(_ReplicaFields):
    """`lag` is in messages, and None if unknown. A replica that is `leaving` serves until its successors do.

    `differences` names the tenants in which no other copy agrees with this one, and `is_nats_full` says that NATS has
    no room for the shard. They are not among the tuple's six fields.
    """

    differences: tuple[str, ...] = ()
    is_nats_full: bool = False

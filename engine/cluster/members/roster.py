"""What the bucket says of each node besides the map.

Nodes and clients of version 0.1.0 rewrite the map without the fields that they do not know, so this is an entry of its
own. Their drain changes only the map. A node that is off the map therefore counts as drained, unless it is noted here
as ABSENT, and so that note is always written before the map is changed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from keyrange.cluster.registry import Document, Registry

KEY = "members"
# A MEMBER has signed in itself, which no node of version 0.1.0 does. An UNSIGNED one was seen on the map by another.
MEMBER, UNSIGNED, ABSENT, DRAINED = "member", "unsigned", "absent", "drained"


class RosterEntry(NamedTuple):
    """A node's standing as of a `revision` of the map. For one that has left, `shards` are those that had to move."""

    standing: str
    revision: int
    shards: Sequence[int] = ()
    is_forced: bool = False


Roster = dict[str, RosterEntry]


def _decode(entry: Document | None) -> Roster:
    return {node: RosterEntry(*fields[: len(RosterEntry._fields)]) for node, fields in (entry or {}).items()}


def read_roster(registry: Registry) -> Roster:
    return _decode(registry.get(KEY)[0])


def amend_roster(registry: Registry, amendments: Callable[[Roster], Roster]) -> Roster:
    """Stores the entries that `amendments` gives for the present roster, and returns the whole."""

    def amended(entry: Document | None) -> Document:
        changed = amendments(_decode(entry)).items()
        return (entry or {}) | {node: list(each._replace(shards=list(each.shards))) for node, each in changed}

    return _decode(registry.change(KEY, amended)[0])

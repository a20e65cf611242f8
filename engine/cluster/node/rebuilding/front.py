"""`rebuild_cluster`, apart from the code that needs NATS, so that the name exists without the extra."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

from keyrange.cluster.node.rebuilding.report import RebuildTerms, RebuiltShard
from keyrange.errors import InvalidInputError
from keyrange.extras import require
from keyrange.limits import MAX_SHARDS

# Seconds for each request to NATS. A rebuild ends at one that fails, so it is more patient than a node.
TIMEOUT = 30


def rebuild_cluster(
    folders: str | PathLike[str] | Iterable[str | PathLike[str]],
    servers: str | Sequence[str],
    *,
    nodes: int | None = None,
    shards: int | None = None,
    force: bool = False,
    give_up: Iterable[int] = (),
    wait: float = 600,
    cluster: str = "keyrange",
    **nats_options: Any,
) -> list[RebuiltShard]:
    """Makes what NATS has lost of a cluster again from its stopped nodes' folders, as `engine rebuild` does.

    Folders on other machines are offered by the same call there. It waits up to `wait` seconds until every node's
    folder, or `nodes` folders, have been offered, and takes the most advanced sound copy of each shard. It refuses if
    another copy may have more. With `force` it goes on all the same, and waits only for `nodes`; that loses any write
    that only the other copies have. The shards in `give_up` start empty if they have no sound copy.
    `shards` is needed only if the folders do not tell their number.
    """
    listed = [folders] if isinstance(folders, str | PathLike) else folders
    if not (paths := sorted({Path(each).resolve() for each in listed})):
        raise InvalidInputError("a rebuild needs at least one node's folder")
    for path in paths:
        if not path.is_dir():
            raise InvalidInputError(f"{path} is no folder")
    if shards is not None and not 1 <= shards <= MAX_SHARDS:
        raise InvalidInputError(f"shards must be from 1 to {MAX_SHARDS}, not {shards}")
    if not wait >= 0 or (nodes is not None and nodes < 1):
        raise InvalidInputError("wait must be 0 or more seconds, and nodes at least 1")
    for module in "nats", "shapely":
        require(module, "cluster")
    from keyrange.cluster.link import Link
    from keyrange.cluster.node.papers import occupy
    from keyrange.cluster.node.rebuilding.meeting import RebuildMeeting

    with ExitStack() as held:
        own = [held.enter_context(occupy(path)) for path in paths]
        link = held.enter_context(closing(Link(servers, cluster, TIMEOUT, nats_options)))
        return RebuildMeeting(link, own, RebuildTerms(shards, nodes, force, frozenset(give_up))).run(wait)

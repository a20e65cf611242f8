"""What a stopped node's folder has to offer to a rebuild."""

import errno
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from keyrange.cluster.members.findings import CopyFindings
from keyrange.cluster.node.losses import loss_noted_at
from keyrange.cluster.node.notes import PROGRESS, StreamProgress
from keyrange.cluster.node.papers import Papers
from keyrange.errors import Error
from keyrange.instance.engine import Engine, open_engine
from keyrange.instance.settings import Settings
from keyrange.maintenance.stats import stats
from keyrange.maintenance.verify import verify
from keyrange.meta.names import APPLIED, LOST_ROWS, STORE_PREFIX
from keyrange.tables.live import LiveScope


class OfferedCopy(NamedTuple):
    """It `is_in_doubt` if it may have some of the message after `applied`. One with a `problem` is not sound.

    `timestamp` is that of the message `begun`, or 0; and `clock` the shard's time then. Damage may leave all of this
    unknown. A copy `is_astray` if its stream has another message under that sequence, or had at `lost_at`.
    It `has_gaps` if a repair has left rows out of it.
    """

    shard: int
    applied: int = 0
    is_in_doubt: bool = False
    has_tenants: bool = True
    problem: str | None = None
    timestamp: int = 0
    clock: int = 0
    is_known: bool = True
    is_astray: bool = False
    lost_at: int = 0
    has_gaps: bool = False

    @property
    def begun(self) -> int:
        return self.applied + self.is_in_doubt


class FolderOffer(NamedTuple):
    """`folder` is HOST:PATH. All but that and `copies` are from its papers."""

    folder: str
    cluster_id: str | None
    shard_count: int | None
    node: str | None
    copies: list[OfferedCopy]
    nodes: Sequence[str] = ()

    @classmethod
    def decode(cls, fields: list[Any]) -> "FolderOffer":
        offer = cls(*fields)
        return offer._replace(copies=[OfferedCopy(*each) for each in offer.copies])


def label_of(papers: Papers) -> str:
    return f"{socket.gethostname()}:{papers.path}"


def open_copy(folder: Path) -> Engine:
    return open_engine(str(folder), Settings(readonly=True), create=False)


def progress_of(engine: Engine) -> StreamProgress:
    notes = LiveScope(engine, STORE_PREFIX).snapshot().find(STORE_PREFIX + APPLIED)
    return StreamProgress() if notes is None else StreamProgress(*notes.get(PROGRESS, ()))


def offer_of(papers: Papers) -> FolderOffer:
    """Verifies every copy, and so reads the whole folder."""
    folders = {shard: papers.folder_of(shard) for shard in papers.shards()}
    copies = [_examine(shard, folder)._replace(lost_at=loss_noted_at(folder)) for shard, folder in folders.items()]
    if papers.damage is not None:
        copies = [copy._replace(problem=copy.problem or papers.damage) for copy in copies]
    return FolderOffer(label_of(papers), papers.cluster_id, papers.shard_count, papers.node, copies, papers.nodes)


def _examine(shard: int, folder: Path) -> OfferedCopy:
    try:
        with closing(open_copy(folder)) as engine:
            if problems := verify(engine).problems:
                damaged = OfferedCopy(shard, problem=f"is damaged: {problems[0].message}"[:200], is_known=False)
                # Damage to a log or to the list of files may hide a later note. Elsewhere, reading the note would fail.
                with suppress(Error):
                    if {each.file for each in problems} <= stats(engine).files.keys():
                        return _with_progress(damaged, progress_of(engine))
                return damaged
            progress, has_tenants = progress_of(engine), bool(engine.tenant_prefixes())
    except (Error, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOTSUP, errno.EACCES):
            # It may well be the best copy, which a later release or another user could read.
            raise
        return OfferedCopy(shard, problem=f"cannot be opened: {error}"[:200], is_known=False)
    if has_tenants and not progress.sequence:
        return OfferedCopy(shard, problem="has lost its note of the last message", is_known=False)
    problem = "differs from the other two by its digests" if CopyFindings.read(folder).is_outvoted else None
    has_gaps = (folder / LOST_ROWS).exists()
    return _with_progress(OfferedCopy(shard, has_tenants=has_tenants, problem=problem, has_gaps=has_gaps), progress)


def _with_progress(copy: OfferedCopy, progress: StreamProgress) -> OfferedCopy:
    return copy._replace(
        applied=progress.sequence if progress.finished else progress.sequence - 1,
        is_in_doubt=not progress.finished,
        timestamp=progress.timestamp,
        clock=progress.clock,
        is_known=progress.sequence > 0 or copy.is_known,
    )

"""Putting one shard back into NATS: a checkpoint, and a stream that goes on from it.

A new stream does not start where the copy ends. The lost one may have gone further, and clients and other folders may
know of those sequences: the clients would wait for them, and the folders would take other writes for the ones they
have. So the checkpoint is given a sequence above any that there has been, and every replica starts from it.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryDirectory

from keyrange.cluster.link import Link
from keyrange.cluster.node.founding import create_stream
from keyrange.cluster.node.notes import StreamProgress
from keyrange.cluster.node.papers import Papers
from keyrange.cluster.node.rebuilding.comparing import LEAST_GAP
from keyrange.cluster.node.rebuilding.offers import label_of, open_copy, progress_of
from keyrange.cluster.node.rebuilding.remains import delete_stream
from keyrange.cluster.node.rebuilding.report import RebuiltShard
from keyrange.cluster.node.state import PinnedState, State
from keyrange.cluster.node.storage.archives import ShardArchive, archived
from keyrange.cluster.node.storage.checkpoints import Checkpoints
from keyrange.cluster.node.storage.leases import EXCLUSIVE_SECONDS
from keyrange.cluster.node.storage.streams import time_of_nats
from keyrange.cluster.registry import Registry
from keyrange.errors import UnavailableError
from keyrange.keyfile.fs import TEMPORARY
from keyrange.maintenance.backup import backup


def remake(link: Link, papers: Papers, order: RebuiltShard) -> None:
    """`papers` are of the folder that has the copy. For a shard that is given up, it serves only as scratch."""
    checkpoints = Checkpoints(link, Registry(link), order.shard, str(papers.path), papers.node or label_of(papers))
    # No stream takes a message every microsecond, so the time is above all the sequences of earlier rebuilds too.
    known = max(order.applied, checkpoints.newest_sequence())
    sequence = order.applied if order.is_stream_kept else max(time_of_nats(link), known + LEAST_GAP)
    with _archive(papers, order, sequence) as archive:
        # A node that was killed during an upload has its lease for a while.
        deadline = time.monotonic() + 2 * EXCLUSIVE_SECONDS
        while checkpoints.publish(archive) is None:
            if time.monotonic() > deadline:
                raise UnavailableError(f"something else is taking checkpoints of shard {order.shard}")
            time.sleep(1)
    if order.is_stream_kept:
        # The verdicts on these messages have gone with the bucket, so no replica may apply them again.
        checkpoints.trim(sequence)
    else:
        delete_stream(link, order.shard)
        create_stream(link, order.shard, sequence + 1)


@contextmanager
def _archive(papers: Papers, order: RebuiltShard, sequence: int) -> Iterator[ShardArchive]:
    with ExitStack() as held:
        scratch = str(papers.path)
        engine = None if order.folder is None else held.enter_context(closing(open_copy(papers.folder_of(order.shard))))
        if engine is None or not order.is_stream_kept:
            copy = os.path.join(held.enter_context(TemporaryDirectory(TEMPORARY, dir=scratch)), "copy")
            if engine is not None:
                backup(engine, copy)
            state = State(copy, salt="")
            held.callback(state.store.close)
            state.notes.note(StreamProgress(sequence, True, state.clock, 0))
            engine = state.engine
        pinned = PinnedState(sequence, progress_of(engine).clock, engine.follower.pinned(b""))
        yield held.enter_context(archived(engine, pinned, scratch))

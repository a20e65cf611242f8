"""What each thread and process is flushing or merging.

A claim only spares others from doing the same work. Publishing checks that the inputs are still there, so it is safe
to ignore one, and those of a process that has stopped are ignored. Work gives way only to claims that are older than
its own. If it gave way to any, those who claim at the same time would all give up, and could do so again and again.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

import msgpack

from keyrange.compaction.step import Step
from keyrange.errors import StorageError
from keyrange.host.guards import Claim, Closing, holding, is_claimed
from keyrange.host.patience import Wait
from keyrange.keyfile.fs import Folder
from keyrange.meta.drafts import CLAIM, Drafts, new_drafts, token_of
from keyrange.meta.manifest import END, START, Position

# Work that has written nothing for this many seconds is not waited for, and leaves its lane to others.
STALLED_SECONDS = 2.0
# After this many, others take over its inputs too.
ABANDONED_SECONDS = 30.0


class Lane(IntEnum):
    """The store runs one piece of work in each lane at a time, so that short work never queues behind long."""

    FLUSH = 0
    QUICK = 1
    LONG = 2
    ASKED = 3  # A call of `compact` or `reclaim`.


class Claimed(NamedTuple):
    """Work on `files` between two positions, which has written nothing for `idle` seconds. They sort by age."""

    began: int
    token: str
    lane: int
    start: Position
    stop: Position
    files: frozenset[int]
    idle: float

    @property
    def is_moving(self) -> bool:
        return self.idle < STALLED_SECONDS

    def clashes_with(self, step: Step) -> bool:
        return any(
            part.start < self.stop and self.start < part.stop and not self.files.isdisjoint(part.files)
            for part in step.parts
        )


@holding
def claiming(folder: Folder, lane: Lane, step: Step | None = None) -> Iterator[Drafts]:
    with new_drafts(folder) as drafts, Claim(drafts.token):
        parts = step.parts if step else ()
        bounds = (parts[0].start, parts[-1].stop) if parts else (START, END)
        files = sorted({file for part in parts for file in part.files})
        drafts.claim.write(msgpack.packb([time.monotonic_ns(), lane, *bounds, files]), 0)
        yield drafts


def _held_claims(folder: Folder) -> list[Claimed]:
    names, found = [name for name in folder.names() if not name[:6].isdigit() or name[6] != "."], []
    for name in names:
        if name.endswith(CLAIM) and (token := token_of(name)):
            # A claim may end, or be still empty, at any point of this.
            with suppress(StorageError, ValueError, TypeError), Closing(folder.open(name, private=True)) as file:
                began, lane, start, stop, files = msgpack.unpackb(file.read(file.status().st_size, 0), use_list=False)
                if not file.try_lock(shared=True):
                    own = (folder.status(each) for each in names if each.startswith(token))
                    idle = abs(time.time() - max((status.st_mtime for status in own if status), default=0))
                    # This thread's own work has been interrupted by the present call, and cannot move until it ends.
                    idle = STALLED_SECONDS if is_claimed(token) else idle
                    found.append(Claimed(began, token, lane, start, stop, frozenset(files), idle))
    return found


def standing_claims(folder: Folder, ahead_of: Drafts | None = None) -> list[Claimed]:
    older = takewhile(lambda claim: ahead_of is None or claim.token != ahead_of.token, sorted(_held_claims(folder)))
    return [claim for claim in older if claim.idle < ABANDONED_SECONDS]


def revoke_stalled_claims(folder: Folder) -> None:
    """Their files may hold rows that have been deleted since. A sweep removes those, and the work is done again."""
    for claim in _held_claims(folder):
        if not claim.is_moving and not is_claimed(claim.token):
            folder.remove(claim.token + CLAIM)


def wait_for_claims(folder: Folder, matters: Callable[[Claimed], bool], ahead_of: Drafts | None = None) -> bool:
    """Waits until the claims that stand now, and matter, have ended or stalled. Returns whether there were any."""
    tokens = {claim.token for claim in standing_claims(folder, ahead_of) if claim.is_moving and matters(claim)}
    wait = Wait(folder.patience, "a flush or a merge")
    while tokens and any(claim.token in tokens and claim.is_moving for claim in standing_claims(folder)):
        wait.pause()
    return bool(tokens)

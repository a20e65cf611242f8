"""Locks between threads and processes that no exception, fork or kill can leave held.

Each is the flock of a descriptor that is opened for the purpose, which a forked child closes. They are guards: use them
as `with exclusive(...):`, without giving them a name.

Whoever waits for one while holding another must keep to the order in docs/architecture.md, under "Locks".
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import Enum
from stat import S_ISDIR

from keyrange.errors import Error, StorageError
from keyrange.host.forks import fork_depth
from keyrange.host.guards import Claim, Closing, GuardStack, holding, is_claimed
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import Retries, Wait, reentered
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.fs import Folder, temporary_name

# What a thread claims while it holds any lock that is not Span.LONG.
ANY_SHORT_LOCK = "a short lock"

Lock = AbstractContextManager[Descriptor | None, None]


class Span(Enum):
    """How long a lock is held, which decides what of the host's code may run on its thread meanwhile."""

    # Signal handlers, finalizers and callbacks all run.
    LONG = 0
    # For about as long as a flush: signal handlers are put off.
    SHORT = 1
    # For a few system calls: garbage collections are put off too.
    INSTANT = 2


def is_held_here(folder: Folder, name: str) -> bool:
    """Whether this thread holds the lock, in a call that the present one has interrupted or is nested in."""
    return is_claimed((folder.identity, name))


@holding
def _short_section(span: Span) -> Iterator[None]:
    with Uninterrupted(collections=span is Span.SHORT), Claim(ANY_SHORT_LOCK):
        yield


def _section(span: Span) -> AbstractContextManager[None]:
    return nullcontext() if span is Span.LONG else _short_section(span)


@holding
def _lock(
    folder: Folder, name: str, flags: int, *, shared: bool, wait: bool, span: Span
) -> Iterator[Descriptor | None]:
    """Gives the locked file, or None if it is taken and `wait` is off. Raises where waiting could deadlock."""
    subject = folder.identity, name
    # Whoever holds a long lock may be waiting for a short one, so the holder of a short one must not wait for it.
    hopeless = is_claimed(subject) or (span is Span.LONG and is_claimed(ANY_SHORT_LOCK))
    waiting = None
    while True:
        with _section(span), Claim(subject), Closing(folder.open(name, flags, private=True)) as file:
            if file.try_lock(shared=shared):
                # A passing lock's file may have been removed in the moment before it was locked.
                if file.status().st_nlink:
                    yield file
                    return
            elif not wait:
                break
            elif hopeless:
                raise reentered(folder.path_of(name))
        waiting = waiting or Wait(folder.patience, folder.path_of(name))
        waiting.pause()
    yield None


def exclusive(
    folder: Folder, name: str, flags: int = os.O_RDONLY | os.O_CREAT, *, wait: bool = True, span: Span = Span.LONG
) -> Lock:
    """Holds the file against every other thread and process. Gives it, or None if it is taken and `wait` is off."""
    return _lock(folder, name, flags, shared=False, wait=wait, span=span)


def shared(folder: Folder, name: str, flags: int = os.O_RDONLY) -> Lock:
    return _lock(folder, name, flags, shared=True, wait=True, span=Span.LONG)


@holding
def passing_lock(folder: Folder, name: str, *, wait: bool = True) -> Iterator[bool]:
    """As `exclusive`, on a file that is there only while it is held. A sweep removes one that a kill has left."""
    with exclusive(folder, name, wait=wait) as ours, folder.removing(name) if ours else nullcontext():
        yield ours is not None


@holding
def scratch_folder(folder: Folder) -> Iterator[Folder]:
    """A new folder inside `folder` that is there only while it is held. A sweep removes one that a kill has left."""
    retries, depth = Retries(folder.patience, "making a temporary folder"), fork_depth()
    while True:
        folder.make_subfolder(name := temporary_name())
        try:
            with GuardStack() as held:
                # A sweep may take it in the moment before it is locked. The lock is shared, as an engine's will be.
                lock = folder.find(name, private=True)
                if lock is not None and held.enter(Closing(lock)).try_lock(shared=True) and folder.has(name):
                    yield held.enter(Closing(Folder(name, inside=folder)))
                    return
        finally:
            if depth == fork_depth():
                with suppress(Error):
                    folder.remove_tree(name)
        retries.count()


def wait_for_holder(folder: Folder, name: str) -> None:
    """Waits until nobody holds the `passing_lock` of this name. If its file is missing, nobody does."""
    try:
        with shared(folder, name):
            pass
    except StorageError:
        if folder.has(name):
            raise


def remove_if_abandoned(folder: Folder, name: str) -> None:
    """Removes a temporary file or folder unless it is locked, as it is by whoever still uses it."""
    with suppress(StorageError), exclusive(folder, name, os.O_RDONLY, wait=False) as ours:
        if ours:
            (folder.remove_tree if S_ISDIR(ours.status().st_mode) else folder.remove)(name)

"""Running a change of columns to its end, step by step, or taking up one whose process has died."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from keyrange.chunks.tuning import MARKS_FOR_READERS
from keyrange.errors import (
    ClosedError,
    CorruptionError,
    Error,
    InvalidInputError,
    NotFoundError,
    QuotaExceededError,
    StorageError,
    UnavailableError,
    UniqueError,
)
from keyrange.host.patience import tidy_up
from keyrange.host.threads import give_way
from keyrange.indexing import changes, purging
from keyrange.indexing.chunking import Chunker
from keyrange.indexing.stepsize import StepSize
from keyrange.indexing.writing import Writing
from keyrange.instance.background import logger
from keyrange.keyfile.fs import TEMPORARY
from keyrange.keyfile.locks import passing_lock
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.records.columns import Column
from keyrange.records.definition import Definition
from keyrange.records.reading import Reading
from keyrange.tables.live import LiveScope
from keyrange.tables.scope import Scope
from keyrange.tables.table import Result
from keyrange.tables.transaction import TransactionScope

# The most records that one step takes.
BATCH = 1000
# These mean that the records do not allow the change, so it is undone.
REFUSALS = InvalidInputError, UniqueError, QuotaExceededError
# These leave a change pending, as a crash would, for the next opening to take up.
SHUTDOWNS = ClosedError, SystemExit
# Followed by a change's name: an empty file that asks whoever finds the change pending to undo it, not to finish it.
GIVEN_UP = "given-up-"


class Builder:
    def __init__(self, scope: Scope, start: bytes, identity: Identity) -> None:
        self._scope, self._start, self._identity = scope, start, identity

    def change(self, edit: changes.Edit, **options: Any) -> None:
        """`options` are those of `changes.begin`."""
        first_step = partial(changes.begin, edit=edit, **options)
        if not isinstance(self._scope, LiveScope):
            self._begin(first_step)
            return
        self._scope.require_writable()
        self._scope.snapshot().engine.require_writable()
        try:
            with self._turn(wait=True):
                self._finish_orphan()
                self._begin(first_step)
        except SHUTDOWNS:
            raise
        except BaseException:
            # A change that could not be undone just now is undone as soon as the lock is free.
            with suppress(Error):
                if self._definition().pending is not None:
                    self._scope.snapshot().engine.upkeep.in_background("index build", self._start, self.resume)
            raise
        try:
            self._tidy_up()
        except NotFoundError:
            pass
        except (CorruptionError, StorageError, UnavailableError) as error:
            # The change itself is in force, so the caller must not be told that it failed.
            logger().warning("tidying up after a change of columns is left to compact() or reclaim(): %s", error)

    def _tidy_up(self) -> None:
        assert isinstance(self._scope, LiveScope)
        purging.purge(self._scope, self._start, self._identity)
        Chunker(self._scope, self._start).update(MARKS_FOR_READERS)

    def resume(self) -> None:
        """Finishes or undoes a pending change, in the background. Does nothing while its caller holds the lock."""
        with suppress(NotFoundError), self._turn(wait=False) as ours:
            if ours and self._scope.snapshot().engine.resumes_changes:
                self._finish_orphan()

    def undo_if_given_up(self, change: str) -> None:
        """Undoes `change` if its caller gave it up, so that writers are not held to limits that will never apply."""
        if self._scope.can_create and self._was_given_up(change):
            self._undo(change)

    def _was_given_up(self, change: str) -> bool:
        return isinstance(self._scope, LiveScope | TransactionScope) and self._scope.home.folder.has(GIVEN_UP + change)

    def _turn(self, *, wait: bool) -> AbstractContextManager[bool]:
        """The lock on changing this collection. Its name and folder stay the same when the tenant changes shards."""
        assert isinstance(self._scope, LiveScope)
        name = f"build-{self._identity.id >> MOVE_BITS:x}{TEMPORARY}"
        return passing_lock(self._scope.home.folder, name, wait=wait)

    def _definition(self) -> Definition:
        return Reading(self._scope.snapshot(), self._start, self._identity).schema.definition

    def _write(self, step: Callable[[Writing], Result]) -> Result:
        return self._scope.atomic(lambda scope: step(Writing(scope, self._start, self._identity)))

    def _begin(self, first_step: Callable[[Writing], str | None]) -> None:
        change = self._write(first_step)
        if change is not None:
            try:
                self._finish(change)
            except SHUTDOWNS:
                raise
            except BaseException:
                if isinstance(self._scope, LiveScope):
                    # Undoing needs the write lock, which a stopped process may hold. Creating this file does not.
                    with suppress(Error):
                        self._scope.home.folder.create_if_missing(GIVEN_UP + change)
                tidy_up(partial(self._undo, change))
                raise

    def _undo(self, change: str) -> None:
        self._write(partial(changes.abandon, change=change))
        if isinstance(self._scope, LiveScope):
            self._scope.home.folder.discard(GIVEN_UP + change)

    def _finish_orphan(self) -> None:
        """Finishes or undoes a pending change that nobody works on. The caller holds the lock of `_turn`."""
        definition = self._definition()
        if definition.pending is None or definition.change is None or definition.by_job:
            return
        # A change that drops a column is undone, never finished. This store could be a backup made during a call that
        # then failed, and the column's data would be lost.
        if definition.current.columns.keys() - definition.pending.columns.keys() or self._was_given_up(
            definition.change
        ):
            self._undo(definition.change)
        else:
            try:
                self._finish(definition.change)
            except REFUSALS as error:
                with suppress(Error):
                    self._undo(definition.change)
                logger().warning("an interrupted change of columns was given up: %s", error)

    def _finish(self, change: str) -> None:
        step_size = StepSize()
        while self._write(lambda writing: changes.advance(writing, change, step_size.attempt(BATCH))) is not None:
            step_size.committed()
            give_way()
            if self._scope.snapshot().engine.upkeep.stopped:
                raise ClosedError("the store is closed")


class ReplicaBuilder(Builder):
    """For a cluster's replica, which is its store's only writer, and makes a call again after any crash or fault.

    The result must be the same however often that happens. So a change begins only once, since that uses up numbers of
    columns and indexes; and only a refusal undoes it, since the other replicas meet no fault of this machine.
    """

    def has_begun(self, name: str) -> bool:
        return self._definition().change == name

    def columns(self) -> list[Column]:
        return list(Reading(self._scope.snapshot(), self._start, self._identity).schema.by_name().values())

    def settle(self) -> None:
        """Finishes or undoes a pending change that came with an import, or that a node of version 0.1.0 left."""
        self._finish_orphan()
        if (definition := self._definition()).pending is not None and not definition.by_job:
            raise UnavailableError("an interrupted change of columns could not be undone")

    def change_once(self, name: str, edit: changes.Edit, **options: Any) -> None:
        """`name` is the same each time that the call is made. `options` are those of `changes.begin`."""
        if not self.has_begun(name):
            self.settle()
            if self._definition().pending is not None:
                # The transaction would be tried again and again, and keep the job's own steps from being applied.
                raise changes.being_changed(self._start)
            self._write(partial(changes.begin, edit=edit, name=name, **options))
        try:
            self._finish(name)
        except REFUSALS:
            self._write(partial(changes.abandon, change=name, keeps_name=True))
            # A later call could not tell this change from one that is in force, and would tidy up after it.
            self._tidy_up()
            raise
        self._tidy_up()

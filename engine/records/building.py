"""Seeing a change of columns through, for its caller or for one who died."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

from keyrange.errors import ClosedError, Error, InvalidInputError, NotFoundError, QuotaExceededError, UniqueError
from keyrange.host.threads import give_way
from keyrange.keyfile.fs import TEMPORARY
from keyrange.keyfile.locks import passing_lock
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.records import changes
from keyrange.records.reading import Reading
from keyrange.records.writing import Writing
from keyrange.tables.background import logger
from keyrange.tables.live import LiveScope
from keyrange.tables.scope import Scope
from keyrange.tables.stride import Stride
from keyrange.tables.table import Result

BATCH = 1000
REFUSALS = InvalidInputError, UniqueError, QuotaExceededError


class Builder:
    def __init__(self, scope: Scope, start: bytes, identity: Identity) -> None:
        self._scope, self._start, self._identity = scope, start, identity

    def change(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        if not isinstance(self._scope, LiveScope):
            self._begin(edit, rebuild)
            return
        self._scope.require_writable()
        self._scope.frozen().engine.require_writable()
        with self._turn(wait=True):
            self._finish_orphan()
            self._begin(edit, rebuild)

    def resume(self) -> None:
        """In the background, unless the change still has its caller."""
        with suppress(NotFoundError), self._turn(wait=False) as ours:
            if ours:
                self._finish_orphan()

    def _turn(self, *, wait: bool) -> AbstractContextManager[bool]:
        name = f"build-{self._identity.id >> MOVE_BITS:x}{TEMPORARY}"
        return passing_lock(self._scope.frozen().engine.folder, name, wait=wait)

    def _write(self, step: Callable[[Writing], Result]) -> Result:
        return self._scope.atomic(lambda scope: step(Writing(scope, self._start, self._identity)))

    def _begin(self, edit: changes.Edit, rebuild: bool) -> None:
        change = self._write(partial(changes.begin, edit=edit, rebuild=rebuild))
        if change is not None:
            try:
                self._finish(change)
            except KeyboardInterrupt:
                self._write(partial(changes.abandon, change=change))
                raise

    def _finish_orphan(self) -> None:
        layout = Reading(self._scope.frozen(), self._start, self._identity).schema.layout
        if layout.pending is not None and layout.change is not None and not layout.by_job:
            try:
                self._finish(layout.change)
            except REFUSALS as error:
                logger().warning("an interrupted change of columns was given up: %s", error)

    def _finish(self, change: str) -> None:
        stride = Stride()
        try:
            while self._write(lambda writing: changes.advance(writing, change, stride.attempt(BATCH))) is not None:
                stride.committed()
                give_way()
                if self._scope.frozen().engine.upkeep.stopped:
                    raise ClosedError("the store is closed")
        except REFUSALS:
            with suppress(Error):
                self._write(partial(changes.abandon, change=change))
            raise

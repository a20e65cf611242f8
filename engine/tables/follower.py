"""Keeping this process's view of the store up with the control page."""

import threading
from typing import Protocol
from weakref import WeakValueDictionary

from keyrange.errors import ClosedError
from keyrange.meta.catalog import Catalog, Generation
from keyrange.tables.control import Control
from keyrange.tables.logfiles import missing_log, open_log, require_length, split_position
from keyrange.tables.logindex import LogIndex
from keyrange.tables.view import View


class Bound(Protocol):
    def _unbind(self) -> None: ...


class Follower:
    def __init__(self, catalog: Catalog, control: Control) -> None:
        self._catalog, self._control = catalog, control
        self._lock = threading.RLock()
        self._view: View | None = None
        self._closed = False
        # Unbound when the view is replaced, so that an idle handle does not keep deleted files on the disk.
        self._bound: WeakValueDictionary[int, Bound] = WeakValueDictionary()

    def now(self) -> tuple[View, int]:
        """The current view and position."""
        while True:
            view = self._view
            # In this order: a generation is announced before any frame that depends on it.
            committed = self._control.committed
            if view is not None and view.number >= self._control.generation:
                number, offset = split_position(committed)
                if view.active.number == number:
                    view.active.follow(offset)
                    return view, committed
            with self._lock:
                if self._closed:
                    raise ClosedError("the store is closed")
                if view is self._view:
                    self._replace(self._load(view))

    def note_bound(self, handle: Bound, view: View) -> None:
        with self._lock:
            if view is self._view:
                self._bound[id(handle)] = handle
            else:
                handle._unbind()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._replace(None)

    def renew_after_fork(self) -> None:
        self._lock = threading.RLock()

    def _replace(self, view: View | None) -> None:
        outdated = self._view
        self._view = view
        for handle in list(self._bound.values()):
            handle._unbind()
        self._bound.clear()
        del outdated

    def _load(self, outdated: View | None) -> View:
        known = {log.number: log for log in outdated.logs} if outdated else {}
        generation = self._catalog.load()
        while True:
            logs = self._logs_after(generation, known)
            if isinstance(logs, list):
                return View(self._catalog, generation, logs)
            tried, generation = generation, self._catalog.load()
            if generation.manifest == tried.manifest:
                raise missing_log(logs)

    def _logs_after(self, generation: Generation, known: dict[int, LogIndex]) -> list[LogIndex] | int:
        """Or the number of a log that has gone."""
        manifest = generation.manifest
        last, end = split_position(self._control.committed)
        if last < manifest.first_log:
            return last
        logs: list[LogIndex] = []
        for number in range(last, manifest.first_log - 1, -1):
            opened = open_log(self._catalog.folder, manifest.store_id, number)
            if opened is None:
                return number
            require_length(opened, end)
            log = known.get(number) or LogIndex(opened.reader)
            log.follow(end)
            logs.insert(0, log)
            end = opened.reader.previous_end
        return logs

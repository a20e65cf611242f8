"""Keeping this process's file set up with the control page.

It takes no lock, which a signal handler or a fork could find held. Threads that find the file set outdated each load a
new one, and whoever uses one first checks it against the page.
"""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from keyrange.encoding.compression import Dictionaries
from keyrange.errors import ClosedError, CorruptionError, NotFoundError
from keyrange.host.guards import Claim, is_claimed_by_another
from keyrange.host.patience import Retries
from keyrange.host.threads import rest
from keyrange.host.watch import resume_watching
from keyrange.instance.fileset import FileSet
from keyrange.instance.loads import load_at_start
from keyrange.instance.membership import Membership
from keyrange.keyfile.envelope import damage
from keyrange.layers.dependents import Kept
from keyrange.layers.logindex import LogIndex
from keyrange.log.control import Control
from keyrange.log.logfiles import missing_log, open_log, require_length, split_position
from keyrange.log.recovery import fallen_back
from keyrange.meta.catalog import Catalog
from keyrange.meta.generation import Generation, Pin, ReplacedError
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import StoreFile

# Freeing a file of this size takes some milliseconds.
LARGE_FILE = 16 << 20
MOVE_SECONDS = 1

Value = TypeVar("Value")


def _large_files_left_behind(outdated: FileSet, fileset: FileSet) -> list[object]:
    kept, first_log = fileset.generation.mapped, fileset.logs[0].number
    files = (file for each, file in outdated.generation.mapped.copy().items() if each not in kept)
    logs = (log for log in outdated.logs if log.number < first_log and log.end >= LARGE_FILE)
    return [*(file for file in files if file.size >= LARGE_FILE), *logs]


class Follower:
    def __init__(self, catalog: Catalog, membership: Membership) -> None:
        self._catalog, self._membership = catalog, membership
        # The last that was loaded, which may be out of date.
        self.fileset: FileSet | None = None
        self._known_tables: dict[bytes, Identity] = {}
        self._dictionaries: dict[tuple[bytes, int], Dictionaries] = {}
        self._closed = False
        # Whoever lets go of a deleted file last waits for its blocks to be freed. So large ones are kept here for a
        # background thread to drop, which `on_parting` asks for.
        self.parting: list[object] = []
        self.on_parting: Callable[[], object] = self.parting.clear

    def now(self) -> tuple[FileSet, int]:
        """The current file set, and the committed position. A file of it that is not mapped yet may go at any time."""
        retries = None
        while True:
            fileset = self.fileset
            if fileset is not None and (committed := fileset.position()):
                return fileset, committed
            retries = retries or Retries(self._catalog.folder.patience, "catching up with the store")
            retries.count()
            self._renew(fileset)

    def move_on(self) -> None:
        """As `now`, for a thread that only wants deleted files let go of. `await_moves` waits for it."""
        with Claim(id(self)):
            self.now()

    def await_moves(self) -> None:
        """A thread that is in `move_on` holds the outdated files. It may have been stopped, so the wait is short."""
        deadline = time.monotonic() + MOVE_SECONDS
        while is_claimed_by_another(id(self)) and time.monotonic() < deadline:
            rest(0.0005)

    def pinned(self, prefix: bytes) -> tuple[FileSet, int, Pin]:
        """As `now`, with every file mapped that the tenant can reach, or all for an empty prefix.

        The caller holds the pin for as long as it reads.
        """
        retries = None
        while True:
            fileset, committed = self.now()
            try:
                return fileset, committed, fileset.generation.pin(prefix)
            except ReplacedError:
                retries = retries or Retries(self._catalog.folder.patience, "mapping the store's files")
                retries.count()

    def keep(self, kept: Kept[Value], value: Value, fileset: FileSet) -> None:
        """Keeps `value` only until `fileset` is replaced, so that an idle handle keeps no deleted files."""
        kept.keep(value, fileset.dependents)
        if fileset is not self.fileset:
            kept.clear()

    def close(self) -> None:
        self._closed = True
        self._membership.control.retire()
        self._replace(None)
        self.parting.clear()

    def _renew(self, outdated: FileSet | None) -> None:
        """Loads a file set to replace `outdated`, unless another thread does so first. The caller must check again."""
        resume_watching()
        if self._membership.control.moved and not self._closed:
            self._membership.rejoin()
        control = self._membership.control
        if self._closed:
            self.close()  # Again, in case that has raced with joining.
            raise ClosedError("the store is closed")
        try:
            fileset = self._load(control, outdated)
        except CorruptionError:
            if not control.moved:
                raise
        else:
            if outdated is self.fileset:
                self._replace(fileset)

    def _replace(self, fileset: FileSet | None) -> None:
        outdated, self.fileset = self.fileset, fileset
        if outdated is not None:
            if fileset is not None and (large := _large_files_left_behind(outdated, fileset)):
                self.parting.append(large)
                self.on_parting()
            while outdated.dependents.release_some():
                pass
            if fileset is not None and fileset.number >= outdated.number:
                # Also when only the log is new: a snapshot may hold `outdated`, and this is the last look at it.
                outdated.forget_files()
                if outdated.generation is not fileset.generation:
                    outdated.generation.retire()

    def _load(self, control: Control, outdated: FileSet | None) -> FileSet:
        # Under another page the logs are mapped anew: on overlayfs, its writer has moved them to the upper layer.
        # A standby has another page at every point, and would replay its logs from the start each time.
        known = {}
        if outdated and (outdated.control is control or self._catalog.standby_position() is not None):
            known = {log.number: log for log in outdated.logs}
        announced, generation = control.generation, self._catalog.load()
        if generation.manifest.generation < announced:
            raise fallen_back(generation.manifest.generation, announced)
        retries = Retries(self._catalog.folder.patience, "mapping the store's logs")
        while True:
            logs = self._logs_after(control, generation, known)
            try:
                if isinstance(logs, int):
                    raise missing_log(logs)
                loads = self._loads_in(logs, outdated)
                return FileSet(self._catalog, control, generation, logs, loads, self._known_tables, self._dictionaries)
            except CorruptionError:
                tried, generation = generation, self._catalog.load()
                if generation.manifest.generation == tried.manifest.generation:
                    raise
            retries.count()

    def _loads_in(self, logs: list[LogIndex], outdated: FileSet | None) -> dict[int, Sequence[StoreFile]]:
        loads: dict[int, Sequence[StoreFile]] = {}
        # A load at the start of the first log has been published.
        for log in logs[1:]:
            if outdated is not None and log.number in outdated.loads:
                loads[log.number] = outdated.loads[log.number]
            elif (load := load_at_start(log.log, log.end)) is not None:
                try:
                    loads[log.number] = [StoreFile(self._catalog.folder, name) for name in load.names()]
                except NotFoundError as missing:
                    raise damage(f"{missing}, though {log.log.name} names it") from None
        return loads

    def _logs_after(self, control: Control, generation: Generation, known: dict[int, LogIndex]) -> list[LogIndex] | int:
        """The logs that are not yet in the generation's files; or, if one of them has gone, its number."""
        manifest = generation.manifest
        last, end = split_position(control.committed)
        if last < manifest.first_log:
            return last
        logs: list[LogIndex] = []
        for number in range(last, manifest.first_log - 1, -1):
            log = known.get(number)
            # Logs can pile up behind a stopped process, so one that has been followed to its end is not opened again.
            if log is None or number == last or log.end < end:
                if (opened := open_log(self._catalog.folder, manifest.store_id, number)) is None:
                    return number
                require_length(opened, end)
                log = log or LogIndex(opened.reader)
                log.follow(end)
            logs.append(log)
            end = log.log.previous_end
        return logs[::-1]

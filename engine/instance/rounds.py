"""What a process does without being called: letting go of deleted files, and returning dead bytes to the disk.

Both hang on words of the control page, which a native thread watches. So a store that nobody writes to costs nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from weakref import WeakMethod

from keyrange.errors import ClosedError, CorruptionError, StorageError, UnavailableError
from keyrange.host.watch import Watch
from keyrange.instance.fileset import FileSet, apply_listing, tenant_tag
from keyrange.instance.follower import Follower
from keyrange.instance.membership import Membership
from keyrange.instance.upkeep import Upkeep
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.survey import has_outsized_rows
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.control import Control
from keyrange.log.journal import Journal
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import EVERYTHING
from keyrange.log.watches import watch_files, watch_writes
from keyrange.meta.generation import ReplacedError
from keyrange.meta.manifest import Manifest, Region
from keyrange.meta.names import past_prefix, prefix_of

ROUND_SECONDS = 1.5
# While others keep writing to a log, it is looked through once in this many rounds, and after each drop.
ROUNDS_PER_LOOK = 6
# A store that others keep writing to never settles, so `do_all_now` ends after this many.
ROUNDS_AT_ONCE = 8


def weakly(method: Callable[[], None]) -> Callable[[], None]:
    """A Watch must not keep a store open that has been dropped without being closed."""
    reference = WeakMethod(method)

    def call() -> None:
        if (alive := reference()) is not None:
            with suppress(ClosedError):
                alive()

    return call


class LettingGo:
    """Moves an idle process on to each new generation, since a deleted file stays on the disk while it is mapped."""

    def __init__(self, folder: Folder, membership: Membership, follower: Follower, journal: Journal) -> None:
        self._folder, self._membership, self._follower, self._journal = folder, membership, follower, journal
        self._start_watching()
        follower.on_parting = weakly(self._look_soon)

    def _look_soon(self) -> None:
        self._watch.handled = self._watch.word + 1

    def _start_watching(self) -> None:
        self._control = self._membership.control
        self._watch = self._folder.keep(watch_files(self._control, weakly(self._look)))

    def _look(self) -> None:
        self._watch.handled = self._watch.word
        # The next call will meet the same error, and has somebody to raise it to.
        with suppress(CorruptionError, StorageError, UnavailableError):
            self._follower.move_on()
        self._journal.drop_stale_log()
        self._follower.parting.clear()
        if self._membership.control is not self._control:
            self._watch.close()
            self._start_watching()
            self._look_soon()


class Rounds:
    """Looks for dead bytes every ROUND_SECONDS, from when the store is opened or written to until it has settled."""

    def __init__(self, folder: Folder, control: Control, follower: Follower, upkeep: Upkeep) -> None:
        self._control, self._follower, self._upkeep = control, follower, upkeep
        # What the last round found: the committed position, and the regions.
        self._position, self._regions = 0, set[Region]()
        # The position up to which the log has been looked through, and the rounds since.
        self._looked_at = self._unlooked_rounds = 0
        # Set first, since the watcher may call back before `watch_writes` has returned.
        self._watch: Watch | None = None
        self._watch = watch = folder.keep(watch_writes(control, weakly(self._wake)))
        watch.postpone(ROUND_SECONDS)

    def _wake(self) -> None:
        if self._watch is not None:
            self._watch.postpone(ROUND_SECONDS)
            self._upkeep.in_background("upkeep", b"\0rounds", self._round)

    def do_all_now(self) -> None:
        """Ends the timed rounds, and runs them on this thread without their pauses, until the store has settled."""
        assert self._watch is not None
        self._watch.close()
        for _ in range(ROUNDS_AT_ONCE):
            self._upkeep.wait()
            self._round()
            if self._watch.handled:
                return

    def _round(self) -> None:
        upkeep, watch = self._upkeep, self._watch
        assert watch is not None
        # A round that fails is not repeated until the next write.
        watch.handled = watch.word
        upkeep.tidy()
        fileset, position = self._follower.now()
        if upkeep.sealed_logs():
            upkeep.after_rotation()
        if not upkeep.settings.auto_compact:
            return
        with suppress(ReplacedError):
            if self._is_worth_flushing(fileset, position):
                upkeep.flush()
        manifest = upkeep.compactor.catalog.manifest()
        upkeep.compactor.settled = settled = self._settled(manifest)
        self._position, self._regions = position, set(manifest.regions)
        if upkeep.wake_mergers() or len(settled) < len(manifest.regions) or self._looked_at != position:
            watch.handled = 0

    def _settled(self, manifest: Manifest) -> set[Region]:
        """The regions that are as they were at the last round, less those of one tenant that has written since."""

        def is_written_to(index: int) -> bool:
            table = manifest.start(index)[0]
            if not table or manifest.start(index + 1) > (past_prefix(prefix_of(table)), b""):
                return False
            return self._control.last_write(tenant_tag(prefix_of(table))) > self._position

        regions = enumerate(manifest.regions)
        return {region for index, region in regions if region in self._regions and not is_written_to(index)}

    def _is_worth_flushing(self, fileset: FileSet, position: int) -> bool:
        """Whether the log holds back dead bytes, which no step can win until it has been flushed."""
        self._unlooked_rounds += 1
        quiet, short = position == self._position, self._upkeep.is_short_of_room()
        slow = position >> 32 == self._position >> 32 and self._unlooked_rounds >= ROUNDS_PER_LOOK
        dropped = self._control.last_drop > max(self._looked_at, position >> 32 << 32)
        if position == self._looked_at or not (quiet or slow or dropped or short):
            return False
        self._looked_at, self._unlooked_rounds = position, 0
        sizes, end = self._upkeep.compactor.sizes(), split_position(position)[1]
        if (quiet or dropped) and end >= 2 * sizes.least:
            return True
        return _frees_enough(fileset, end, sizes.least // (4 if short else 1))


def _frees_enough(fileset: FileSet, end: int, enough: int) -> bool:
    """Whether the active log may have made `enough` bytes of the files dead. It errs towards yes."""
    log, generation, dead = LogIndex(fileset.active.log), fileset.generation, 0
    log.apply_all(end)
    changes = log.directory_changes(None, EVERYTHING)
    written = {key: (tag, table_id) for tag, table_id, key in log.tables() if key}
    for key in written.keys() | changes.keys():
        # A damaged table cannot be merged, but it can be dropped.
        try:
            row = generation.listed_row(key)
            entries = generation.all_entries(key, row.identity) if row else []
            stored = sum(entry.length for _, entry in entries)
            if row is None or apply_listing(row.identity, changes.get(key)) != row.identity:
                dead += stored
            elif key in written:
                layer = LoggedTable(log, *written[key], None).at(EVERYTHING)
                ranges = [file.range(entry) for file, entry in entries]
                # Where sizes differ widely, any one key may be that of a large row.
                rows = 1 if any(map(has_outsized_rows, ranges)) else sum(each.rows for each in ranges)
                dead += stored if layer.masks else min(stored, layer.estimate(b"", None) * stored // max(1, rows))
        except CorruptionError:
            dead += enough * (key in changes)
        if dead >= enough:
            return True
    return False

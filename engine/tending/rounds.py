"""Tending one engine's tables in the background. A store without any such table only looks for them after writes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from keyrange.encoding.expiry import NEVER_EXPIRES, fix_clock, wall_clock
from keyrange.errors import ClosedError, CorruptionError, Error, NotFoundError
from keyrange.host.forks import Unforkable
from keyrange.host.threads import rest
from keyrange.host.watch import Watch
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.instance.rounds import ROUND_SECONDS, weakly
from keyrange.log.logfiles import split_position
from keyrange.log.logreader import HEADER_SIZE
from keyrange.log.watches import watch_writes
from keyrange.meta.generation import open_file
from keyrange.meta.names import HISTORY, is_tenant, prefix_of, subject_of
from keyrange.meta.rows import Identity
from keyrange.tables.live import LiveScope
from keyrange.tending.finding import tended_in_file, tended_in_log

if TYPE_CHECKING:
    from keyrange.tending.chores import Chore

# A table's turn ends after this many seconds, so that a large one holds no other up.
TURN_SECONDS = 0.25
# A table then rests this many times as long as its chore took, less the second number of seconds for each write that
# came of it. So looking in vain takes little of a core, and work that pays keeps up with the writers.
REST_FACTOR, WORTH_OF_WRITE = 20, 100e-6
# Up to this many seconds of each table's turn also make the next round wait, for when there are thousands of tables.
LOOK_SECONDS = 0.0005
# A table whose chore has failed is left alone for this many seconds.
RETRY_SECONDS = 30.0


def is_tended(key: bytes, identity: Identity) -> bool:
    return identity.ttl is not None or identity.compress or key == prefix_of(key) + HISTORY


def tended_among(fileset: FileSet, position: int, prefix: bytes) -> set[bytes]:
    """At least the keys of all such tables that start with `prefix`, and can be read. Its files must be pinned."""
    generation, keys = fileset.generation, list[bytes]()
    for file_id in generation.files_in(generation.manifest.under(prefix)):
        with suppress(CorruptionError):
            keys += tended_in_file(generation.file(file_id))
    _find_in_logs(fileset, position, {}, keys)
    return {key for key in keys if key.startswith(prefix)}


def _find_in_logs(fileset: FileSet, position: int, searched: dict[int, int], keys: list[bytes]) -> dict[int, int]:
    """Adds to `keys`. `searched` has by log the offset up to which that has been done; it returns the new ones."""
    ends = {log.number: end for log, end in zip(fileset.logs, fileset.log_ends(position), strict=True)}
    for log in fileset.logs:
        with suppress(CorruptionError):
            for file in () if log.number in searched else fileset.loads.get(log.number, ()):
                keys += tended_in_file(file)
            keys += tended_in_log(log.log, searched.get(log.number, HEADER_SIZE), ends[log.number])
    return ends


def scope_for(home: Home, engine: Engine, key: bytes) -> LiveScope:
    """For upkeep of one of the engine's tables. A spread collection's parts stay on their shards; tenants may move."""
    return LiveScope(home if is_tenant(prefix_of(key)) else engine, prefix_of(key))


def tend(home: Home, engine: Engine, clock: Callable[[], int] | None = None) -> None:
    """Starts that, unless the opening is to leave its files alone.

    A cluster's replica gives a `clock`, which then says in the place of the system's which rows have expired.
    """
    if engine.settings.auto_compact and not engine.settings.readonly:
        engine.tending = Tending(home, engine, clock)


@dataclass(slots=True)
class Tended:
    """One table. It needs a turn once the clock reaches `due`, or its tenant has written beyond `position`."""

    tag: int
    position: int = 0
    due: int = 0
    not_before: float = 0.0  # By the monotonic clock.
    chore: "Chore | None" = None  # What is left of one that was too long for a turn.
    owed_rest: float = 0.0


class Tending:
    def __init__(self, home: Home, engine: Engine, clock: Callable[[], int] | None = None) -> None:
        self._home, self._engine, self._clock = home, engine, clock
        self._tables: dict[bytes, Tended] = {}
        # The files that have been searched for tables, and by log the offset up to which it has.
        self._searched_files, self._searched_logs = set[int](), dict[int, int]()
        # The position at the last round, and the earliest time at which a table was then due.
        self._position = self._due = 0
        # Set first, since the watcher may call back before `watch_writes` has returned.
        self._watch: Watch | None = None
        self._watch = watch = engine.folder.keep(watch_writes(engine.control, weakly(self._wake)))
        watch.postpone(ROUND_SECONDS)

    def _wake(self) -> None:
        if self._watch is not None:
            self._watch.postpone(ROUND_SECONDS)
            if self._watch.word != self._position or (self._clock or wall_clock)() >= self._due:
                self._engine.upkeep.in_background("tending", b"\0tending", self._round)

    def do_all_now(self) -> int:
        """Ends the timed rounds, and does each chore to its end on this thread. Returns when the next is due."""
        assert self._watch is not None
        self._watch.close()
        due = NEVER_EXPIRES if self._find_tables() else 0
        for key, table in list(self._tables.items()):
            self._take_turn(key, table)
            while table.chore is not None:
                self._take_turn(key, table)
            if key in self._tables:
                due = min(due, max(table.due, wall_clock() + int(1e6 * (table.not_before - monotonic()))))
        return due

    def _round(self) -> None:
        fix_clock(0 if self._clock is None else self._clock())
        try:
            self._give_turns()
        finally:
            fix_clock(0)

    def _give_turns(self) -> None:
        watch = self._watch
        assert watch is not None
        watch.handled = position = watch.word
        due = NEVER_EXPIRES if self._find_tables() else 0
        looking = 0.0
        for key, table in list(self._tables.items()):
            started = monotonic()
            if table.due and self._has_been_written_to(table):
                table.due = 0
            if wall_clock() >= table.due and started >= table.not_before:
                self._take_turn(key, table)
            due, looking = min(due, table.due), looking + min(monotonic() - started, LOOK_SECONDS)
        watch.postpone(max(ROUND_SECONDS, REST_FACTOR * looking))
        self._position, self._due = position, due
        # The clock can jump, so it is asked every round, and no sleep is reckoned from it.
        if due != NEVER_EXPIRES:
            watch.handled = 0

    def _has_been_written_to(self, table: Tended) -> bool:
        if self._engine.control.last_write(table.tag) <= table.position:
            return False
        # Among thousands of tenants the control page says yes to all. The log knows, for as long as it is the same.
        fileset, position = self._engine.follower.now()
        number, offset = split_position(table.position)
        return number != position >> 32 or not fileset.active.quiet_since(table.tag, offset)

    def _find_tables(self) -> bool:
        """Returns False if a file has been merged into one that it has not seen."""
        fileset, position = self._engine.follower.now()
        manifest, keys, is_complete = fileset.generation.manifest, list[bytes](), True
        for file_id in set(manifest.file_ids) - self._searched_files:
            try:
                # It is not mapped through the generation, which would keep it so.
                keys += tended_in_file(open_file(self._engine.folder, manifest, file_id))
            except NotFoundError:
                is_complete = False
            except CorruptionError:
                pass  # Its tables cannot be read either, and their readers are told.
        self._searched_files = set(manifest.file_ids)
        self._searched_logs = _find_in_logs(fileset, position, self._searched_logs, keys)
        for key in keys:
            self._tables.setdefault(key, Tended(tenant_tag(prefix_of(key))))
        return is_complete

    def _take_turn(self, key: bytes, table: Tended) -> None:
        # It is taken out while it runs, so that a forked child never finds it running.
        chore, table.chore = table.chore, None
        try:
            if (chore := chore or self._new_chore(key, table)) is None:
                del self._tables[key]
            else:
                self._advance(chore, table)
        except ClosedError:
            raise
        except Error as error:
            # One tenant's damage, or a full disk, is not raised to whoever calls next.
            self._engine.upkeep.failures.hand_back(error)
            logger().warning("%s could not be tended: %s", subject_of(key), error)
            table.not_before = monotonic() + RETRY_SECONDS

    def _new_chore(self, key: bytes, table: Tended) -> "Chore | None":
        with Unforkable():
            from keyrange.tending.chores import chore_for

        now = LiveScope(self._engine, prefix_of(key)).snapshot()
        if (identity := now.identity(key)) is None or not is_tended(key, identity):
            return None
        table.position, table.owed_rest = now.position, 0.0
        return chore_for(scope_for(self._home, self._engine, key), key, identity)

    def _advance(self, chore: "Chore", table: Tended) -> None:
        spent = 0.0
        while spent < TURN_SECONDS:
            started = monotonic()
            try:
                writes = next(chore)
            except StopIteration as end:
                table.due, table.not_before = end.value, monotonic() + table.owed_rest
                return
            took = monotonic() - started
            spent, table.owed_rest = spent + took, table.owed_rest + REST_FACTOR * took - WORTH_OF_WRITE * writes
            # The host's threads get the GIL for as long again.
            rest(took)
        table.chore = chore

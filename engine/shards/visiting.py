"""Tending the shards that no call has opened. Their expired rows would otherwise stay on the disk.

One shard at a time gets an opening of its own, which is closed again. So the host keeps its descriptors, and the
failures of that opening's background work reach no caller.
"""

from contextlib import closing, suppress
from time import monotonic

from keyrange.encoding.expiry import NEVER_EXPIRES, wall_clock
from keyrange.errors import Error
from keyrange.host.forks import Unforkable
from keyrange.host.watch import Watch
from keyrange.instance.rounds import ROUND_SECONDS, weakly
from keyrange.log.watches import watch_writes
from keyrange.shards.home import Shards
from keyrange.tending.rounds import REST_FACTOR, Tending, tended_among

# All are looked into again after this long, since a short-lived process may have written to one meanwhile.
REVISIT_SECONDS = 600.0


def visit_idle_shards(home: Shards) -> None:
    """Starts that, unless the opening is to leave its files alone."""
    if home.settings.auto_compact and not home.settings.readonly:
        home.router.tending = Visiting(home)


class Visiting:
    def __init__(self, home: Shards) -> None:
        self._home = home
        self._due: dict[int, int] = {}  # By shard, the time at which it needs its next visit.
        # By the monotonic clock: when the next round may start, and when all shards are due again.
        self._not_before = self._all_due = 0.0
        # Set first, since the watcher may call back before `watch_writes` has returned.
        self._watch: Watch | None = None
        # It is only a timer: no position is ever marked as handled.
        self._watch = watch = home.router.folder.keep(watch_writes(home.router.control, weakly(self._wake)))
        watch.postpone(ROUND_SECONDS)

    def _wake(self) -> None:
        if self._watch is not None:
            self._watch.postpone(ROUND_SECONDS)
            self._home.router.upkeep.in_background("tending", b"\0visiting", self._round)

    def _round(self) -> None:
        assert self._watch is not None
        self._home.end_visit()  # A forked child may have inherited one.
        if (started := monotonic()) < self._not_before:
            return
        # Damage and missing shards are left for their own tenants' calls to raise, and for `health` to report.
        with suppress(Error):
            if started >= self._all_due:
                self._due, self._all_due = dict.fromkeys(range(self._home.map().in_use), 0), started + REVISIT_SECONDS
            self._visit_due_shards()
        self._not_before = (now := monotonic()) + min(REST_FACTOR * (now - started), REVISIT_SECONDS)
        if not self._due:
            self._watch.postpone(max(ROUND_SECONDS, self._all_due - now))

    def _visit_due_shards(self) -> None:
        for shard in [shard for shard, due in self._due.items() if due <= wall_clock()]:
            if self._home.is_closing or self._home.map().target is not None:
                return
            due = NEVER_EXPIRES
            with suppress(Error):
                if not self._home.is_open(shard) and self._has_tended_tables(shard):
                    due = self._visit(shard)
            self._due[shard] = due
        self._due = {shard: due for shard, due in self._due.items() if due != NEVER_EXPIRES}

    def _has_tended_tables(self, shard: int) -> bool:
        def look() -> bool:
            with closing(self._home.open_shard(shard, self._home.settings._replace(readonly=True))) as engine:
                fileset, position, _pin = engine.follower.pinned(b"")
                return bool(tended_among(fileset, position, b""))

        # A child could never close an opening that only this thread knows of.
        with Unforkable():
            return look()

    def _visit(self, shard: int) -> int:
        try:
            with Unforkable():
                self._home.visited = engine = self._home.open_shard(shard, self._home.settings)
            if self._home.is_closing:
                return NEVER_EXPIRES
            # A tenant that moves meanwhile has its tables here dropped, with which every step conflicts.
            due = Tending(engine, engine).do_all_now()
            engine.settle()
            return due
        finally:
            self._home.end_visit()

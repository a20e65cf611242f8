"""Opening the shards that no call has needed, if they have tables to tend. Their expired rows would otherwise stay."""

import resource
from contextlib import closing, suppress

from keyrange.errors import Error
from keyrange.host.watch import Watch
from keyrange.instance.rounds import ROUND_SECONDS, weakly
from keyrange.log.watches import watch_writes
from keyrange.shards.home import Shards
from keyrange.tending.rounds import tended_among

# The shards are looked into again after this long, since a short-lived process may have made such a table meanwhile.
REVISIT_SECONDS = 600.0
# An open shard holds this many descriptors. None is opened unasked if the shards would hold over this share of them.
DESCRIPTORS_OF_SHARD, DESCRIPTOR_SHARE = 5, 0.25


def visit_idle_shards(home: Shards) -> None:
    """Starts that, unless the opening is to leave its files alone."""
    if home.settings.auto_compact and not home.settings.readonly:
        home.router.tending = Visiting(home)


class Visiting:
    def __init__(self, home: Shards) -> None:
        self._home = home
        # Set first, since the watcher may call back before `watch_writes` has returned.
        self._watch: Watch | None = None
        # It is only a timer: no position is ever marked as handled.
        self._watch = watch = home.router.folder.keep(watch_writes(home.router.control, weakly(self._wake)))
        watch.postpone(ROUND_SECONDS)

    def _wake(self) -> None:
        if self._watch is not None:
            self._watch.postpone(REVISIT_SECONDS)
            self._home.router.upkeep.in_background("tending", b"\0visiting", self._visit)

    def _visit(self) -> None:
        # Damage and missing shards are left for their own tenants' calls to raise, and for `health` to report.
        with suppress(Error):
            for shard in range(self._home.map().in_use):
                if self._home.router.upkeep.stopped or not self._has_descriptors_to_spare():
                    return
                with suppress(Error):
                    if not self._home.is_open(shard) and self._has_tended_tables(shard):
                        self._home.engine(shard)

    def _has_descriptors_to_spare(self) -> bool:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        wanted = DESCRIPTORS_OF_SHARD * (len(self._home.opened_engines()) + 1)
        return limit == resource.RLIM_INFINITY or wanted <= DESCRIPTOR_SHARE * limit

    def _has_tended_tables(self, shard: int) -> bool:
        with closing(self._home.open_shard(shard, self._home.settings._replace(readonly=True))) as engine:
            fileset, position, _pin = engine.follower.pinned(b"")
            return bool(tended_among(fileset, position, b""))

"""Keeping a standby up with its location.

Of all the processes that follow for one folder, the one that holds its lock does the work. The others try for that lock
once a second, and so take over from one that has ended.
"""

import os
from contextlib import suppress
from time import monotonic
from weakref import ref

from keyrange.backups.location.contract import ObjectDamage
from keyrange.backups.point import PointHead, StoredPoint
from keyrange.backups.restoring.taking import Promoted, held_state, take_point
from keyrange.backups.series import Series
from keyrange.compaction.compactor import Progress
from keyrange.errors import ClosedError, Error, InvalidInputError, UnavailableError
from keyrange.host.patience import CLOSING_SECONDS, Patience, Retries
from keyrange.host.threads import is_stopped, rest
from keyrange.host.watch import Watch
from keyrange.instance.background import Worker, logger
from keyrange.instance.engine import Engine
from keyrange.instance.rounds import weakly
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import FOLLOWING_LOCK, LOG, file_name
from keyrange.standby.state import StandbyState, part_folder

WORK = "following"
TAKE_OVER_SECONDS = 1.0
# After a new point, the next is looked for a little early, and then in steps of this share of the interval for a few
# intervals. So a standby falls in step with a saver of the same pace, instead of always coming just too soon.
SHORT_STEP, EAGER_INTERVALS = 0.2, 3
# After a try that has failed on damage or on the disk, it rests this many times as long as that took, up to a limit in
# seconds. The next would most likely download the same bytes in vain.
REST_AFTER_FAILURE, LONGEST_REST = 20, 60.0


def take_newest(
    series: Series, root: Folder, progress: Progress | None = None, *, even_if_held: bool = False
) -> StoredPoint:
    """Brings the folder to the location's newest point, and returns that. The caller holds FOLLOWING_LOCK.

    With `even_if_held`, files that have gone missing from a folder which is at that point already are fetched too.
    """
    retries = Retries(root.patience, "fetching the newest point")
    while True:
        held = held_state(root)
        if not (numbers := series.newest().numbers):
            raise series.no_points()
        try:
            head = (point := series.point(numbers[-1])).head
            if held is None or _is_news(head, held) or (even_if_held and head.number == held.point):
                if (contents := series.contents(head)).is_cluster:
                    cause = "holds the backups of a cluster, which can be restored but not followed"
                    raise InvalidInputError(f"{series.location.address} {cause}")
                take_point(root, series.location, head, contents, progress)
            return point
        except ObjectDamage:
            if not series.is_pruned(numbers[-1]):
                raise
        retries.count()


def _is_news(head: PointHead, held: StandbyState) -> bool:
    # A number is used again if the newest points have been deleted by hand.
    return head.location != held.location or head.number > held.point or head.time > held.time


def make_logs_writable(root: Folder) -> None:
    """Overlayfs moves a file when it is first opened for writing, and whoever had mapped it then misses its growth."""
    state = held_state(root)
    for name, part in state.parts.items() if state else ():
        with part_folder(root, name) as folder:
            if (log := folder.find(file_name(max(part.logs), LOG), os.O_RDWR)) is not None:
                log.close()


class Following:
    """It takes `root` over, and ends when `engine` is closed or freed, or the standby is promoted."""

    def __init__(self, series: Series, root: Folder, engine: Engine, interval: float, failure: Error | None) -> None:
        """`failure` is that of a try which has just been made."""
        self._series, self._root, self._interval = series, root, interval
        self._engine, self._failures = ref(engine), engine.upkeep.failures.standing
        self._newest, self._eager_until = 0, 0.0
        self._worker = Worker(WORK, lambda _: None)
        self._note(failure)
        # Set first, since the watcher may call back before `watch_notices` has returned.
        self._watch: Watch | None = None
        engine.folder.keep(self)
        # It is only a timer, and one that a forked child has too: no notice is ever marked as handled.
        self._watch = engine.control.watch_notices(weakly(self._wake))
        self._wake()

    def _wake(self) -> None:
        if self._watch is not None:
            self._watch.postpone(TAKE_OVER_SECONDS)
            if not self._worker.is_running_elsewhere:
                self._worker.wake(self._follow)

    def _follow(self) -> None:
        try:
            with exclusive(self._root, FOLLOWING_LOCK, wait=False) as ours:
                while ours and not is_stopped() and self._engine() is not None:
                    started = monotonic()
                    rest(max(0.0, started + self._round() * self._interval - monotonic()))
                if not ours:
                    self._note(None)
        except Promoted:
            self._note(None)
            self._stop()
        except Error as error:
            self._note(error)

    def _round(self) -> float:
        """Returns how many intervals after its start the next one is due."""
        started = monotonic()
        try:
            newest = take_newest(self._series, self._root).head.number
        except Error as error:
            # A promotion removes what is being fetched.
            held_state(self._root)
            self._note(error)
            wasted = 0.0 if isinstance(error, UnavailableError) else monotonic() - started
            return max(1.0, min(REST_AFTER_FAILURE * wasted, LONGEST_REST) / self._interval)
        self._note(None)
        if newest != self._newest:
            self._newest, self._eager_until = newest, monotonic() + EAGER_INTERVALS * self._interval
            return 1.0 - SHORT_STEP
        return SHORT_STEP if monotonic() < self._eager_until else 1.0

    def _note(self, failure: Error | None) -> None:
        """For `health`. Only the first of a run of failures is logged."""
        if failure is None or isinstance(failure, ClosedError):
            self._failures.pop(WORK, None)
            return
        if WORK not in self._failures:
            logger().warning("%s stays at the point that it has, and will try again: %s", self._root.path, failure)
        self._failures[WORK] = str(failure)

    def _stop(self) -> None:
        if self._watch is not None:
            self._watch.close()
        self._worker.cancel()

    def close(self) -> None:
        self._stop()
        with suppress(UnavailableError, ClosedError):
            self._worker.wait(Patience(CLOSING_SECONDS))
        self._root.close()

"""Noticing queued jobs, and running them on a background thread.

Every process that runs jobs watches the control page, where each write to the queue leaves a notice. While the queue
has entries each of them tries for the runner's lock a few times a second, and so takes over from one that has died.
"""

from keyrange.errors import ClosedError, Error
from keyrange.host.forks import Unforkable
from keyrange.host.watch import Watch
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine, Home
from keyrange.jobs.queue import QUEUE, JobQueue
from keyrange.meta.names import STORE_PREFIX


class WatchedJobQueue(JobQueue):
    def __init__(self, home: Home, engine: Engine) -> None:
        super().__init__(home, engine)
        # Set first, since the watcher may call `wake` before `watch_notices` has returned.
        self._watch: Watch | None = None
        self._watch = engine.folder.keep(engine.control.watch_notices(self._on_notice))

    def wake(self) -> None:
        if self._watch is None:
            return
        # Read before the queue is, and capped at what is committed: a notice whose write cannot be seen yet must not
        # count as handled.
        seen = min(self._watch.word, self.engine.control.committed)
        if self._scope.find(STORE_PREFIX + QUEUE):
            self.engine.upkeep.in_background("job", QUEUE, self._run)
        else:
            self._watch.handled = seen

    def _on_notice(self) -> None:
        try:
            self.wake()
        except ClosedError:
            pass
        except Error as error:
            logger().warning("the list of jobs cannot be read: %s", error)
            self._wait_for_next_notice()

    def _run(self) -> None:
        try:
            with Unforkable():
                from keyrange.jobs.runner import Runner  # It needs collections, which are slow to import.

            Runner(self).run()
        except Exception:
            self._wait_for_next_notice()
            raise

    def _wait_for_next_notice(self) -> None:
        """Marks the current notice as handled after a failure, which would otherwise recur several times a second."""
        if self._watch is not None:
            self._watch.handled = self._watch.word

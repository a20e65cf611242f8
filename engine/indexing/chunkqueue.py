"""Making chunks in the background, for the collections whose writers or searches ask for that.

Nothing looks for such collections, so a store pays only for those that are in use. One thread takes the small ones
and another the large, so that a small one never waits for a large one's chunks.
"""

from contextlib import suppress
from functools import partial
from time import monotonic

from keyrange.caches import remember
from keyrange.chunks.tuning import MARKS_FOR_WRITERS
from keyrange.errors import ClosedError, Error, NotFoundError
from keyrange.host.threads import rest
from keyrange.indexing.chunking import Chunker
from keyrange.instance.background import logger
from keyrange.instance.engine import Engine
from keyrange.meta.names import prefix_of, subject_of
from keyrange.records.reading import Reading
from keyrange.tables.live import LiveScope

# A collection with more bytes of records than this is large.
LARGE = 16 << 20
# For this many seconds a collection is left alone: after a search has asked, and after a failure.
BUSY_SECONDS, RETRY_SECONDS = 0.25, 30.0
KEPT_DELAYS = 4096
# The thread sleeps this many seconds between its turns, so that a thread which waits for the GIL gets it.
PAUSE_SECONDS = 1e-5


class ChunkQueue:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # For small and for large collections: by the start of its tables' keys, how many marks are worth the work.
        self._waiting: tuple[dict[bytes, int], dict[bytes, int]] = {}, {}
        self._not_before: dict[bytes, float] = {}

    def add(self, start: bytes, least_marks: int) -> None:
        if monotonic() >= self._not_before.get(start, 0):
            # Searches would otherwise ask again and again while the work is under way.
            self._delay(start, BUSY_SECONDS if least_marks < MARKS_FOR_WRITERS else 0)
            self._enter(start, least_marks, is_large=False)

    def _enter(self, start: bytes, least_marks: int, *, is_large: bool) -> None:
        waiting = self._waiting[is_large]
        waiting[start] = min(least_marks, waiting.get(start, least_marks))
        subject = b"\0large chunks" if is_large else b"\0small chunks"
        self._engine.upkeep.in_background("chunking", subject, partial(self._work, is_large))

    def _delay(self, start: bytes, seconds: float) -> None:
        remember(self._not_before, start, monotonic() + seconds, KEPT_DELAYS)

    def _work(self, is_large: bool) -> None:
        waiting = self._waiting[is_large]
        while starts := list(waiting):
            for start in starts:
                try:
                    self._take(start, waiting.pop(start), is_large)
                except NotFoundError:
                    pass  # It has been dropped, or its tenant has moved.
                except ClosedError:
                    raise
                except Error as error:
                    # One tenant's damage, or a full disk, is not raised to whoever calls next.
                    self._engine.upkeep.failures.hand_back(error)
                    logger().warning("%s is searched more slowly for now: %s", subject_of(start), error)
                    self._delay(start, RETRY_SECONDS)

    def _take(self, start: bytes, least_marks: int, is_large: bool) -> None:
        engine, scope = self._engine, LiveScope(self._engine, prefix_of(start))
        if not is_large and Reading(scope.snapshot(), start).records.totals()[1] > LARGE:
            self._enter(start, least_marks, is_large=True)
        # A chunk takes room until what it replaces has been merged away.
        elif engine.upkeep.is_short_of_room():
            self._delay(start, RETRY_SECONDS)
        else:
            Chunker(scope, start, self._pause).update(least_marks, waits=False)

    def _pause(self) -> None:
        rest(PAUSE_SECONDS)
        if self._engine.upkeep.stopped:
            raise ClosedError("the store is closed")


def ask_for_chunks(engine: Engine, start: bytes, least_marks: int) -> None:
    """Returns at once, and never raises: the caller's own work is done, or does not depend on it."""
    if engine.settings.auto_compact and not engine.settings.readonly:
        if engine.chunking is None:
            engine.chunking = ChunkQueue(engine)
        with suppress(Error, RuntimeError):
            engine.chunking.add(start, least_marks)

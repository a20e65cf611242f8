"""Going through a tenant's changes. They are fetched a page at a time, so a slow reader holds no snapshot."""

from collections.abc import Iterator
from datetime import timedelta
from heapq import merge
from itertools import zip_longest
from math import inf
from operator import itemgetter
from time import monotonic
from typing import Self

from keyrange.changes.change import Change, change_of
from keyrange.changes.cursors import StreamPlace, cursor_of, places_in
from keyrange.changes.stream import StoredChange, Stream, lost_place, stream_in
from keyrange.changes.waiting import Seen, sleep, sleep_async
from keyrange.checks import seconds_in
from keyrange.errors import NotFoundError
from keyrange.instance.engine import Home
from keyrange.meta.names import parts_prefix, tenant_name
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope

# An async loop lets other tasks run after this many changes.
CHANGES_PER_TURN = 256

# A change that has been fetched: its stamp, the index of its stream, the change, and the place after it.
Fetched = tuple[int, int, StoredChange, StreamPlace]


def _streams(home: Home, now: SnapshotScope) -> list[Stream | None]:
    """The tenant's own, and then one for each shard if it has had spread collections; None where that is lost."""
    rules = now.standing_rules()
    if rules.history is None or (own := stream_in(now, rules.history)) is None:
        raise NotFoundError(f"tenant {tenant_name(now.prefix)!r} keeps no history; the store's set_history starts one")
    streams: list[Stream | None] = [own]
    for engine in map(home.shard, range(rules.history_parts)):
        part = None if engine is None else LiveScope(engine, parts_prefix(now.prefix)).snapshot()
        streams.append(None if part is None else stream_in(part, rules.history))
    return streams


def cursor_at(home: Home, now: SnapshotScope) -> str:
    return cursor_of(
        StreamPlace() if each is None else each.place_after(each.last_row()) for each in _streams(home, now)
    )


def _start_in(stream: Stream | None, place: StreamPlace | None, from_oldest: bool) -> StreamPlace:
    if stream is None or (place is not None and place.history):
        return place or StreamPlace()
    # A stream that is newer than the cursor is read from the row that it was made with.
    return stream.place_after(stream.last_outdated() if from_oldest else stream.first_row()._replace(stamp=0))


class Changes:
    """A tenant's changes after a cursor, in the order of their commits, for `for` or `async for`.

    It ends when there are no more. It is for one thread or task.
    """

    def __init__(self, scope: LiveScope, after: str | None, wait: float | timedelta | None) -> None:
        self._scope, self._places = scope, [] if after is None else places_in(after)
        # The seconds left to wait, which are none once there has been a change.
        self._wait = seconds_in(wait, "wait") if wait else 0.0
        self._deadline, self._given = inf, 0
        self._seen: list[Seen] = []
        self._texts = [place.text() for place in self._places]
        self._page: Iterator[Change] = iter(())
        self._has_ended = False
        self._fetch()

    @property
    def cursor(self) -> str:
        """Where to go on: after the last change that it has given, or else where it began."""
        return "".join(self._texts)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        while (change := self._next_ready()) is None:
            if not (seconds := self._time_left()):
                raise StopIteration
            sleep(self._seen, seconds)
        return change

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        if self._given % CHANGES_PER_TURN == CHANGES_PER_TURN - 1:
            await sleep_async((), 0)
        while (change := self._next_ready()) is None:
            if not (seconds := self._time_left()):
                raise StopAsyncIteration
            await sleep_async(self._seen, seconds)
        return change

    def _next_ready(self) -> Change | None:
        if self._scope.permit is not None:
            self._scope.check_access()
        change = next(self._page, None)
        if change is None and not self._has_ended and self._fetch():
            change = next(self._page, None)
        self._given += change is not None
        return change

    def _time_left(self) -> float:
        """The wait counts from when it first finds nothing. It ends the iteration once it has run out."""
        self._deadline = min(self._deadline, monotonic() + self._wait)
        left = 0.0 if self._given else max(0.0, self._deadline - monotonic())
        self._has_ended = not left
        return left

    def _fetch(self) -> bool:
        """Takes the next page. Returns whether it has anything."""
        streams, from_oldest = _streams(self._scope.home, self._scope.snapshot()), not self._places
        self._places = [_start_in(stream, place, from_oldest) for stream, place in zip_longest(streams, self._places)]
        self._texts = [place.text() for place in self._places]
        pages, limit = list[list[Fetched]](), inf
        for index, (stream, place) in enumerate(zip_longest(streams, self._places)):
            if stream is not None:
                page, has_more = stream.page_after(place, from_oldest=from_oldest)
                pages.append([(each.stamp, index, each, stream.place_after(each, each.done)) for each in page])
                # Other streams stop there too, so that a record that has moved keeps the order of its changes.
                limit = min(limit, page[-1].stamp) if has_more else limit
            elif place.history:
                raise lost_place(self._scope.prefix)
        self._seen = [Seen(each.now.fileset.control, each.now.tag, each.now.position) for each in filter(None, streams)]
        fetched = [each for each in merge(*pages, key=itemgetter(0)) if each[0] <= limit]
        self._page = _changes_in(fetched, self._places, self._texts)
        return bool(fetched)


def _changes_in(fetched: list[Fetched], places: list[StreamPlace], texts: list[str]) -> Iterator[Change]:
    """Moves `places`, and their `texts`, past each change as it gives that."""
    for _, index, stored, place in fetched:
        text = place.text()
        change = change_of(stored, text if len(texts) == 1 else "".join((*texts[:index], text, *texts[index + 1 :])))
        places[index], texts[index] = place, text
        yield change

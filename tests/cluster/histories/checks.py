"""The cluster's promises. Each check yields a sentence for every breach that it finds in a history."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import accumulate

from .history import READS, WRITES

COPIES = 3
# What a call may take beyond its timeouts: a second to discard a write's pieces, and the rest for a busy machine.
SLACK_SECONDS = 4


class Highest:
    """Of some pairs of a time and a number, the highest number before a given time."""

    def __init__(self, pairs):
        pairs = sorted(pairs)
        self._times = [time for time, _ in pairs]
        self._highest = list(accumulate((number for _, number in pairs), max, initial=-math.inf))

    def before(self, time):
        return self._highest[bisect_left(self._times, time)]


class Order:
    """Where the clock allows a call among `placed`, which are pairs of a call and its place."""

    def __init__(self, placed):
        self._ended = Highest((call.end, place) for call, place in placed if call.ok)
        self._begun = Highest((-call.start, -place) for call, place in placed)

    def after(self, call):
        """The last place of a call that was acknowledged before this one began."""
        return self._ended.before(call.start)

    def before(self, call):
        """The first place of a call that began after this one ended."""
        return -self._begun.before(-call.end)


def _sequences(history):
    """For each numbered kind of write on each tenant: its calls, those whose place is known, and the last place."""
    for tenant, final in history.final.items():
        for operation, last in ("increment", final.counter), ("popitem", final.popped):
            calls = history.of(tenant, operation)
            yield f"{operation} on {tenant}", calls, [(call, call.result) for call in calls if call.ok], last
        # The log also tells where the appends of unknown outcome went.
        calls, places = history.of(tenant, "append"), {id: key for key, id in final.log.items()}
        placed = [(call, call.result if call.ok else places.get(call.id)) for call in calls]
        yield f"append on {tenant}", [], [each for each in placed if each[1]], None


def _unexplained(places, spans):
    """The places that are left over when each (lowest, highest) of `spans` may account for one."""
    spans, available = sorted(spans, reverse=True), []
    for place in sorted(places):
        while spans and spans[-1][0] <= place:
            heapq.heappush(available, spans.pop()[1])
        while available and available[0] < place:
            heapq.heappop(available)
        if available:
            heapq.heappop(available)  # The span that would be the first to become useless.
        else:
            yield place


def _overtaken(history):
    """The calls of `put_many` whose value is still there, though a write begun after their end was acknowledged."""
    for tenant, final in history.final.items():
        calls = {call.id: call for call in history.of(tenant, "put_many")}
        latest = {
            key: call for call in sorted(calls.values(), key=lambda each: each.start) if call.ok for key in call.keys
        }
        for key, newer in latest.items():
            if (holder := calls.get(final.recent.get(key))) and holder.end < newer.start:
                yield holder, f"{holder} holds key {key} over the later {newer}"


def nothing_is_lost(history):
    for name, _, placed, last in _sequences(history):
        for place, count in Counter(place for _, place in placed).items():
            if count > 1:
                yield f"{count} calls of {name} were given {place}"
            if last is not None and place > last:
                yield f"{name} was given {place}, but ends at {last}"
    yield from (sentence for holder, sentence in _overtaken(history) if holder.ok)
    for tenant, final in history.final.items():
        reached = {"read_counter": final.counter, "read_log": max(final.log, default=0)}
        reached["count_records"] = len(final.records)
        for call in history.calls:
            if call.tenant != tenant or not call.ok:
                continue
            if call.operation in reached and call.result > reached[call.operation]:
                yield f"{call} saw more than there is at the end"
            if (
                (call.operation == "append" and final.log.get(call.result) != call.id)
                or (call.operation == "put" and call.id not in final.records)
                or (call.operation == "put_many" and not final.recent.keys() >= set(call.keys))
            ):
                yield f"{call} is not there at the end"


def nothing_is_applied_twice(history):
    """A place that no call was given must be that of a call of unknown outcome, and one that ran at the right time."""
    for name, calls, placed, last in _sequences(history):
        if last is not None:
            order = Order(placed)
            spans = [(order.after(call) + 1, order.before(call) - 1) for call in calls if not call.ok]
            for place in _unexplained(set(range(1, last + 1)) - {place for _, place in placed}, spans):
                yield f"no call of {name} accounts for {place}: one was applied twice, or after it had ended"
    for tenant, final in history.final.items():
        for id, count in Counter(final.log.values()).items():
            if count > 1:
                yield f"{id} was appended {count} times"
        for call in history.of(tenant, "put"):
            if call.ok and call.result is not True:
                yield f"{call} found its own source version"


def nothing_is_invented(history):
    for tenant, final in history.final.items():
        for operation, ids in (
            ("append", final.log.values()),
            ("put_many", final.recent.values()),
            ("put", final.records),
        ):
            for id in set(ids) - {call.id for call in history.of(tenant, operation)}:
                yield f"{tenant} holds {str(id)[:50]}, which no {operation} wrote"


def no_write_lands_late(history):
    """However a call ended, it does not take effect after one that began later."""
    for _, _, placed, _ in _sequences(history):
        order = Order(placed)
        for call, place in placed:
            if (first := order.before(call)) < place:
                yield f"{call} took place {place}, but a call begun after its end took {first}"
    yield from (sentence for holder, sentence in _overtaken(history) if not holder.ok)


def _levels(history):
    """By client, tenant and reading operation, the acknowledged calls whose results show how far that table is."""
    shown_by = {"increment": "read_counter", "append": "read_log"}
    levels = defaultdict(list)
    for call in history.calls:
        operation = shown_by.get(call.operation, call.operation)
        if call.ok and operation in ("read_counter", "read_log", "count_records"):
            levels[call.client, call.tenant, operation].append(call)
    return levels


def _reads_below(calls, evidence):
    seen = Highest((call.end, call.result) for call in evidence)
    return [
        (call, seen.before(call.start))
        for call in calls
        if call.operation in READS and call.result < seen.before(call.start)
    ]


def no_read_goes_backwards(history):
    for calls in _levels(history).values():
        for call, level in _reads_below(calls, [call for call in calls if call.operation in READS]):
            yield f"{call} came after its client had read {level}"


def own_writes_are_read(history):
    for (client, tenant, operation), calls in _levels(history).items():
        if operation == "count_records":
            puts = sorted(call.end for call in history.of(tenant, "put") if call.ok and call.client == client)
            short = [(call, own) for call in calls if call.result < (own := bisect_left(puts, call.start))]
        else:
            short = _reads_below(calls, [call for call in calls if call.operation in WRITES])
        for call, level in short:
            yield f"{call} came after its client's own writes had reached {level}"
    for call in history.calls:
        if call.operation == "get_record" and call.ok and not call.result:
            yield f"{call} missed its client's own {call.keys[0]}"


def catching_up_shows_every_write(history):
    levels = _levels(history)
    for (client, tenant, operation), calls in levels.items():
        others = (call for key, each in levels.items() if key[1:] == (tenant, operation) for call in each)
        finished = Highest((call.end, call.result) for call in others)
        catch_ups = (each for each in history.calls if each.operation == "catch_up" and each.client == client)
        promised = [each._replace(result=finished.before(each.start)) for each in catch_ups if each.ok]
        for call, level in _reads_below(calls, promised):
            yield f"{call} came after a catch_up() that began when {level} had been reached"


def every_call_ends_in_time(history):
    for call in history.calls:
        if call.end - call.start > call.allowed + SLACK_SECONDS:
            yield f"{call} took {call.end - call.start:.1f} s, and its timeouts allow {call.allowed:g}"


def calls_fail_only_as_unavailable(history):
    return (str(call) for call in history.calls if call.outcome == "error")


def stalled(calls, tenants, window):
    """Each (client, tenant, "write" or "read") for which no call both began and succeeded in the window."""
    kinds = {"write": WRITES, "read": READS}
    succeeded = {
        (call.client, call.tenant, kind)
        for call in calls
        if call.ok and window.start <= call.start and call.end <= window.end
        for kind, operations in kinds.items()
        if call.operation in operations
    }
    return sorted(
        {(client, tenant, kind) for client in window.clients for tenant in tenants for kind in kinds} - succeeded
    )


def progress_resumes(history):
    calls = sorted(history.calls, key=lambda call: call.start)
    starts = [call.start for call in calls]
    for window in history.windows:
        within = calls[bisect_left(starts, window.start) : bisect_right(starts, window.end)]
        for client, tenant, kind in stalled(within, history.final, window):
            yield f"{client} could not {kind} on {tenant} for {window.end - window.start:.0f} s {window.name}"


def the_copies_are_equal(history):
    for tenant, final in history.final.items():
        copies = history.copies.get(tenant, {})
        if len(copies) != COPIES:
            yield f"{tenant} has {len(copies)} copies"
        for node, copy in copies.items():
            if different := [name for name in final._fields if getattr(copy, name) != getattr(final, name)]:
                yield f"{node}'s copy of {tenant} differs in {', '.join(different)}"


CHECKS = (
    nothing_is_lost,
    nothing_is_applied_twice,
    nothing_is_invented,
    no_write_lands_late,
    no_read_goes_backwards,
    own_writes_are_read,
    catching_up_shows_every_write,
    every_call_ends_in_time,
    calls_fail_only_as_unavailable,
    progress_resumes,
    the_copies_are_equal,
)


def breaches(history):
    """By the name of each check that fails, what it found."""
    return {check.__name__: found for check in CHECKS if (found := list(check(history)))}

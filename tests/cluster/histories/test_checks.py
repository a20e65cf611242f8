"""Each check passes a sound history, and fails when a breach is planted in it."""

import math

import pytest

from .checks import CHECKS, SLACK_SECONDS, breaches
from .history import Call, Contents, History, Window

UNKNOWN = {"outcome": "unknown", "result": "the write may or may not take effect"}


def call(id, operation, start, result=None, **fields):
    """Its client is the id's letter, and it takes a second."""
    return Call(id, id[0], "t", operation, start, 2, end=start + 1, outcome="ok", result=result)._replace(**fields)


SOUND = [
    call("a1", "increment", 0, 1),
    call("b1", "increment", 2, **UNKNOWN),  # It took effect.
    call("a2", "increment", 4, 3),
    call("b2", "increment", 6, **UNKNOWN),  # It did not.
    call("a3", "increment", 8, 4),
    call("a4", "read_counter", 10, 4),
    call("b3", "read_counter", 10, 3),  # Another client's writes may take a while to show.
    call("b4", "read_counter", 12, 3),
    call("b5", "catch_up", 14),
    call("b6", "read_counter", 16, 4),
    call("a5", "append", 0, 2),
    call("b7", "append", 0.5, 1),  # Calls that overlap may come in either order.
    call("b8", "append", 2, **UNKNOWN),
    call("a6", "append", 4, 4),
    call("a7", "read_log", 6, 4),
    call("a8", "popitem", 0, 1),
    call("b9", "popitem", 2, 2),
    call("b10", "put_many", 0, keys=[1, 2], **UNKNOWN),
    call("a9", "put_many", 2, keys=[2, 3]),
    call("a10", "put_many", 4, keys=[3, 4]),
    call("a11", "put", 0, True),
    call("b11", "put", 0, **UNKNOWN),
    call("a12", "count_records", 2, 1),
    call("a13", "get_record", 2, True, keys=["a11"]),
]
LOG, RECENT = {1: "b7", 2: "a5", 3: "b8", 4: "a6"}, {1: "b10", 2: "a9", 3: "a10", 4: "a10"}
FINAL = Contents(counter=4, log=LOG, popped=2, recent=RECENT, records={"a11", "b11"})


def history(changed=(), added=(), copies=None, windows=(), **contents):
    final = FINAL._replace(**contents)
    calls = [each._replace(**dict(changed).get(each.id, {})) for each in SOUND]
    copies = dict.fromkeys("xyz", final) if copies is None else copies
    return History([*calls, *added], {"t": final}, {"t": copies}, [Window("at all", "ab", 0, 20), *windows])


def result(**by_id):
    return {id: {"result": value} for id, value in by_id.items()}


PLANTED = {
    "nothing_is_lost": {
        "the last increment": history(added=[call("a20", "increment", 20, 5)]),
        "an increment whose number is given again": history(added=[call("a20", "increment", 8, 4)]),
        "a pop whose item comes back": history(popped=1),
        "an append": history(log={1: "b7", 3: "b8", 4: "a6"}),
        "a record": history(records={"b11"}),
        "a row": history(recent={1: "b10", 2: "a9", 3: "a10"}),
        "the overwriting of a row": history(recent=RECENT | {3: "a9"}),
        "what a read has seen": history(added=[call("c1", "count_records", 20, 3)]),
    },
    "nothing_is_applied_twice": {
        "an increment, though an earlier one is unaccounted for": history(counter=5),
        "an increment of unknown outcome": history(result(a2=4, a3=5, a4=5, b6=5), counter=5),
        "a pop": history(popped=3),
        "a pop in the middle": history(result(b9=3), popped=3),
        "an append": history(added=[call("c1", "append", 9, **UNKNOWN)], log=LOG | {5: "c1", 6: "c1"}),
        "a put with a source version": history(result(a11=False)),
    },
    "nothing_is_invented": {"a record": history(records={"a11", "b11", "stray"})},
    "no_write_lands_late": {
        "an append": history(result(a6=3), log=LOG | {3: "a6", 4: "b8"}),
        "a row over a newer one": history(recent=RECENT | {2: "b10"}),
        "an acknowledged pop": history(result(a8=2, b9=1)),
    },
    "no_read_goes_backwards": {
        "a counter": history(result(b4=2)),
        "a search": history(added=[call("c1", "count_records", 4, 2), call("c2", "count_records", 6, 1)]),
    },
    "own_writes_are_read": {
        "an increment": history(result(a4=3)),
        "an append": history(result(a7=3)),
        "a search": history(result(a12=0)),
        "a record": history(result(a13=False)),
    },
    "catching_up_shows_every_write": {"another client's increment": history(result(b6=3))},
    "every_call_ends_in_time": {
        "a slow one": history({"b6": {"end": 16 + 2 + SLACK_SECONDS + 0.1}}),
        "one that never ends": history({"b6": {"end": math.inf, "outcome": "running", "result": None}}),
    },
    "calls_fail_only_as_unavailable": {"a KeyError": history({"b6": {"outcome": "error", "result": "KeyError()"}})},
    "progress_resumes": {
        "only reads": history(windows=[Window("after a fault", "a", 9.5, 20)]),
        "only writes that fail": history(windows=[Window("after a fault", "b", 5, 20)]),
        "a client that is silent": history(windows=[Window("after a fault", "abc", 0, 20)]),
    },
    "the_copies_are_equal": {
        "one differs": history(copies={"x": FINAL, "y": FINAL, "z": FINAL._replace(counter=3)}),
        "one is missing": history(copies={"x": FINAL, "y": FINAL}),
    },
}


def test_a_sound_history_passes():
    assert breaches(history()) == {}


def test_calls_of_unknown_outcome_are_matched_to_places_so_that_all_fit():
    """The long call could account for either gap, and must be left for the one that the short call cannot."""
    long, short = call("c1", "popitem", 4, end=20, allowed=20, **UNKNOWN), call("c2", "popitem", 4.5, **UNKNOWN)
    assert breaches(history(added=[long, short, call("c3", "popitem", 8, 4)], popped=5)) == {}


@pytest.mark.parametrize(("check", "case"), [(check, case) for check, cases in PLANTED.items() for case in cases])
def test_a_planted_breach_fails_its_check_and_no_other(check, case):
    assert list(breaches(PLANTED[check][case])) == [check]


def test_every_check_has_a_breach_planted_for_it():
    assert set(PLANTED) == {check.__name__ for check in CHECKS}

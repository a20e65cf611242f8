"""What Python's hosts do to a library, all at once and at every line. test_mutants.py shows that it finds faults."""

import gc
import signal

import pytest
from children import in_child
from hostile import interrupt, overtake_each_line_of_a_read, strike_each_line, threads_against_the_model
from scale import rounds

import keyrange

# Only to end a hang. Under AddressSanitizer the longest takes some minutes.
SECONDS = 3000
# With the stride at which `make test` strikes their lines. A load of records and a compaction repeat most of a load's.
CALLS = {
    "first put": 1,
    "put that rotates": 1,
    "large batch": 3,
    "put under a quota": 1,
    "load": 3,
    "flush": 3,
    "close": 1,
    "collection put": 5,
    "collection load": 23,
    "compact": 11,
}


@pytest.mark.parametrize("seed", range(rounds(2, 12)))
def test_threads_finalizers_exceptions_and_forks_against_the_model(folder, seed):
    in_child(lambda: threads_against_the_model(folder, seed, phases=rounds(2, 6), steps=25), seconds=SECONDS)


@pytest.mark.parametrize("kind", CALLS)
def test_an_exception_at_any_line_leaves_nothing_held_and_the_write_whole_or_absent(folder, kind):
    lines = in_child(strike_each_line, folder, kind, lambda _: interrupt(), rounds(CALLS[kind], 1), seconds=SECONDS)
    assert len(lines) > 50


def test_a_read_that_is_overtaken_at_any_line_gives_the_last_write(folder):
    assert len(in_child(overtake_each_line_of_a_read, folder, seconds=SECONDS)) > 5


def signal_self(_):
    signal.raise_signal(signal.SIGUSR1)


def write_a_checkpoint(subject):
    """Large enough to rotate the log, and under a rate, so that it needs every lock that a put can."""
    try:
        for table in subject.store.tenant("checkpoints").table("t"), subject.limited:
            table.put(b"checkpoint", bytes(2500))
            assert table[b"checkpoint"] == bytes(2500)
    except keyrange.ClosedError:
        assert subject.store._engine.closed


def as_a_finalizer(subject):
    if gc.isenabled():
        write_a_checkpoint(subject)


def close(subject):
    subject.store.close()


# What strikes a line, and the signal's handler.
INTRUDERS = {
    "handler that writes": (signal_self, write_a_checkpoint),
    "handler that closes": (signal_self, close),
    "finalizer that writes": (as_a_finalizer, None),
    # A tracer runs even where handlers and finalizers are put off.
    "debugger that closes": (close, None),
}


@pytest.mark.parametrize("intruder", INTRUDERS)
@pytest.mark.parametrize("kind", ["put that rotates", "put under a quota", "load", "close"])
def test_the_store_can_be_used_from_any_line_of_one_of_its_calls(folder, kind, intruder):
    stride = rounds(17 if kind == "load" else 7, 1)
    strike, handler = INTRUDERS[intruder]
    assert len(in_child(strike_each_line, folder, kind, strike, stride, handler, seconds=SECONDS)) > 15

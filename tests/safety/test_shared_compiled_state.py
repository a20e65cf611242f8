"""Records and searches while other code runs in the middle of a call, as a thread or a signal handler can."""

import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import count

import pytest

from keyrange import Column, InvalidInputError

# In a new interpreter, because a process folds each character only once and a fork would inherit the result.
FOLDING_UNDER_A_FAILING_HANDLER = """
import sys
from keyrange.search.text.analysis.folding import TextFolding
from keyrange.search.text.analysis.tokens import Analyzer

analyzer = Analyzer(2, [], 1, b"")

def fail_inside_fold(frame, event, argument):
    if event == "call" and frame.f_back.f_code is TextFolding.fold.__code__:
        raise KeyError("from a signal handler")

text, term = sys.argv[1:]
sys.setprofile(fail_inside_fold)
try:
    print("lost", analyzer.plain_terms(text.encode(), True))
except KeyError:
    print("raised")
sys.setprofile(None)
print(analyzer.plain_terms(text.encode(), True) == [term.encode()])
"""


@pytest.mark.parametrize(("text", "term"), [("École", "ecole"), ("Москва", "москва")], ids=["latin", "cyrillic"])
def test_an_error_while_folding_reaches_the_caller_and_spoils_no_later_text(text, term):
    command = [sys.executable, "-c", FOLDING_UNDER_A_FAILING_HANDLER, text, term]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == ["raised", "True"]


def interrupted(function, moment, intruder):
    """Calls `function`, and `intruder` in the middle of it. Returns the result, and whether the `moment` came.

    Python switches threads and runs signal handlers when a function starts and when a built-in one returns. These
    moments are numbered, so that a test can try each in turn.
    """
    moments = count()

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            intruder()

    sys.setprofile(watch)
    try:
        result = function()
    finally:
        sys.setprofile(None)
    return result, next(moments) > moment


@pytest.fixture
def things(store):
    things = store.tenant("acme").create_collection("things", [Column("embedding", "vector", dims=3)])
    things.put_many({"a": {"embedding": [1, 0, 0]}, "b": {"embedding": [0, 1, 0]}})
    return things


@pytest.mark.parametrize("changed", [[1, 1], [1, 1, 1, 1]], ids=["shrinks", "grows"])
def test_a_list_that_changes_size_during_a_put_spoils_no_search(things, changed):
    for moment in count():
        vector, came = [0, 0, 1], True
        put = partial(things.put, "c", {"embedding": vector})
        with suppress(InvalidInputError):
            _, came = interrupted(put, moment, partial(vector.__setitem__, slice(None), changed))
        assert things.search(vector=[1, 0, 0])[0].id == "a"
        if not came:
            break


def test_two_threads_may_ask_for_the_cursor_of_one_page(things):
    def first_page():
        return things.search(vector=[1, 0, 0], limit=1)

    expected = first_page().cursor
    for moment in count():
        ask = partial(getattr, first_page(), "cursor")
        cursor, came = interrupted(ask, moment, ask)
        assert cursor == expected
        if not came:
            break

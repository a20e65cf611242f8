"""A release's pickles load to equal values.

A pickle names the module of each class in it. If a class moves, its old module must stay and import it, even though
that module is not public.
"""

import pickle

import pytest

import keyrange
from keyrange import Hit, Page, Point
from keyrange.testing import ModelStore

from .picklable import ERRORS, PROTOCOLS, VALUES
from .shops import SHOPS, ids


@pytest.fixture
def loaded(release):
    """Gives the value of this name, once from each protocol."""
    return lambda name: [pickle.loads((release / f"pickles/{each}/{name}").read_bytes()) for each in PROTOCOLS]


@pytest.fixture
def spread(copy_of):
    """The store that the pickled pages and the plan came from."""
    with keyrange.open_sharded(copy_of("shops-spread") / "store", readonly=True) as store:
        yield store


@pytest.mark.parametrize("name", VALUES)
def test_a_value(loaded, name):
    expected = VALUES[name]
    for value in loaded(name):
        # Named tuples are equal to any tuples of the same items, so `repr` compares the classes of the inner ones.
        assert (type(value), value, repr(value)) == (type(expected), expected, repr(expected))


@pytest.mark.parametrize("name", ERRORS)
def test_an_error(loaded, name):
    expected = ERRORS[name]
    for error in loaded(name):
        assert (type(error), error.args, str(error)) == (type(expected), expected.args, str(expected))
        for attribute in "column", "quota", "limit", "used", "retry_after", "errno", "filename":
            assert getattr(error, attribute, None) == getattr(expected, attribute, None)


@pytest.mark.parametrize(
    ("name", "bases", "message"),
    [
        ("timed out", [keyrange.UnavailableError], "shard 0 did not answer within the timeout"),
        ("missing extra", [keyrange.Error, ImportError], "this needs the package nats; in the checkout, run: pip"),
    ],
)
def test_an_error_whose_class_is_not_exported(loaded, name, bases, message):
    for error in loaded(name):
        assert all(isinstance(error, base) for base in bases) and str(error).startswith(message)


def test_a_page_has_its_hits_and_leads_to_the_next(loaded, spread):
    hits = [
        Hit("b", {"size": 1}, 0.0, 0.9186287935131804),
        Hit("d", {"size": 0}, 222390.1604670658, 0.8025914722273051),
    ]
    shops = spread.tenant("acme").collection("shops")
    for page in loaded("page"):
        assert (type(page), page) == (Page, hits)
        assert ids(shops.search("coffee", near=Point(lat=51, lon=10), after=page.cursor)) == "fhjl"


def test_a_last_page_has_no_cursor(loaded):
    record = {column: value for column, value in SHOPS["a"].items() if column != "meaning"}
    for page in loaded("last page"):
        assert (type(page), page, page.cursor) == (Page, [Hit("a", record)], None)


def test_a_reshard_plan(loaded, spread):
    fresh = spread.plan_reshard(4)
    for plan in loaded("reshard plan"):
        assert plan.before == [(1, 2, 206), (0, 5, 484), (0, 5, 439)]
        assert plan.after == [(1, 2, 206), (0, 3, 292), (0, 5, 439), (0, 2, 192)]
        assert (plan.moves.tenants, plan.moves.records, plan.moving_bytes) == (0, 2, 192)
        for part, fresh_part in (plan, fresh), (plan.moves, fresh.moves), (plan.after[0], fresh.after[0]):
            assert type(part) is type(fresh_part)


def test_a_replica_s_status(loaded):
    expected = {"shard": 0, "node": "node-0", "status": "serving", "applied": 0, "lag": 0, "leaving": False}
    assert [status._asdict() for status in loaded("replica status")] == [expected] * len(PROTOCOLS)


def test_a_model_store(loaded):
    for model in loaded("model"):
        assert (type(model), dict(model.tenant("acme").table("rows", keys="str"))) == (ModelStore, {"key": b"value"})

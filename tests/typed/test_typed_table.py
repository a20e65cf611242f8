"""A table's handle with a class, on every kind of store."""

import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import msgspec
import pydantic
import pytest

import keyrange
from keyrange import ABSENT, InvalidInputError

FUTURE = datetime(2100, 1, 1, tzinfo=UTC)


@dataclass
class Order:
    total: Decimal
    notes: list[str] = field(default_factory=list)


ONE, TWO, MISFIT = Order(Decimal(1)), Order(Decimal(2), ["late"]), Order(Decimal(3), [4])


@pytest.fixture
def orders(acme):
    return acme.table("orders", keys=int, values=Order)


@pytest.fixture
def rows(acme, orders):
    return acme.table("orders", values="msgpack")


def test_every_method_converts(orders, rows):
    assert isinstance(orders, keyrange.Table) and not orders
    assert (orders.name, orders.key_type, orders.value_type, orders.ttl) == ("orders", "int", "msgpack", None)
    assert orders.append(ONE) == 1
    orders[2] = TWO
    orders.put_many({3: ONE}), orders.update([(4, TWO)]), orders.load([(5, ONE)])
    assert [orders.setdefault(6, TWO), orders.setdefault(6, ONE), orders.setdefault(6)] == [TWO] * 3
    assert rows[2] == {"total": "2", "notes": ["late"]}
    assert (orders[1], orders.get(2), orders.get(9, 0), orders.get_many(iter([2, 9]))) == (ONE, TWO, 0, [TWO, None])
    assert list(orders.scan(2, 5, reverse=True, limit=2)) == [(4, TWO), (3, ONE)]
    assert list(orders.values()) == list(reversed(orders.values()))[::-1] == [ONE, TWO] * 3
    assert list(orders) == list(reversed(orders))[::-1] == [1, 2, 3, 4, 5, 6]
    assert (orders.popitem(), orders.pop(5), orders.pop(5, None)) == ((6, TWO), ONE, None)
    assert (len(orders), orders.count(2), 4 in orders, (4, TWO) in orders.items()) == (4, 3, True, True)
    orders.delete(1), orders.delete(2), orders.delete_range(4)
    assert dict(orders.items()) == {3: ONE}
    orders.clear()
    for missing in orders.popitem, lambda: orders.pop(3), lambda: orders[3]:
        with pytest.raises(KeyError):
            missing()


def test_the_calls_that_only_a_local_table_has(store):
    orders = store.tenant("acme").table("orders", keys=int, values=Order, ttl=math.inf, compress=True)
    orders.append(ONE, FUTURE), orders.put(2, ONE, FUTURE), orders.put_many({3: ONE}, FUTURE)
    orders.load({4: ONE}, FUTURE), orders.put_many({5: ONE, 6: ONE})
    assert orders.touch(5, FUTURE) and orders.compare_and_set(6, ONE, TWO, FUTURE)
    assert orders.compare_and_set(7, ABSENT, TWO, FUTURE)
    assert list(map(orders.expires, orders)) == [FUTURE] * 7
    orders.delete_many(range(7))
    assert list(orders) == [7]


def test_a_refusal_names_the_field_and_changes_nothing(orders):
    orders[1] = ONE
    for write in (
        lambda: orders.put(1, MISFIT),
        lambda: orders.put_many({1: TWO, 2: MISFIT}),
        lambda: orders.load({1: TWO, 2: MISFIT}),
        lambda: orders.append(MISFIT),
        lambda: orders.setdefault(2, MISFIT),
        lambda: orders.compare_and_set(1, ONE, MISFIT),
    ):
        with pytest.raises(InvalidInputError, match=r"'orders'.* does not fit Order: field `notes\[0\]`") as caught:
            write()
        assert isinstance(caught.value, TypeError)
    assert dict(orders.items()) == {1: ONE}


def test_a_stored_row_that_does_not_fit_is_named_and_kept(orders, rows):
    rows[7] = {"total": "much"}
    for read in (
        lambda: orders[7],
        lambda: orders.get_many([7]),
        lambda: list(orders.values()),
        lambda: orders.pop(7),
        orders.popitem,
        lambda: orders.compare_and_set(7, ONE, TWO),
    ):
        with pytest.raises(
            InvalidInputError, match=r"stored row at key 7 in tenant 'acme', table 'orders'.* field `total`"
        ):
            read()
    orders[8] = ONE
    scan = orders.scan()
    with pytest.raises(InvalidInputError):
        next(scan)
    assert next(scan) == (8, ONE) and 7 in orders
    del orders[7]
    assert list(rows) == [8]


def test_compare_and_set_sees_an_old_row_as_the_class_does(orders, rows):
    rows[1] = {"total": "1.0", "removed": True}
    assert not orders.compare_and_set(1, TWO, ONE) and not orders.compare_and_set(1, ABSENT, ONE)
    assert orders.compare_and_set(1, ONE, TWO) and orders[1] == TWO
    assert orders.compare_and_set(1, TWO, ABSENT) and not orders.compare_and_set(1, TWO, ONE)
    assert not orders


def test_compare_and_set_needs_no_equality_and_survives_a_validator_that_changes_its_input(store):
    class Reading(pydantic.BaseModel):
        level: float

        @pydantic.model_validator(mode="before")
        @classmethod
        def consume(cls, given):
            return {"level": given.pop("level")}

    readings = store.tenant("acme").table("readings", keys=int, values=Reading)
    readings[1] = Reading(level=math.nan)
    assert readings.compare_and_set(1, readings[1], Reading(level=1)) and readings.pop(1) == Reading(level=1)


def test_racing_calls_lose_and_double_nothing(store):
    acme = store.tenant("acme")
    orders, sums = acme.table("orders", keys=int, values=Order), acme.table("sums", keys=str, values=Decimal)
    queue = acme.table("queue", keys=int, values=UUID)
    orders[0] = Order(Decimal(0))
    queue.put_many((number, UUID(int=number)) for number in range(200))

    def work(_):
        while not orders.compare_and_set(0, old := orders[0], replace(old, total=old.total + 1)):
            pass
        sums.increment("all", Decimal("0.1"))
        return queue.popitem()[1].int

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(work, range(200))) == list(range(200))
    finally:
        sys.setswitchinterval(interval)
    assert (orders[0].total, sums["all"]) == (200, 20)


@pytest.mark.parametrize(("kind", "wrong"), [(int, 0.5), (float, "1"), (Decimal, 0.5)])
def test_increment_gives_the_class_and_keeps_the_expiry(store, kind, wrong):
    sums = store.tenant("acme").table("sums", keys=str, values=kind, ttl=60)
    totals = [sums.increment("a", ttl=FUTURE), sums.increment("a", kind(2))]
    assert totals == [1, 3] and set(map(type, totals)) == {kind} and sums.expires("a") == FUTURE
    with pytest.raises(TypeError):
        sums.increment("a", wrong)
    assert sums["a"] == 3


def test_increment_keeps_to_a_constraint(store):
    stock = store.tenant("acme").table("stock", keys=str, values=Annotated[int, msgspec.Meta(ge=0)])
    assert stock.increment("pens") == 1
    with pytest.raises(InvalidInputError, match=">= 0"):
        stock.increment("pens", -2)
    assert stock["pens"] == 1


def test_a_store_loads_a_typed_table(anywhere, orders):
    anywhere.load([(orders, {1: ONE})])
    with pytest.raises(InvalidInputError, match="notes"):
        anywhere.load([(orders, [(2, TWO), (3, MISFIT)])])
    assert dict(orders.items()) == {1: ONE}


def test_snapshots_and_transactions_take_a_class(local):
    acme = local.tenant("acme")
    acme.table("orders", keys=int, values=Order)[1] = ONE
    with acme.snapshot() as snapshot, acme.transaction() as transaction:
        inside, before = transaction.table("orders", values=Order), snapshot.table("orders", values=Order)
        inside[2] = inside.pop(1)
        assert inside.compare_and_set(2, ONE, TWO) and dict(before.items()) == {1: ONE}
        with pytest.raises(keyrange.ReadOnlyError):
            before.pop(1)
    assert dict(acme.table("orders", values=Order).items()) == {2: TWO}


def test_table_checks_its_classes_before_it_creates_anything(acme):
    for types in {"values": complex}, {"values": 5}, {"keys": list[int], "values": Order}:
        with pytest.raises(TypeError):
            acme.table("t", **types)
    with pytest.raises(keyrange.NotFoundError):
        acme.table("t", values=Order, create=False)
    assert acme.tables() == []
    assert acme.table("t", keys=tuple[str, int], values=bytes).value_type == "bytes"
    with pytest.raises(InvalidInputError, match="has values='bytes'"):
        acme.table("t", values=Order)


def test_a_pickle_holds_the_table_and_the_class(acme):
    prices = acme.table("prices", keys=str, values=list[Decimal])
    prices["pen"] = [Decimal("1.50")]
    assert pickle.loads(pickle.dumps(prices))["pen"] == [Decimal("1.50")]


def test_the_libraries_are_imported_only_when_they_are_needed(folder):
    program = """
import sys, keyrange
with keyrange.open(sys.argv[1]) as store:
    store.tenant("acme").table("plain", keys=tuple[str, int], values=bytes)["a", 1] = b""
    assert not {"msgspec", "pydantic"} & set(sys.modules)
    store.tenant("acme").table("typed", keys=str, values=set[int])["a"] = {1}
    assert {"msgspec", "pydantic"} & set(sys.modules) == {"msgspec"}
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_decimal_increment_keeps_an_expiry_that_changes_meanwhile(store, monkeypatch):
    table = store.tenant("acme").table("spent", keys=str, values=Decimal, ttl=60)
    table["ada"] = Decimal("1" * 40)
    swap = table._rows._atomically

    def touch_first(_, *arguments):
        monkeypatch.undo()
        table.touch("ada", 3600)
        expiries.append(table.expires("ada"))
        return swap(*arguments)

    expiries = []
    monkeypatch.setattr(type(table._rows), "_atomically", touch_first)
    assert table.increment("ada", Decimal("0.5")) == Decimal("1" * 40 + ".5")
    assert [table.expires("ada")] == expiries


def test_an_increment_of_a_row_that_does_not_fit_changes_nothing(store):
    plain = store.tenant("acme").table("t", keys=str, values="msgpack")
    plain["k"] = 1.5
    with pytest.raises(TypeError, match="stored row"):
        store.tenant("acme").table("t", values=int).increment("k")
    assert plain["k"] == 1.5


def test_a_key_error_from_the_class_does_not_pass_for_a_missing_row(store):
    @dataclass
    class Priced:
        currency: str

        def __post_init__(self):
            self.currency = {"EUR": "EUR"}[self.currency]

    store.tenant("acme").table("t", keys=str, values="msgpack")["k"] = {"currency": "DEM"}
    with pytest.raises(TypeError, match=r"key 'k'.*DEM"):
        store.tenant("acme").table("t", values=Priced)["k"]

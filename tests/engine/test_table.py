import enum
import math
from collections import OrderedDict
from collections.abc import MutableMapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stores import rows

import keyrange
from keyrange.encoding.tuples import pack_tuple, unpack_tuple
from keyrange.testing import key_order, strategies


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_it_behaves_as_a_dict(events):
    assert isinstance(events, MutableMapping) and not events
    events[b"b"] = b"2"
    events.update({b"a": b"1", b"": b""})
    assert events == {b"": b"", b"a": b"1", b"b": b"2"}
    assert list(reversed(events)) == [b"b", b"a", b""]
    assert list(events.items()) == list(zip(events.keys(), events.values(), strict=True))
    assert (b"a", b"1") in events.items() and b"2" in events.values() and b"" in events
    del events[b"a"]
    for missing in events.__getitem__, events.__delitem__, events.pop:
        with pytest.raises(KeyError):
            missing(b"a")
    assert events.get_many([b"b", b"a", b"b"], default=0) == [b"2", 0, b"2"]
    assert events.popitem() == (b"b", b"2")


def test_buffers_are_copied_in_and_results_are_owned(anywhere, events):
    key = bytearray(b"k")
    events.put(key, memoryview(b"-v-")[1:2])
    key[0] = 0
    pairs = list(events.scan())
    anywhere.close()
    assert pairs == [(b"k", b"v")] and type(pairs[0][1]) is bytes


def test_pairs_that_the_caller_keeps_are_not_reused(events):
    events.put_many(rows(10))
    assert [pair for number, pair in enumerate(events.scan()) if number % 2] == rows(10)[1::2]


@pytest.mark.parametrize(
    ("keys", "values", "key", "value", "error"),
    [
        ("bytes", "bytes", "k", b"", TypeError),
        ("bytes", "bytes", 3, b"", TypeError),
        ("bytes", "bytes", b"k", None, TypeError),
        ("bytes", "bytes", b"k" * 4097, b"", ValueError),
        ("str", "bytes", b"k", b"", TypeError),
        ("str", "bytes", "é" * 2049, b"", ValueError),
        ("str", "bytes", "\udc00", b"", ValueError),
        ("tuple", "bytes", [1], b"", TypeError),
        ("tuple", "bytes", ((1,),), b"", TypeError),
        ("tuple", "bytes", (math.nan,), b"", ValueError),
        ("tuple", "bytes", (datetime(2026, 1, 1),), b"", ValueError),
        ("tuple", "bytes", (1 << 3000,), b"", ValueError),
        ("tuple", "bytes", (1,) * 3000, b"", ValueError),
        ("bytes", "msgpack", b"k", (1, 2), TypeError),
        ("bytes", "msgpack", b"k", {(1, 2): 3}, TypeError),
        ("bytes", "msgpack", b"k", {1}, TypeError),
        ("bytes", "msgpack", b"k", OrderedDict(), TypeError),
        ("bytes", "msgpack", b"k", 1 << 64, ValueError),
        ("bytes", "msgpack", b"k", ["\ud800"], ValueError),
        ("bytes", "msgpack", b"k", datetime(2026, 1, 1), ValueError),
        ("bytes", "msgpack", b"k", datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), ValueError),
        ("bytes", "msgpack", b"k", nested(101), ValueError),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_bad_rows_are_refused_with_their_whole_batch(acme, keys, values, key, value, error):
    table = acme.table("t", keys=keys, values=values)
    good = {"bytes": b"good", "str": "good", "tuple": ("good",)}[keys], b""
    for write in (table.put_many, table.load, lambda pairs: table.put(*pairs[1])):
        with pytest.raises(error) as raised:
            write([good, (key, value)])
        assert error is TypeError or isinstance(raised.value, keyrange.InvalidInputError)
    assert not table


def test_sizes_up_to_the_limits_work_and_no_further(store, table):
    largest = bytes(64 << 20)
    table.put(b"\xff" * 4096, largest)
    with pytest.raises(keyrange.InvalidInputError, match="64 MiB"):
        table.put(b"k", largest + b"!")
    with pytest.raises(keyrange.InvalidInputError, match="256 MiB"):
        table.put_many((b"%d" % number, largest) for number in range(10**9))
    store.compact()
    assert list(table.scan(prefix=b"\xff" * 4096)) == [(b"\xff" * 4096, largest)]
    assert len(table) == 1


def test_a_value_that_would_explode_is_refused_quickly(acme):
    bomb = [bytes(1000)]
    for _ in range(60):
        bomb = [bomb, bomb]
    with pytest.raises(keyrange.InvalidInputError, match="64 MiB"):
        acme.table("t", values="msgpack").put(b"k", bomb)


def test_bad_bounds_are_refused(events):
    events.put(b"k", b"v")
    for error, call in (
        (keyrange.InvalidInputError, events.delete_range),
        (keyrange.InvalidInputError, lambda: events.scan(limit=-1)),
        (TypeError, lambda: events.scan(limit=1.5)),
        (TypeError, lambda: events.scan(prefix="k")),
        (TypeError, lambda: events.get_many(b"k")),
    ):
        with pytest.raises(error):
            call()
    events.delete_range(b"z", b"a")
    assert len(events) == 1


@given(strategies.values("msgpack"))
def test_msgpack_values_read_back(acme, value):
    table = acme.table("t", values="msgpack")
    table.put(b"k", [value, nested(90)])
    assert table[b"k"] == [value, nested(90)]


ELEMENTS = [
    *(None, b"", b"\0", b"\0\xff", b"\1", "", "\0", "a", "é", "\U0001f600"),
    *(-(1 << 2000), -(1 << 64), 1 - (1 << 64), -256, -255, -1, 0, 1, 255, 256, (1 << 64) - 1, 1 << 64, 1 << 2000),
    *(-math.inf, -1.0, 0.0, 5e-324, 1.0, math.inf, False, True, UUID(int=0), UUID(int=1 << 127)),
    *(datetime.min.replace(tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
]


def test_tuple_elements_order_by_type_and_then_by_value(acme):
    table = acme.table("t", keys="tuple")
    table.put_many(((element,), b"") for element in reversed(ELEMENTS))
    assert [(type(key[0]), key[0]) for key in table] == [(type(element), element) for element in ELEMENTS]


def test_equal_elements_are_one_key():
    class Colour(enum.StrEnum):
        RED = "red"

    noon = datetime(2026, 1, 1, 12, tzinfo=UTC)
    same = -0.0, noon.astimezone(timezone(timedelta(hours=8))), Colour.RED, bytearray(b"x")
    assert pack_tuple(same) == pack_tuple((0.0, noon, "red", b"x"))


@given(st.lists(strategies.keys("tuple"), min_size=2, max_size=6))
def test_tuples_sort_as_their_bytes_do(keys):
    decoded = [unpack_tuple(packed) for packed in sorted(map(pack_tuple, keys))]
    assert list(map(key_order, decoded)) == sorted(map(key_order, keys))


def test_a_tuple_prefix_matches_whole_elements(acme):
    table = acme.table("t", keys="tuple")
    table.put_many((key, b"") for key in [("a",), ("a", 1), ("a\0",), ("ab",), ("ab", 1)])
    assert [key for key, _ in table.scan(prefix=("a",), reverse=True)] == [("a", 1), ("a",)]


def test_the_longest_tuple_is_a_prefix(acme):
    table, longest = acme.table("t", keys="tuple"), ("x" * 4094,)
    table.put_many({longest: b"", ("x" * 4093 + "y",): b""})
    assert list(table.scan(prefix=longest)) == [(longest, b"")]


def test_pop_and_setdefault_have_one_winner(events):
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda number: events.setdefault(b"k", b"%d" % number), range(12)))) == 1
        assert sum(threads.map(lambda _: events.pop(b"k", None) is not None, range(12))) == 1


def test_a_table_keeps_its_types_and_a_dropped_one_stays_dead(anywhere, acme):
    table = acme.table("t", keys="str")
    table.update(a=b"1", b=b"2", c=b"3")
    table.delete_range("b", "c")
    assert (list(acme.table("t")), table.count(prefix="a"), acme.usage().records) == (["a", "c"], 1, 2)
    assert (acme.tables(), anywhere.tenants()) == (["t"], ["acme"])
    with pytest.raises(keyrange.InvalidInputError, match="keys='str'"):
        acme.table("t", keys="tuple")
    acme.drop_table("t")
    assert anywhere.tenants() == []
    for missing in lambda: acme.table("t", create=False), lambda: anywhere.tenant("acme", create=False):
        with pytest.raises(keyrange.NotFoundError):
            missing()
    assert len(acme.table("t", keys="str")) == 0
    for dead in lambda: table.get("a"), lambda: table.put("a", b""):
        with pytest.raises(keyrange.NotFoundError):
            dead()


@pytest.mark.parametrize("place", ["log", "keyfile"])
def test_prefix_scans_around_00_and_ff(store, table, place):
    alphabet = b"", b"\0", b"a", b"\xff"
    keys = sorted({a + b + c for a in alphabet for b in alphabet for c in alphabet})
    table.put_many((key, key) for key in keys)
    store.tenant("acm").table("eevents").put(b"a", b"a neighbour's")
    if place == "keyfile":
        store.compact()
    for prefix in keys:
        expected = [(key, key) for key in keys if key.startswith(prefix)]
        assert list(table.scan(prefix=prefix, reverse=True)) == expected[::-1]
        assert table.count(prefix=prefix) == len(expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_is_unmoved_by_writes_and_scans_made_during_it(events, reverse):
    events.put_many(rows(2000))
    seen = []
    for key, value in events.scan(reverse=reverse):
        seen.append((key, value))
        if len(seen) % 41 > 1:
            continue
        events.put(key + b"+", b"")
        events.put(b"key001000", b"changed")
        assert next(events.scan(key + b"+"))[0] == key + b"+"
    assert seen == sorted(rows(2000), reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_queue_sees_rows_put_behind_its_deleted_end(store, table, reverse):
    table.load(rows(300))
    expected = sorted(rows(300), reverse=reverse)
    for turn in range(400):
        if turn % 4 == 3:
            late = b"key%06d+" % (299 - turn // 9 if reverse else turn // 9), b"late"
            table.put(*late)
            expected = sorted({*expected, late}, reverse=reverse)
        if turn == 200:
            frozen, frozen_first = store.tenant("acme").snapshot().table("events"), expected[0]
        assert next(table.scan(reverse=reverse)) == expected[0]
        table.delete(expected.pop(0)[0])
    assert list(table.scan(reverse=reverse)) == expected
    assert next(frozen.scan(reverse=reverse)) == frozen_first


def test_a_load_is_newer_than_the_log_even_if_its_input_writes(events):
    def pairs():
        events.put(b"a", b"written meanwhile")
        yield from [(b"a", b"loaded"), (b"b", b"loaded")]

    events.delete_range(b"b")
    events.load(pairs())
    assert dict(events) == {b"a": b"loaded", b"b": b"loaded"}

import math
import sqlite3
import threading
from email.message import Message
from uuid import UUID
from xml.etree.ElementTree import Element

import pytest
from children import in_children
from hypothesis import given
from hypothesis import strategies as st

import keyrange
from keyrange import ABSENT, InvalidInputError, Quota
from keyrange.encoding.codec import pack_value

EDGES = [
    sign * (1 << bits) + step for sign in (1, -1) for bits in (0, 5, 7, 8, 15, 16, 31, 32, 63) for step in (-1, 0, 1)
]


@pytest.fixture
def numbers(local):
    return local.tenant("acme").table("numbers", keys="int", values="msgpack")


def test_an_increment_stores_what_a_put_would(store):
    table = store.tenant("acme").table("t", values="msgpack")
    for start in (each for each in EDGES if each >= -(1 << 63)):
        for total in (each for each in EDGES if each >= -(1 << 63)):
            table[b""] = start
            assert table.increment(b"", total - start) == total
            now = table._scope.snapshot()
            assert now.layer(table._key, table._identity.id).get(b"") == pack_value(total)


def test_an_increment_that_cannot_be_made_changes_nothing(local, numbers):
    numbers.put_many({1: "text", 2: True, 3: None, 4: (1 << 64) - 1})
    for key in numbers:
        with pytest.raises(InvalidInputError):
            numbers.increment(key)
    for table, key, by in (numbers, 5, "1"), (numbers, 5, True), (local.tenant("acme").table("raw"), b"k", 1):
        with pytest.raises(TypeError):
            table.increment(key, by)
    assert dict(numbers) == {1: "text", 2: True, 3: None, 4: (1 << 64) - 1}
    assert (numbers.increment(5, 0.5), numbers.increment(5)) == (0.5, 1.5)
    with pytest.raises(InvalidInputError):
        numbers.increment(5, 10**400)


@pytest.mark.parametrize("by", [1, 1.0])
def test_an_increment_keeps_the_expiry_of_its_row(store, clock, by):
    hits = store.tenant("acme").table("hits", keys="str", values="msgpack", ttl=60)
    seen = []
    for _ in range(5):
        seen.append(hits.increment("ada", by, ttl=10))
        clock.now += 4
    assert seen == [1, 2, 3, 1, 2]


def test_an_increment_meets_the_rules_and_rights(local, numbers):
    local.set_quota("acme", Quota(max_records=1))
    assert [numbers.increment(1) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(keyrange.QuotaExceededError):
        numbers.increment(2)
    with pytest.raises(keyrange.ReadOnlyError):
        local.authenticate(local.create_access_key("acme", readonly=True)).table("numbers").increment(1)
    with local.tenant("acme").snapshot() as snapshot:
        for call in snapshot.table("numbers").increment, snapshot.table("numbers").append:
            with pytest.raises(keyrange.ReadOnlyError):
                call(1)
    local.tenant("acme").drop_table("numbers")
    with pytest.raises(keyrange.NotFoundError):
        numbers.increment(1)


def test_compare_and_set(numbers):
    assert [numbers.compare_and_set(1, ABSENT, None), numbers.compare_and_set(1, ABSENT, 2)] == [True, False]
    assert numbers.compare_and_set(1, None, {"a": 1, "b": 2}) and numbers.compare_and_set(1, {"b": 2, "a": 1}, math.nan)
    assert not numbers.compare_and_set(1, 0.0, 1) and numbers.compare_and_set(1, math.nan, ABSENT)
    assert not numbers.compare_and_set(1, None, 1) and numbers.compare_and_set(1, ABSENT, ABSENT)
    with pytest.raises(TypeError):
        numbers.compare_and_set(1, "not there", object())
    assert not numbers


def test_append_never_gives_a_key_twice(local, numbers, tmp_path):
    assert [numbers.append("a"), numbers.append("b"), numbers.popitem(), numbers.append("c")] == [1, 2, (2, "b"), 3]
    numbers.put_many({-5: "low", 10: "high"})
    with pytest.raises(TypeError):
        numbers.append(object())
    assert numbers.append("d") == 11
    numbers.clear()
    local.compact()
    local.export_tenant("acme", tmp_path / "export")
    assert local.import_tenant(tmp_path / "export", "copy").table("numbers").append("e") == numbers.append("e") == 12
    assert local.tenant("acme").usage().records == 1
    local.tenant("copy").drop_table("numbers")
    assert local.tenants() == ["acme"] and local.tenant("copy").table("numbers", keys=int).append(b"") == 1


def test_they_take_part_in_a_transaction(local, numbers):
    def work(transaction):
        table = transaction.table("numbers")
        done = (
            table.append("a"),
            table.append("b"),
            table.increment(0),
            table.increment(0),
            table.compare_and_set(1, "a", "c"),
        )
        table.delete_many([2, 99])
        assert not numbers
        return done

    with pytest.raises(ZeroDivisionError):
        local.tenant("acme").transact(lambda transaction: (work(transaction), 1 / 0))
    assert local.tenant("acme").transact(work) == (1, 2, 1, 2, True) and dict(numbers) == {0: 2, 1: "c"}


@pytest.mark.parametrize("sync", [False, True])
def test_processes_and_threads_lose_nothing(folder, sync):
    rounds = 25 if sync else 150
    with keyrange.open(folder, sync=sync, log_size=16 << 10) as store:
        acme = store.tenant("acme")
        store.set_history("acme", math.inf)
        counts, log = (
            acme.table("counts", keys="str", values="msgpack"),
            acme.table("log", keys="int", values="msgpack"),
        )

        def work(seen):
            for _ in range(rounds):
                seen.append((counts.increment("hot"), log.append(None)))
                while not counts.compare_and_set(
                    "swapped", old := counts.get("swapped", ABSENT), 1 if old is ABSENT else old + 1
                ):
                    pass

        def in_threads(_):
            seen = []
            threads = [threading.Thread(target=work, args=(seen,)) for _ in range(2)]
            for step in threading.Thread.start, threading.Thread.join:
                list(map(step, threads))
            return seen

        totals, keys = zip(*(each for seen in in_children(3, in_threads) for each in seen), strict=True)
        in_order = list(range(1, 6 * rounds + 1))
        assert sorted(totals) == sorted(keys) == in_order and counts["swapped"] == 6 * rounds
        changes = list(acme.changes())
        assert [each.key for each in changes if each.name == "log"] == in_order
        assert [each.value for each in changes if each.key == "hot"] == in_order
        assert [each.time for each in changes] == sorted(each.time for each in changes)


def test_delete_many_is_all_or_nothing(numbers):
    numbers.put_many({1: 1, 2: 2})
    for keys in [1, "two"], "12":
        with pytest.raises(TypeError):
            numbers.delete_many(keys)
    numbers.delete_many(key for key in (2, 3))
    assert dict(numbers) == {1: 1}


@given(st.lists(st.integers()) | st.lists(st.uuids()))
def test_int_and_uuid_keys_sort_as_python_does(store, keys):
    kind = UUID if keys and isinstance(keys[0], UUID) else int
    table = store.tenant("acme").table(kind.__name__, keys=kind)
    table.clear()
    table.put_many((key, b"") for key in keys)
    assert list(table) == sorted(set(keys))


def test_int_and_uuid_keys_refuse_others(store):
    for kind, wrong in ("int", True), ("int", 1.0), ("uuid", str(UUID(int=1))):
        with pytest.raises(TypeError, match="keys are"):
            store.tenant("acme").table(kind, keys=kind).get(wrong)
    with pytest.raises(InvalidInputError, match="no prefix"):
        store.tenant("acme").table("int").scan(prefix=1)


def test_update_takes_whatever_a_dict_does(acme):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    row = database.execute("select 1 as a, 2 as b").fetchone()
    database.close()
    table = acme.table("t", keys="str", values="msgpack")
    for other in row, {"a": 3}, [["c", 1], "de"], {"f": 1}.items(), ():
        for named in {}, {"a": 9, "other": 1, "self": 2, "ttl": 3}:
            expected = {}
            expected.update(other, **named)
            table.clear()
            table.update(other, **named)
            assert dict(table) == expected


def test_a_source_with_items_is_read_through_those(acme):
    message = Message()
    message["a"], message["a"] = "first", "last"
    table = acme.table("t", keys="str", values="msgpack")
    for write in table.update, table.put_many, table.load:
        table.clear()
        write(message)
        write(Element("tag", b="attribute"))
        assert dict(table) == {"a": "last", "b": "attribute"}

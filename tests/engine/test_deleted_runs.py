"""Long histories of deletes and overwrites, which reads take shortcuts through. The answers must be the model's."""

import random
from itertools import count, islice

import pytest
from bruteforce import passes
from children import in_child
from scale import rounds
from sortedcontainers import SortedDict

import keyrange
from keyrange import Column, Quota


def key(number):
    return b"%06d" % number


def agree(table, model, chance):
    low, high = sorted(key(chance.randrange(700)) for _ in range(2))
    low, high = chance.choice([(low, high), (None, None), (key(100), key(500)), (low, None), (None, high)])
    reverse, limit = chance.random() < 0.5, chance.choice([1, 1, 3, None])
    inside = list(model.irange(low, high, inclusive=(True, False), reverse=reverse))
    assert list(table.scan(low, high, reverse=reverse, limit=limit)) == [(k, model[k]) for k in inside[:limit]]
    if chance.random() < 0.6:
        assert (table.count(low, high), len(table)) == (len(inside), len(model))
    probe = key(chance.choice([7, chance.randrange(700)]))
    assert table.get(probe) == model.get(probe)


def change(table, model, chance):
    kind, start = chance.random(), chance.randrange(700)
    if kind < 0.3:
        pairs = {key(n): chance.randbytes(chance.randrange(4)) for n in range(start, start + chance.choice([1, 1, 90]))}
        pairs[key(7)] = chance.randbytes(3)
        table.put_many(pairs)
        model.update(pairs)
        return
    if kind < 0.6:
        run = model.irange(reverse=kind < 0.4) if kind < 0.5 else model.irange(key(start))
        doomed = list(islice(run, chance.choice([1, 12, 60])))
        one_by_one = chance.random() < 0.5
        for each in doomed:
            table.delete(each) if one_by_one else table.delete_range(each, each + b"\0")
    else:
        low, high = key(start), key(start + chance.choice([1, 2, 5, 30]))
        low, high = chance.choices([(low, high), (None, low), (high, None)], [30, 1, 1])[0]
        table.delete_range(low, high)
        doomed = list(model.irange(low, high, inclusive=(True, False)))
    for each in doomed:
        del model[each]


@pytest.mark.parametrize("seed", range(rounds(8, 300)))
def test_reads_agree_with_the_model_at_every_moment_that_is_held(store, seed):
    chance, acme = random.Random(seed), store.tenant("acme")
    table, model = acme.table("t"), SortedDict({key(number): b"old" for number in range(700)})
    table.load(model)
    held = []
    for step in range(500):
        just_before = acme.snapshot(), model.copy()
        if chance.random() < 0.1:
            with acme.transaction() as transaction:
                for _ in range(chance.randrange(12)):
                    change(transaction.table("t"), model, chance)
                    agree(transaction.table("t"), model, chance)
        else:
            change(table, model, chance)
        agree(table, model, chance)
        agree(just_before[0].table("t"), just_before[1], chance)
        if step % 40 == 0:
            held.append((acme.snapshot().table("t"), model.copy()))
        agree(*chance.choice(held), chance)
        if chance.random() < 0.006:
            chance.choice([store.flush, store._engine.writer.rotate])()
    assert acme.usage() == (len(model), sum(len(k) + len(v) for k, v in model.items()))


@pytest.mark.parametrize("seed", range(rounds(3, 60)))
def test_a_queue_of_records_gives_its_head_by_every_index(store, seed):
    chance, columns = random.Random(seed), [Column("p", "int", index=True), Column("state", "text", index=True)]
    queue, model, serials = store.tenant("acme").create_collection("queue", columns), {}, count()
    filters = [{}, {"state": "a"}, {"state": {"in": ["a", "c"]}}, {"p": {"gt": 255, "lte": 511}}]
    for _ in range(150):
        ids = [f"{next(serials) * 7919 % 10007:05}" for _ in range(chance.choice([0, 2, 60]))]
        new = {id: {"p": chance.randrange(254, 258), "state": chance.choice("abc")} for id in ids}
        queue.put_many(new)
        model |= new
        limit, order = chance.choice([1, 5, 40]), chance.choice(["p", "-p", "-$id", None])
        where = chance.choice(filters)
        matches = sorted((id for id in model if passes(model[id], where)), reverse=order == "-$id")
        matches.sort(key=lambda id: {"p": 1, "-p": -1}.get(order, 0) * model[id]["p"])
        page = queue.search(order_by=order, where=where or None, limit=limit)
        assert [hit.id for hit in page] == matches[:limit]
        if page.cursor:
            later = queue.search(order_by=order, where=where or None, limit=limit, after=page.cursor)
            assert [hit.id for hit in later] == matches[limit : 2 * limit]
        queue.delete_many(matches[:limit])
        for id in matches[:limit]:
            del model[id]
        if chance.random() < 0.02:
            store.flush()


@pytest.mark.parametrize("kind", ["text", "bytes"])
@pytest.mark.parametrize("is_hashed", [True, False], ids=["hashed", "as version 0.1.0"])
def test_long_values_that_start_alike_are_told_apart(store, monkeypatch, kind, is_hashed):
    texts = ["p" * size + end for size in (252, 253, 254, 255, 256, 300) for end in ("", "a", "b", "\0")]
    values = sorted({text if kind == "text" else text.encode() for text in texts})
    with monkeypatch.context() as patch:
        if not is_hashed:
            patch.setattr("keyrange.search.values.indexes.LONG", ())
        things = store.tenant("acme").create_collection("things", [Column("u", kind, unique=True)])
    things.load({f"{n:02}": {"u": value} for n, value in enumerate(values)})
    before = store.tenant("acme").usage().bytes
    things.add_column(Column("other", "int"))
    assert store.tenant("acme").usage().bytes == before
    for number, value in enumerate(values):
        with pytest.raises(keyrange.UniqueError):
            things.put("new", {"u": value})
        assert [hit.id for hit in things.search(where={"u": value})] == [f"{number:02}"]
        assert things.count(where={"u": {"in": values[: number + 1]}}) == things.count(where={"u": {"lte": value}})
        assert things.count(where={"u": {"gt": value}}) == len(values) - number - 1
    assert [hit.record["u"] for hit in things.search(order_by="-u", limit=None)] == values[::-1]
    things.reindex()
    assert (store.tenant("acme").usage().bytes == before) == is_hashed


def many_range_deletes(tenant):
    table, chance = tenant.table("t"), random.Random(0)
    for _ in range(500_000):
        table.delete_range(prefix=chance.randbytes(8))
    return table.get(b"k", 0)


def len_after_each_range_delete(tenant):
    table = tenant.table("t")
    table.load((key(number), b"") for number in range(30_000))
    for number in range(30_000):
        with tenant.snapshot() as before:
            table.delete_range(key(number), key(number + 1))
            assert len(table) + 1 == len(before.table("t")) == 30_000 - number
            assert table.count(stop=key(number + 2)) == (number < 29_999)
    return 0


def head_of_a_drained_queue(tenant):
    queue = tenant.create_collection("queue", [Column("p", "int", index=True)])
    queue.load((f"{n:06}", {"p": n}) for n in range(100_001))
    queue.delete_where({"p": {"lt": 100_000}})
    return sum(queue.search(order_by="p", limit=1)[0].id != "100000" for _ in range(25_000))


def unique_values_that_start_alike(tenant):
    things = tenant.create_collection("things", [Column("u", "text", unique=True)])
    things.load((str(n), {"u": "p" * 300 + str(n)}) for n in range(15_000))
    return len(things) - 15_000


def old_version_of_a_hot_key(tenant):
    table = tenant.table("t")
    table.put(b"k", b"old")
    before = tenant.snapshot().table("t")
    # A larger batch would start a log, and so a memtable, of its own.
    for _ in range(10):
        table.put_many([(b"k", b"new")] * 50_000)
    return sum((table[b"k"], before[b"k"]) != (b"new", b"old") for _ in range(100_000))


def puts_beside_many_tables(tenant):
    tenant.transact(lambda transaction: [transaction.table(str(n)) for n in range(3000)])
    for number in range(2000):
        tenant.table("0").put(key(number), b"")
    return 0


@pytest.mark.parametrize(
    "shape",
    [
        many_range_deletes,
        len_after_each_range_delete,
        head_of_a_drained_queue,
        unique_values_that_start_alike,
        old_version_of_a_hot_key,
        puts_beside_many_tables,
    ],
)
def test_work_that_would_grow_with_the_square_comes_to_an_end(store, shape):
    """At these sizes the square is a hang of minutes. `engine bench growth` measures how the cost really grows."""
    if shape is puts_beside_many_tables:
        store.set_quota("acme", Quota(max_records=10**6))
    assert in_child(shape, store.tenant("acme"), seconds=30) == 0

"""Work whose cost could grow with the square of its size."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import keyrange
from keyrange import Column, Quota

# Sets a store up for some size of work, and returns that work. It says whether all its answers were right.
Work = Callable[[keyrange.Store, int], Callable[[], bool]]


def _key(number: int) -> bytes:
    return b"%09d" % number


def _range_deletes(store: keyrange.Store, size: int) -> Callable[[], bool]:
    table, chance = store.tenant("one").table("rows"), random.Random(0)
    table.put(b"", b"")
    store.flush()

    def work() -> bool:
        for _ in range(2):
            for _ in range(size // 2):
                table.delete_range(prefix=chance.randbytes(8))
            table.get(b"")
            store.flush()
        store.compact()
        return len(table) == 1

    return work


def _len_after_each(store: keyrange.Store, size: int) -> Callable[[], bool]:
    table = store.tenant("one").table("rows")

    def step(count: int, number: int) -> bool:
        table.put(_key(2 * number + 1), b"")
        table.delete_range(_key(2 * number), _key(2 * number + 1))
        return len(table) == count

    numbers = random.Random(0).sample(range(size), size)
    return lambda: all(step(count, number) for count, number in enumerate(numbers, 1))


def _len_of_a_snapshot_too(store: keyrange.Store, size: int) -> Callable[[], bool]:
    tenant = store.tenant("one")
    table = tenant.table("rows")
    table.load((_key(number), b"") for number in range(size))

    def step(number: int) -> bool:
        with tenant.snapshot() as before:
            table.delete_range(_key(number), _key(number + 1))
            return len(table) + 1 == len(before.table("rows")) == size - number

    return lambda: all(map(step, range(size)))


def _count_up_to_each(store: keyrange.Store, size: int) -> Callable[[], bool]:
    table = store.tenant("one").table("rows")
    table.load((_key(number), b"") for number in range(2 * size))

    def step(number: int) -> bool:
        table.delete_range(_key(2 * number), _key(2 * number + 1))
        return table.count(stop=_key(2 * number + 2)) == number + 1

    return lambda: all(map(step, range(size)))


def _trimmed_table(store: keyrange.Store, size: int) -> Callable[[], bool]:
    table = store.tenant("one").table("rows")
    table.load((_key(number), b"") for number in range(size))

    def step(number: int) -> bool:
        table.put(_key(size + number), b"")
        table.delete_range(_key(number), _key(number + 1))
        return next(iter(table)) == _key(number + 1) and len(table) == size

    return lambda: all(map(step, range(size)))


def _queue(priorities: int | None, search: dict[str, Any], store: keyrange.Store, size: int) -> Callable[[], bool]:
    columns = [Column("priority", "int", index=True), Column("state", "text", index=True)]
    queue = store.tenant("one").create_collection("queue", columns)
    queue.load((f"{n:09}", {"priority": n % (priorities or size), "state": "new"}) for n in range(size))

    def take() -> bool:
        (hit,) = queue.search(limit=1, **search)
        return queue.put(hit.id, {"state": "done"}) if "where" in search else queue.delete(hit.id)

    return lambda: all(take() for _ in range(size)) and not queue.search(limit=1, **search)


def _unique_values(store: keyrange.Store, size: int) -> Callable[[], bool]:
    things = store.tenant("one").create_collection("things", [Column("url", "text", unique=True)])

    def work() -> bool:
        things.load((str(n), {"url": "p" * 300 + str(n)}) for n in range(size // 2))
        return all(things.put(str(n), {"url": "p" * 300 + str(n)}) for n in range(size // 2, size))

    return work


def _hot_key(store: keyrange.Store, size: int) -> Callable[[], bool]:
    table = store.tenant("one").table("rows")
    table.put(b"key", b"old")
    before = store.tenant("one").snapshot().table("rows")

    def step() -> bool:
        table.put(b"key", b"new")
        return (table[b"key"], before[b"key"]) == (b"new", b"old")

    return lambda: all(step() for _ in range(size))


def _tables_under_a_quota(store: keyrange.Store, size: int) -> Callable[[], bool]:
    store.set_quota("one", Quota(max_bytes=1 << 30))

    def work() -> bool:
        for number in range(size):
            store.tenant("one").table(str(number)).put(b"key", b"")
        return store.tenant("one").usage().records == size

    return work


# Each with the smaller of its two sizes.
WORKS: list[tuple[str, Work, int]] = [
    ("Range deletes, then a get, a flush and a merge", _range_deletes, 20_000),
    ("A put, a range delete and `len`", _len_after_each, 4000),
    ("A range delete, `len`, and a snapshot's `len`", _len_of_a_snapshot_too, 10_000),
    ("A range delete, and `count` up to its end", _count_up_to_each, 4000),
    ("A table as a queue, trimmed by range deletes", _trimmed_table, 4000),
    ("A collection as a queue, by id", partial(_queue, None, {}), 1500),
    ("The same, newest first", partial(_queue, None, {"order_by": "-$id"}), 1500),
    ("The same, by an indexed column", partial(_queue, None, {"order_by": "priority"}), 1500),
    ("The same, by the highest of three priorities", partial(_queue, 3, {"order_by": "-priority"}), 1500),
    ("The same, by a state that is then changed", partial(_queue, None, {"where": {"state": "new"}}), 1500),
    ("Unique values that share 300 bytes, loaded and put", _unique_values, 2000),
    ("A put, and a snapshot's get of that key", _hot_key, 20_000),
    ("New tables with a row each, under a quota", _tables_under_a_quota, 500),
]

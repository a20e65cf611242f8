"""Scans through many layers, whose seeks, cursors and deleted rows take shortcuts. The answers must be the model's."""

import random
from itertools import islice
from pathlib import Path

import pytest
from scale import rounds
from sortedcontainers import SortedDict

import keyrange
from keyrange.keyfile.file import map_keyfile
from keyrange.layers.layer import ExtentLayer
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.layers.parts import PartsLayer
from keyrange.layers.scan import scan_rows
from keyrange.log.logreader import EVERYTHING

SHAPES = {
    "random": lambda chance: chance.randbytes(16),
    "any length": lambda chance: bytes(chance.choices(b"\0a\xff", k=chance.randrange(12))),
    "numbered": lambda chance: b"user:%012d" % chance.randrange(10 ** chance.randrange(2, 9)),
    # Neighbours differ only in a byte that is in the prefix of some blocks, and in the suffixes of others.
    "same ends": lambda chance: chance.randbytes(2) + b"the same end of each key",
    "clustered": lambda chance: chance.choice([b"a", b"ab", b"b"]) * chance.choice([9, 70]) + chance.randbytes(2),
    "too long to copy": lambda chance: chance.randbytes(2) + bytes(chance.choice([3, 1500])),
}


def expected(model, start, reverse, limit):
    keys = model.irange(None, start, (True, False), reverse=True) if reverse else model.irange(start)
    return [(key, model[key]) for key in islice(keys, limit)]


def scan(table, start, reverse, limit):
    return table.scan(None, start, reverse=True, limit=limit) if reverse else table.scan(start, limit=limit)


def put(table, model, keys, chance):
    pairs = {key: chance.randbytes(chance.randrange(9)) for key in keys}
    table.put_many(pairs)
    model.update(pairs)


def delete(table, model, keys):
    for key in keys:
        table.delete(key)
        model.pop(key, None)


def change(table, model, keys, chance):
    first = chance.randrange(len(keys))
    near = keys[first : first + chance.choice([1, 5, 150, 900])]
    some = chance.sample(near, round(len(near) * chance.choice([0.1, 0.5, 0.9, 0.9, 1])))
    kind = chance.random()
    if kind < 0.55:
        delete(table, model, some)
    elif kind < 0.95:
        put(table, model, some, chance)
    else:
        table.delete_range(near[0], stop := near[:20][-1])
        for key in list(model.irange(near[0], stop, (True, False))):
            del model[key]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(rounds(4, 100)))
def test_scans_agree_with_the_model_while_most_rows_are_deleted(folder, shape, seed):
    chance = random.Random(f"{shape} {seed}")
    keys = sorted({SHAPES[shape](chance) for _ in range(2500)})
    sizes = {"block_size": (256, 4096)[seed % 2], "volume_size": (64 << 20, 16 << 10)[seed // 2 % 2]}
    with keyrange.open(folder, sync=False, auto_compact=False, **sizes) as store:
        acme = store.tenant("acme")
        table, model = acme.table("t"), SortedDict.fromkeys(chance.sample(keys, len(keys) * 9 // 10), b"old")
        table.load(model)
        held, begun = [(acme.snapshot().table("t"), model.copy())], []

        def check(view, rows):
            for _ in range(4):
                start = chance.choice([None, chance.choice(keys), chance.choice(keys), SHAPES[shape](chance)])
                asked = start, chance.random() < 0.5, chance.choice([1, 10, 100, None])
                rest, wanted = scan(view, *asked), expected(rows, *asked)
                taken = chance.choice([3, len(wanted) + 1])
                assert list(islice(rest, taken)) == wanted[:taken]
                if view is table:
                    begun.append((rest, wanted[taken:]))

        for step in range(50):
            if chance.random() < 0.1:
                with acme.transaction() as transaction:
                    for _ in range(3):
                        change(transaction.table("t"), model, keys, chance)
                        check(transaction.table("t"), model)
            else:
                change(table, model, keys, chance)
            check(table, model)
            check(*chance.choice(held))
            while len(begun) > 6:
                rest, wanted = begun.pop(chance.randrange(len(begun)))
                assert list(rest) == wanted
            if step % 7 == 0:
                held.append((acme.snapshot().table("t"), model.copy()))
            if chance.random() < 0.12:
                chance.choice([store.flush, store.flush, store._engine.writer.rotate])()
        store.compact()
        assert list(table.scan()) == list(model.items())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", ["up", "down", "any"])
def test_a_memtable_that_grows_by_a_key_at_a_time_stays_in_order(table, shape, order):
    chance, model = random.Random(shape), SortedDict()
    keys = [SHAPES[shape](chance) for _ in range(900)]
    for key in keys if order == "any" else sorted(keys, reverse=order == "down"):
        put(table, model, [key], chance)
        asked = chance.choice([key, SHAPES[shape](chance)]), chance.random() < 0.5, 3
        assert list(scan(table, *asked)) == expected(model, *asked)
    assert list(table.scan()) == list(model.items())


def test_scans_of_more_extents_than_a_merge_has_room_for_in_itself(store, table):
    chance, model = random.Random(0), SortedDict()
    for _ in range(12):
        put(table, model, [b"%03d" % chance.randrange(300) for _ in range(60)], chance)
        delete(table, model, chance.sample(list(model), 20))
        store.flush()
        for reverse in False, True:
            assert list(scan(table, b"150", reverse, None)) == expected(model, b"150", reverse, None)
    assert len(table.extents()) == 12


def test_deleted_rows_stay_deleted_where_a_block_lies_in_two_parts(folder):
    chance, keys = random.Random(0), [b"%04d" % number for number in range(2000)]
    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        table, model = store.tenant("acme").table("t"), dict.fromkeys(keys, bytes(50))
        table.load(model)
        delete(table, model, chance.sample(keys, 1800))
        store.flush()
        ranges = [map_keyfile(Path(folder, each.file)).open_range(each) for each in table.extents()]
    tombstones, rows = (each for each in ranges if not each.is_empty)
    starts = [b"", *keys[250::250]]
    parts = PartsLayer(starts, None)
    for index in range(len(starts)):
        parts.open(index, ExtentLayer(rows, None))
    top = LoggedTable(LogIndex(), 1, 1, ExtentLayer(tombstones, parts)).at(EVERYTHING)
    assert list(scan_rows(top)) == list(model.items())

"""Indexes on several columns, the intersection of single ones, and counts from the fences."""

import random

import pytest
from bruteforce import answer
from chunks import write_rows
from places import SCALARS, WORDS, World
from scale import rounds

from keyrange import Column, InvalidInputError, NotFoundError
from keyrange.limits import MAX_ADDED_INDEXES
from keyrange.records.definition import RECORDS

COLUMNS = [
    Column("category", "text", index=True),
    Column("owner", "int", index=True),
    Column("price", "float"),
    Column("tags", "tags"),
    Column("labels", "tags"),
    Column("more", "json"),
]
GOODS = {f"{n:04}": {"category": "abc"[n % 3], "owner": n % 7, "price": n * 37 % 101} for n in range(1200)}


class IndexedWorld(World):
    """Its searches mostly follow one of its indexes: values for the first columns, then a range or an order."""

    def __init__(self, seed):
        super().__init__(seed)
        self.indexes = [tuple(self.chance.sample([*SCALARS, "tags"], self.chance.randint(1, 3))) for _ in range(4)]

    def value(self, name):
        return self.chance.choice(WORDS[:4]) if name == "tags" else SCALARS[name](self.chance)

    def conditions(self):
        chance = self.chance
        names = list(chance.choice([*self.indexes, chance.sample([*SCALARS, "tags"], 3)]))
        fixed, where = chance.randint(0, len(names)), {}
        for name in chance.sample(names[:fixed], fixed):
            listed = {"any" if name == "tags" else "in": [self.value(name) for _ in range(chance.randint(0, 3))]}
            where[name] = chance.choice([self.value(name)] * 5 + [listed] + [None] * (name != "tags"))
        if (rest := [name for name in names[fixed:] if name != "tags"]) and chance.random() < 0.4:
            where[rest[0]] = {chance.choice(["lt", "gte", "gt", "lte", "ne"]): self.value(rest[0])}
        asked = {"where": where | (self.where() if chance.random() < 0.15 else {})}
        if chance.random() < 0.1:
            asked |= {"text": self.words(1), "order_by": ["$id"]}
        if (
            keys := rest if chance.random() < 0.8 else [name for name in names if name != "tags"]
        ) and chance.random() < 0.7:
            signs = chance.choice([["-"] * 3, [""] * 3, chance.choices(["", "-"], k=3)])
            asked["order_by"] = [sign + key for sign, key in zip(signs, keys[: chance.randint(1, 3)], strict=False)]
        return asked


@pytest.mark.parametrize("seed", range(rounds(6, 800)))
def test_every_search_by_such_indexes_equals_brute_force(store, seed):
    world = IndexedWorld(seed)
    places = store.tenant("acme").create_collection("places", world.columns, indexes=world.indexes[:2])
    for step in range(8):
        world.change(places)
        if step in (1, 2):
            places.add_index(world.indexes[step + 1])
        world.chance.choice([store.flush, store.compact, store.stats, store.stats])()
        world.check(places, 25)


def test_those_searches_reach_every_plan(store):
    plans = set()
    for seed in range(6):
        world = IndexedWorld(seed)
        places = store.tenant("acme").create_collection(str(seed), world.columns, indexes=world.indexes)
        places.put_many(world.batch(400))
        for plan in (places.explain(**world.conditions()) for _ in range(200)):
            plans |= {(plan["driver"], "," in (plan["columns"] or ""), plan["stops_early"]), plan["count"]}
    walks = {
        (driver, several, early)
        for driver, several in [("index", 0), ("index", 1), ("intersection", 1)]
        for early in (0, 1)
    }
    assert walks | {"fences", "intersection", "index", "scan"} <= plans


@pytest.mark.parametrize("spread", [False, True])
def test_indexes_are_declared_added_and_dropped_on_any_store(acme, spread):
    goods = acme.create_collection(
        "goods", COLUMNS, spread=spread, indexes=[("category", "price"), ["category", "price"]]
    )
    goods.put_many(GOODS)
    cheapest = {"where": {"owner": 3, "category": "b"}, "order_by": ["-price"]}
    expected = [id for id, _, _ in answer(GOODS, None, **cheapest)]
    assert goods.indexes == [("category", "price")] and goods.explain(**cheapest)["columns"] != "category, owner, price"
    for _ in range(2):
        goods.add_index(("category", "owner", "price"))
    goods.add_index("price")
    plan = goods.explain(**cheapest)
    assert (plan["columns"], plan["stops_early"], plan["count"]) == ("category, owner, price", True, "fences")
    assert [hit.id for hit in goods.search(**cheapest)] == expected[:10] and goods.count(**cheapest) == len(expected)

    goods.drop_index(["category", "price"])
    again = acme.create_collection("goods", COLUMNS, exist_ok=True, spread=spread, indexes=[("owner", "price")])
    assert again.indexes == [("category", "owner", "price"), ("price",)]
    with pytest.raises(NotFoundError, match="no added index"):
        goods.drop_index(("category", "price"))
    goods.reindex()
    goods.drop_columns("owner")
    assert goods.indexes == [("price",)] and goods.search(order_by="-price")[0].record["price"] == 100


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        ((), InvalidInputError, "1 to 8"),
        (("owner", "owner"), InvalidInputError, "different"),
        (("owner", "colour"), InvalidInputError, "colour"),
        (("owner", "more"), InvalidInputError, "not json"),
        (("tags", "labels"), InvalidInputError, "one column of tags"),
        ({"owner", "price"}, TypeError, "tuple"),
        (("owner", 1), TypeError, "tuple"),
    ],
)
def test_an_index_that_makes_no_sense_is_refused(acme, index, error, message):
    with pytest.raises(error, match=message):
        acme.create_collection("goods", COLUMNS, indexes=[index])
    assert acme.collections() == []
    goods = acme.create_collection("goods", COLUMNS)
    with pytest.raises(error, match=message):
        goods.add_index(index)
    assert goods.indexes == []


def test_a_list_of_names_is_not_taken_for_a_list_of_indexes(store):
    with pytest.raises(TypeError, match="a tuple of names for each"):
        store.tenant("acme").create_collection("goods", COLUMNS, indexes=("category", "price"))


def test_one_more_index_does_not_make_a_search_read_all_its_ties(store):
    indexes = [("category", "price"), ("category", "owner", "price"), ("owner", "price")]
    goods = store.tenant("acme").create_collection("goods", COLUMNS, indexes=indexes)
    goods.load(GOODS)

    def plan(**asked):
        assert [hit.id for hit in goods.search(**asked)] == [row[0] for row in answer(GOODS, None, **asked)][:10]
        step, steps = goods.explain(**asked), []
        while step:
            steps.append((step["columns"], step["budget"] is not None))
            step = step["fallback"]
        return steps

    assert plan(where={"owner": {"gte": 4}}, order_by=["-owner"]) == [("owner", False)]
    assert plan(order_by=["category", "owner"])[0][0] == "category, owner, price"
    trial, leader, *_ = plan(where={"category": "a"}, order_by=["-owner"])
    assert trial == ("category, owner, price", True) and leader[0] == "owner"
    goods.add_index(("category", "owner"))
    for asked in {"where": {"category": "a"}, "order_by": ["-owner"]}, {"order_by": ["category", "owner"]}:
        assert plan(**asked) == [("category, owner", False)]


def test_the_number_of_indexes_is_limited(store):
    columns = [Column(f"c{number}", "int") for number in range(MAX_ADDED_INDEXES + 1)]
    wide = store.tenant("acme").create_collection("wide", columns, indexes=[[each.name] for each in columns[1:]])
    with pytest.raises(InvalidInputError, match="limited to 64"):
        wide.add_index("c0")


def test_a_reshard_keeps_a_spread_collection_s_indexes(sharded):
    goods = sharded.tenant("acme").create_collection("goods", COLUMNS, spread=True, indexes=[("category", "price")])
    goods.put_many(GOODS)
    sharded.reshard(5)
    plans = goods.explain(where={"category": "a"}, order_by="price")["shards"]
    assert [plan["columns"] for plan in plans] == ["category, price"] * 5


def test_counts_by_indexes_read_no_record(store):
    goods = store.tenant("acme").create_collection("goods", COLUMNS, indexes=[("owner", "price")])
    goods.load(GOODS)
    # A record that could be read would be refused as malformed.
    write_rows(goods, RECORDS, [(id.encode(), b"\xc1") for id in GOODS])
    for where, counted_by in [
        ({"category": "a"}, "fences"),
        ({"owner": {"gt": 2}}, "fences"),
        ({"owner": {"in": [1, 5]}, "price": {"lte": 50}}, "fences"),
        ({"owner": 1, "category": "c"}, "intersection"),
    ]:
        assert goods.count(where=where) == len(answer(GOODS, None, where=where))
        assert goods.explain(where=where)["count"] == counted_by
    store.drop_tenant("acme")


def test_a_remembered_plan_takes_any_values_as_the_first_search_did(store):
    goods = store.tenant("acme").create_collection("goods", COLUMNS, indexes=[("category", "owner")])
    records = GOODS | {"long": {"category": "a" * 300, "owner": 1}, "null": {"category": None, "owner": 1}}
    goods.put_many(records)
    for category in "a" * 300, "a", "a" * 299, None, {"gt": "b"}, "b":
        where = {"owner": 1, "category": category}
        assert [hit.id for hit in goods.search(where=where)] == [row[0] for row in answer(records, None, where=where)][
            :10
        ]
        assert goods.count(where=where) == len(answer(records, None, where=where))
    for wrong in 1, ["a"], b"a", "\ud800":
        with pytest.raises(InvalidInputError, match="category"):
            goods.search(where={"owner": 1, "category": wrong})


@pytest.mark.parametrize("seed", range(rounds(1, 40)))
def test_counts_between_ever_new_bounds_stay_exact_over_layers(store, seed):
    chance, table, keys = random.Random(seed), store.tenant("acme").table("t", keys="int"), set()
    for settle in store.compact, store.flush, store.flush, store.stats:
        table.put_many(dict.fromkeys(put := chance.sample(range(9000), 3000), b""))
        table.delete_many(deleted := chance.sample(range(9000), 1500))
        table.delete_range(low := chance.randrange(9000), low + 300)
        keys = (keys | set(put)) - set(deleted) - set(range(low, low + 300))
        settle()
        for _ in range(40):
            start, stop = sorted(chance.sample(range(9000), 2))
            assert table.count(start, stop) == sum(start <= key < stop for key in keys)

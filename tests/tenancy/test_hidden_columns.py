"""Nothing that a key with `columns` gets may depend on the values of the other columns, or show that they exist."""

import pickle
import random
from contextlib import suppress

import pytest

import keyrange
from keyrange import Column, Point

SHOWN = [
    Column("name", "text", search=True, weight=2),
    Column("about", "text", search=True),
    Column("kind", "text", index=True),
    Column("at", "point"),
    Column("taste", "vector", dims=2),
]
WORDS = ["coffee", "coffees", "coffin", "bakery", "bakehouse", "the", "running", "runs", "tea", "星巴克", "中关村"]
TYPED = [*WORDS, "cof", "cofee", "bakary", "run", "secret", "星巴克中关村"]
HIDDEN_NAMES = ["notes", "home", "cost", "profile"]


def all_columns(searched):
    """Hidden ones come before and between the others, so that implicit choices and adjacent words meet them."""
    notes = Column("notes", "text", search=searched, language="en" if searched else None, weight=0.5 if searched else 1)
    hidden = [Column("cost", "int", index=True), Column("profile", "vector", dims=2)]
    return [Column("home", "point"), SHOWN[0], notes, *SHOWN[1:], *hidden]


def words(chance, among, most):
    return " ".join(chance.choices(among, k=chance.randint(1, most)))


def point(chance):
    return Point(lat=chance.uniform(50, 51), lon=chance.uniform(10, 11))


def records(ids, hidden_seed):
    for id in map(str, ids):
        own, other = random.Random(id), random.Random(f"{hidden_seed} {id}")
        record = {"name": words(own, WORDS, 2), "about": words(own, WORDS, 4), "kind": own.choice("abc")}
        record |= {"at": point(own), "taste": [own.random(), own.random()]}
        if hidden_seed is not None:
            notes = words(other, [*WORDS[hidden_seed::2], "secret"], 3 + 30 * hidden_seed)
            record |= {"notes": notes, "home": point(other), "cost": other.randrange(9), "profile": [other.random(), 1]}
        yield id, record


def random_search(chance):
    name = chance.choice(HIDDEN_NAMES)
    usual = {
        "text": words(chance, TYPED, 2),
        "match": chance.choice(["all", "any", "phrase"]),
        "prefix": True,
        "typos": True,
        "near": point(chance),
        "vector": [chance.random(), 1],
        "where": {"kind": chance.choice("abc")},
        "order_by": chance.choice(["kind", "-name", "$id", "-$score"]),
        "rank": "fusion",
        "facets": ["kind"],
        "total": True,
        "highlight": True,
        "max_bytes": 2000,
    }
    prying = [
        {"where": {"$or": [{"kind": "a"}, {"$not": {"$and": [{name: 1}]}}]}},
        {"where": {name: 1}},
        {"order_by": name},
        {"facets": [name]},
        {"columns": [name]},
        {"near": point(chance), "geo_column": name},
        {"vector": [1, 1], "vector_column": name},
    ]
    asked = {key: value for key, value in usual.items() if chance.random() < (0.85 if key == "text" else 0.25)}
    return asked | (chance.choice(prying) if chance.random() < 0.15 else {})


def outcome(call, *arguments, **named):
    try:
        return call(*arguments, **named)
    except keyrange.Error as error:
        return type(error), str(error)


def answers(shops, asked):
    def pages():
        first = shops.search(**asked, limit=5)
        both = [first, shops.search(**asked, limit=5, after=first.cursor)]
        return [(list(page), [hit.highlights for hit in page], page.cursor, page.total, page.facets) for page in both]

    conditions = {key: asked[key] for key in asked.keys() - {"facets", "total", "highlight", "max_bytes", "columns"}}
    counts = outcome(shops.count, **conditions), outcome(shops.count_cells, 4, **conditions)
    return outcome(pages), counts, outcome(shops.explain, **conditions)


def matches(shops, asked):
    return outcome(lambda: {hit.id: hit.highlights for hit in shops.search(**asked | {"max_bytes": None}, limit=None)})


@pytest.mark.parametrize(("searched", "spread"), [(True, False), (True, True), (False, False)])
def test_no_answer_depends_on_a_hidden_column(tmp_path, searched, spread):
    def opened(hidden_seed):
        path, options = tmp_path / str(hidden_seed), {"sync": False, "auto_compact": False}
        store = keyrange.open_sharded(path, 2, **options) if spread else keyrange.open(path, **options)
        columns, indexes = (SHOWN, []) if hidden_seed is None else (all_columns(searched), [["kind", "cost"]])
        shops = store.tenant("acme").create_collection("shops", columns, spread=spread, indexes=indexes)
        shops.set_synonyms([["bakery", "bakehouse"]])
        # A load makes chunks, and later puts stay loose.
        shops.load(records(range(600), hidden_seed))
        shops.put_many(records(range(580, 630), hidden_seed))
        return store

    with opened(0) as one, opened(1) as other, opened(None) as lacking:
        secrets = [
            (store, store.create_access_key("acme", columns=[each.name for each in SHOWN])) for store in (one, other)
        ]
        first, second = (store.authenticate(secret).collection("shops") for store, secret in secrets)
        second, bare = pickle.loads(pickle.dumps(second)), lacking.tenant("acme").collection("shops")
        for look in (
            lambda shops: (shops.columns, shops.indexes, shops.get("7"), shops.get_many(["8"]), shops.size_of(["7"])),
            lambda shops: (list(shops.scan({"kind": "a"})), outcome(shops.scan, {"cost": 1})),
            lambda shops: (shops.to_arrow().read_all(), outcome(shops.to_arrow, None, ["cost"])),
        ):
            assert look(first) == look(bare)
        chance = random.Random(1)
        for asked in (random_search(chance) for _ in range(150)):
            found = answers(first, asked)
            assert found == answers(second, asked), asked
            assert matches(first, asked) == matches(bare, asked), asked
            # Scores and plans are those of a collection without the columns too, unless one of them is searched.
            compared = slice(1, 2) if searched else slice(0, 2)
            assert found[compared] == answers(bare, asked)[compared], asked


def test_a_cluster_hides_what_a_local_store_does(store, connected):
    def shown_in(store):
        shops = store.tenant("acme").create_collection("shops", all_columns(True), indexes=[["kind", "cost"]])
        shops.load(records(range(200), 0))
        secret = store.create_access_key("acme", columns=[each.name for each in SHOWN])
        return pickle.loads(pickle.dumps(store.authenticate(secret).collection("shops")))

    here, there, chance = shown_in(store), shown_in(connected), random.Random(1)
    assert (there.columns, there.indexes, list(there.scan())) == (here.columns, here.indexes, list(here.scan()))
    for asked in (random_search(chance) for _ in range(30)):
        assert answers(there, asked)[:2] == answers(here, asked)[:2], asked


def test_what_only_hidden_columns_offer_is_not_there(store):
    acme = store.tenant("acme")
    acme.create_collection("shops", all_columns(True)).put_many(records(range(3), 0))
    bare = acme.create_collection("bare", [SHOWN[2]])
    shops = store.authenticate(store.create_access_key("acme", columns=["kind", "absent"])).collection("shops")
    for asked in {"text": "secret"}, {"near": "u33"}, {"within": "u"}, {"vector": [1, 1]}:
        assert outcome(shops.search, **asked) == outcome(bare.search, **asked) != []
    assert outcome(shops.count_cells, 3) == outcome(bare.count_cells, 3)
    acme.collection("shops").add_column(Column("later", "int", default=1))
    assert list(shops.get("0")) == ["kind"]


def test_a_tiny_timeout_is_no_certain_probe_of_hidden_values(store):
    people = store.tenant("acme").create_collection("people", all_columns(True))
    people.put("1", {"name": "alice", "notes": "diabetes " * 500})
    shown = store.authenticate(store.create_access_key("acme", columns=["name"])).collection("people")

    def ends_in_time(probe):
        with suppress(keyrange.TimedOutError):
            return not probe("alice diabetes", timeout=1e-9)

    assert all(any(ends_in_time(probe) for _ in range(50)) for probe in (shown.search, shown.count))

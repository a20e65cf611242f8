"""A search box, by example: prefixes, typos, ranking, facets, fusion, synonyms and publishing."""

import itertools
import pickle
import random
import resource
import threading
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import pytest
from chunks import chunked_index, chunks, make_chunks

import keyrange
from keyrange import Column, InvalidInputError, Point, UniqueError
from keyrange.chunks.tuning import CHUNK_RECORDS
from keyrange.collections import calls
from keyrange.collections.front import backend_of
from keyrange.search.kinds import indexes_of
from keyrange.search.text.variants import kept

SHOPS = [
    Column("name", "text", search=True, weight=3, language="en"),
    Column("street", "text", search=True),
    Column("category", "text", index=True),
    Column("at", "point"),
]


def ids(page):
    return [hit.id for hit in page]


def named(tenant, *names, **options):
    shops = tenant.create_collection("shops", [Column("name", "text", search=True, **options), Column("kind", "text")])
    shops.put_many({name: {"name": name} for name in names})
    return shops


@pytest.mark.parametrize(
    ("stored", "typed", "found"),
    [
        ("Starbucks", "starbuks", True),
        ("Starbucks", "strabucks", True),
        ("Starbucks", "tarbucks", True),
        ("Starbucks", "sturbuks", False),
        ("Starbucks", "sturbacks", True),
        ("Starbucks", "star bucks", True),
        ("Burger King", "burgerking", True),
        ("King Burger", "burgerking", False),
        ("Aldi", "aldo", False),
        ("Lidl", "liddl", True),
        ("Москва", "мсоква", True),
        ("Post 10115", "10117", False),
    ],
)
def test_typos_go_by_the_length_of_the_word(store, stored, typed, found):
    shops = named(store.tenant("acme"), stored)
    assert (shops.count(typed, typos=True), shops.count(typed)) == (found, 0)


def test_exact_matches_rank_first_however_long_their_text(acme):
    exact = "Bread " + "and more " * 50
    shops = named(acme, "Broad Broad", "Breadsticks Breadsticks", exact, "Broadway", "Breads", language="en")
    found = ids(shops.search("bread", prefix=True, typos=True))
    assert found == [exact, "Breadsticks Breadsticks", "Breads", "Broad Broad", "Broadway"]
    assert ids(shops.search("bread shop", prefix=True)) == ids(shops.search("brea bread", prefix=True)) == []


def test_a_weight_lets_the_name_outrank_the_street(acme):
    shops = acme.create_collection("shops", SHOPS)
    shops.put_many(
        {"cafe": {"name": "Park Cafe", "street": "1 Long Lane"}, "bob": {"name": "Bob", "street": "Park Road"}}
    )
    assert ids(shops.search("park")) == ["cafe", "bob"]
    shops.alter_column("name", weight=1)
    assert ids(shops.search("park")) == ["bob", "cafe"]
    shops.add_column(Column("notes", "text", search=True, weight=0.25))
    shops.put("note", {"notes": "park"})
    assert ids(shops.search("park")) == ["bob", "cafe", "note"]


def test_stop_words_are_left_out_unless_they_are_all_or_a_phrase(store):
    shops = named(store.tenant("acme"), "The Who", "Bank of America", "America Bank", "Pizza Inn", language="en")
    assert ids(shops.search("the who")) == ["The Who"]
    assert shops.count("the bank of america") == 2
    assert ids(shops.search("bank of america", match="phrase")) == ["Bank of America"]
    assert ids(shops.search("pizza in", prefix=True)) == ids(shops.search("pizza at ", prefix=True)) == ["Pizza Inn"]
    assert shops.count("pizza at", prefix=True) == 0 and shops.count("bank-of-america") == 2


@pytest.mark.parametrize("options", [{}, {"prefix": True, "typos": True}])
def test_a_stop_word_in_a_name_still_counts(store, options):
    names = "T Mobile", "AT&T Store", "Tho", "Can Tho City", "Cleaning Services", "Information Technology Services"
    shops = named(store.tenant("acme"), *names, language="en")
    shops.set_synonyms([["IT", "information technology"]])
    assert ids(shops.search("at&t", **options)) == ["AT&T Store"]
    assert ids(shops.search("can tho", **options)) == ["Can Tho City", "Tho"]
    assert ids(shops.search("it services", **options)) == ["Information Technology Services"]


def test_a_repeated_word_earns_its_points_once_wherever_it_stands(store):
    shops = named(store.tenant("acme"), "Bucks")
    assert [int(shops.search("bucks " * times, typos=True)[0].score) for times in (1, 2, 4)] == [6, 6, 6]


def test_a_joined_spelling_finds_its_synonyms(store):
    shops = named(store.tenant("acme"), "WLAN Cafe", "Fried Chicken")
    shops.set_synonyms([["wifi", "wlan"], ["kfc", "chicken"]])
    assert [shops.count(text) for text in ("wi-fi", "K.F.C.")] == [1, 1]


def test_a_synonym_of_a_chinese_run_only_adds_matches(store):
    shops = named(store.tenant("acme"), "北京 海淀 大学", "北京大学", "北大", "清华大学")
    before = [{hit.id: hit.score for hit in shops.search("北京大学", match=match)} for match in ("all", "any")]
    shops.set_synonyms([["北京大学", "北大"]])
    for match, scores in zip(("all", "any"), before, strict=True):
        after = {hit.id: hit.score for hit in shops.search("北京大学", match=match)}
        assert after.pop("北大") and after == scores and len(scores) > 1


def test_searches_that_time_out_still_get_the_vocabulary_built(store):
    shops = named(store.tenant("acme"))
    shops.load((str(n), {"name": "shop" + "".join(chr(97 + int(each)) for each in str(n))}) for n in range(20_000))
    reading, index = chunked_index(shops)
    attempts = 0
    while not kept.kept_of(reading.address(index.number)[1]).values:
        assert (attempts := attempts + 1) < 30
        with pytest.raises(keyrange.UnavailableError):
            shops.search("sohpbcdef", typos=True, timeout=1e-9)
    assert attempts > 10 and ids(shops.search("sohpbcdef", typos=True))[0] == "12345"


def test_the_timeout_holds_within_one_record_and_for_highlights(store, monkeypatch):
    shops = named(store.tenant("acme"), "cafe")
    shops.put("long", {"name": "meadow " * 60_000})
    with pytest.raises(keyrange.UnavailableError):
        shops.search(" ".join(f"meadow{n}" for n in range(200)), match="any", typos=True, timeout=0.02)
    # The search itself seems to have taken 100 s.
    monkeypatch.setattr("keyrange.search.deadline.time", SimpleNamespace(monotonic=iter([0, 0, 100]).__next__))
    with pytest.raises(keyrange.UnavailableError):
        shops.search("cafe", highlight=True, timeout=50)


@pytest.mark.parametrize(("language", "first"), [("en", "wing"), (None, "flow")])
def test_a_repeated_word_counts_again_only_with_a_language(store, language, first):
    shops = named(store.tenant("acme"), "flow", "wing", language=language)
    assert shops.search("flow over a wing, and the wing", match="any")[0].id == first


def test_a_phrase_stays_inside_one_value(store):
    shops = store.tenant("acme").create_collection("shops", [*SHOPS, Column("tags", "tags", search=True)])
    shops.put("apart", {"name": "All New", "street": "York Road", "tags": ["new", "york"]})
    shops.put("whole", {"name": "York, New-York!", "tags": ["york", "in new york"]})
    (hit,) = shops.search("new york", match="phrase", highlight=True)
    assert hit.highlights == {"name": [(6, 9), (10, 14)], "tags": [[], [(3, 6), (7, 11)]]}
    assert shops.search("new york", match="phrase", highlight=True, columns=["street"])[0].highlights == {}


def test_synonyms_are_kept_and_replaced(anywhere):
    shops = named(anywhere.tenant("acme"), "Bakeries", "Bakehouse", "New York Deli", "York New", language="en")
    cursor = shops.search("bakery york", match="any", limit=1).cursor
    shops.set_synonyms([["bakery", "bakehouse"], ("NYC", "New York")])
    shops = anywhere.tenant("acme").collection("shops")
    assert shops.synonyms == [["bakery", "bakehouse"], ["NYC", "New York"]]
    assert ids(shops.search("bakehouse")) == ["Bakehouse", "Bakeries"] and ids(shops.search("nyc")) == ["New York Deli"]
    assert shops.search("bakery york", match="any", after=cursor)
    shops.set_synonyms([])
    assert shops.count("nyc") == 0


@pytest.mark.parametrize(
    ("groups", "error"),
    [
        (["bakery", "bakehouse"], TypeError),
        ({"a": ["b"]}, TypeError),
        ([["a", 1]], TypeError),
        ([["alone"]], InvalidInputError),
        ([["a", "!?"]], InvalidInputError),
        ([["a", "b " * 33]], InvalidInputError),
        ([["a", "\ud800"]], InvalidInputError),
        (iter(lambda: ["a", "b"], None), InvalidInputError),
    ],
)
def test_bad_synonyms_are_refused_and_the_old_ones_stay(store, groups, error):
    shops = named(store.tenant("acme"))
    shops.set_synonyms([["x", "y"]])
    with pytest.raises(error):
        shops.set_synonyms(groups)
    assert shops.synonyms == [["x", "y"]]


@pytest.mark.parametrize(
    ("asked", "error"),
    [
        ({"prefix": 1}, TypeError),
        ({"typos": "yes"}, TypeError),
        ({"total": 1}, TypeError),
        ({"highlight": ["name"]}, TypeError),
        ({"facets": "category"}, TypeError),
        ({"facets": ["colour"]}, InvalidInputError),
        ({"facets": ["at"]}, InvalidInputError),
        ({"facets": ["category"] * 33}, InvalidInputError),
        ({"rank": "best"}, InvalidInputError),
        ({"rank": "fusion", "order_by": "category"}, InvalidInputError),
        ({"where": {"$not": [{"category": "a"}]}}, InvalidInputError),
        ({"text": "a b " * 129, "match": "phrase"}, InvalidInputError),
    ],
    ids=str,
)
def test_an_option_that_makes_no_sense_is_refused(acme, asked, error):
    with pytest.raises(error):
        acme.create_collection("shops", SHOPS).search(**{"text": "cafe"} | asked)


@pytest.mark.parametrize(
    "options", [{"weight": 0}, {"weight": 101}, {"weight": True}, {"weight": float("nan")}, {"language": "english"}]
)
def test_a_bad_weight_or_language_is_refused(options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        Column("name", "text", search=True, **options)
    with pytest.raises(InvalidInputError, match="text, tags"):
        Column("size", "int", **{"weight": 2} if "weight" in options else {"language": "en"})


def test_a_page_keeps_its_total_facets_and_highlights_in_a_pickle(acme):
    day = datetime(2030, 1, 1, tzinfo=UTC)
    shops = acme.create_collection("shops", [SHOPS[0], Column("since", "timestamp"), Column("logo", "bytes")])
    shops.put_many({str(n): {"name": "Cafe", "since": day, "logo": b"\xff" if n else None} for n in range(3)})
    page = pickle.loads(
        pickle.dumps(shops.search("cafe", limit=1, total=True, facets=["since", "logo"], highlight=True))
    )
    assert (page.total, page.facets) == (3, {"since": {day: 3}, "logo": {b"\xff": 2}})
    assert page[0].highlights == {"name": [(0, 4)]}
    plain = shops.search("cafe", after=page.cursor)
    assert (len(plain), plain.total, plain.facets, plain[0].highlights) == (2, None, None, None)


def test_facets_and_the_total_count_as_one_search(store):
    shops = named(store.tenant("acme"), "a", "a b")
    store.set_quota("acme", keyrange.Quota(searches_per_second=1))
    assert shops.search("a", limit=1, total=True, facets=["kind"], highlight=True, rank="fusion").total == 2


@pytest.mark.parametrize("options", [{}, {"prefix": True}])
def test_recalled_facets_follow_writes_that_leave_the_words_alone(store, options):
    acme, shops = store.tenant("acme"), named(store.tenant("acme"))
    shops.load((f"{n:04}", {"name": "cafe", "kind": "x" * 300 if n == 5 else "old"}) for n in range(3000))

    def kinds(source):
        return source.search("cafe", facets=["kind"], **options).facets["kind"]

    before = {"old": 2999, "x" * 300: 1}
    assert kinds(shops) == kinds(shops) == before
    with acme.snapshot() as view:
        shops.update("0007", {"kind": "new"})
        shops.update("0008", {"kind": None})
        assert kinds(shops) == {"old": 2997, "new": 1, "x" * 300: 1}
        assert kinds(view.collection("shops")) == before
    with pytest.raises(KeyError), acme.transaction() as tx:
        tx.collection("shops").update("0007", {"kind": "undone"})
        assert "undone" in kinds(tx.collection("shops"))
        raise KeyError
    assert "undone" not in kinds(shops)
    shops.update_where({}, {"kind": "all"})
    assert kinds(shops) == {"all": 3000} and chunks(shops).marks == 0


EDGE_VALUES = {
    "text": ["", "a", "a\0", "a\0b", "\0", "ÿ", "北京"],
    "bytes": [b"", b"\0", b"\0\0", b"\0\xff", b"\xff", b"\xff\xff"],
    "int": [-(1 << 63), -1, 0, 1, (1 << 63) - 1],
    "float": [-1e308, -2.5, -5e-324, 0.0, 5e-324, 1e308],
    "bool": [False, True],
    "timestamp": [datetime(year, 1, 1, microsecond=1, tzinfo=UTC) for year in (1, 1969, 1970, 9999)],
    "tags": [["a"], ["a", "a\0", ""], []],
}


@pytest.fixture
def no_scans(monkeypatch):
    monkeypatch.setattr("keyrange.search.values.tally.RECORDS_PER_LEAP", 1)
    monkeypatch.setattr("keyrange.search.execution.FacetCounter", None)


@pytest.mark.parametrize("type", EDGE_VALUES)
def test_a_facet_of_all_records_comes_from_the_index(store, no_scans, type):
    things = store.tenant("acme").create_collection("things", [Column("v", type, index=True)])
    chance, model = random.Random(0), {}
    for then in store.compact, store.flush, lambda: None:
        written = {str(chance.randrange(300)): chance.choice([None, *EDGE_VALUES[type]]) for _ in range(150)}
        things.put_many({id: {"v": value} for id, value in written.items()})
        things.delete_many(deleted := chance.sample(sorted(model := model | written), 40))
        model = {id: value for id, value in model.items() if id not in deleted}
        then()
        counts = Counter(each for value in model.values() for each in (value or [] if type == "tags" else [value]))
        counts.pop(None, None)
        page = things.search(facets=["v"], total=True, limit=0)
        assert list(page.facets["v"].items()) == sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        assert page.total == len(model)


def test_a_facet_from_the_index_is_a_read_of_the_transaction(store, no_scans):
    acme = store.tenant("acme")
    things = acme.create_collection("things", [Column("v", "int", index=True)])
    things.put("1", {"v": 1})
    with pytest.raises(keyrange.ConflictError), acme.transaction() as tx:
        tx.collection("things").put("2", {"v": 1})
        assert tx.collection("things").search(facets=["v"], limit=0).facets == {"v": {1: 2}}
        things.put("3", {"v": 3})


@pytest.mark.parametrize("values", [["x" * 300 + "a", "x" * 300 + "b"], list(map(str, range(500)))])
def test_long_or_many_values_are_counted_in_the_records(store, values):
    things = store.tenant("acme").create_collection("things", [Column("v", "text", index=True)])
    things.put_many({str(n): {"v": values[n % len(values)]} for n in range(1000)})
    assert things.search(facets=["v"]).facets == {"v": dict.fromkeys(values, 1000 // len(values))}


@pytest.mark.parametrize("spread", [False, True])
def test_many_values_are_put_in_order_piece_by_piece(sharded, monkeypatch, spread):
    monkeypatch.setattr("keyrange.search.deadline.BATCH", 7)
    columns, chance = [Column("v", "int"), Column("at", "point")], random.Random(0)
    things = sharded.tenant("acme").create_collection("things", columns, spread=spread)
    values = [chance.randrange(100) for _ in range(300)]
    things.put_many({str(n): {"v": value, "at": {"lat": 0, "lon": value}} for n, value in enumerate(values)})
    expected = sorted(Counter(values).items(), key=lambda item: (-item[1], item[0]))
    assert list(things.search(facets=["v"]).facets["v"].items()) == expected
    assert list(things.count_cells(8).values()) == [count for _, count in sorted(expected)]
    # Each reading of this clock takes a second. The compiled walks go by the real one.
    monkeypatch.setattr("keyrange.search.deadline.time", SimpleNamespace(monotonic=itertools.count().__next__))
    for ask in partial(things.search, facets=["v"]), partial(things.count_cells, 8):
        with pytest.raises(keyrange.TimedOutError):
            ask(timeout=20)


def test_the_timeout_holds_while_the_cells_of_all_parts_are_added_up(sharded, monkeypatch):
    things = sharded.tenant("acme").create_collection("things", [Column("at", "point")], spread=True)
    things.put_many({str(n): {"at": {"lat": 0, "lon": n}} for n in range(100)})
    now = [0]

    def add_slowly(*arguments, real=calls.summed_counts):
        now[0] += 100
        return real(*arguments)

    monkeypatch.setattr("keyrange.search.deadline.BATCH", 7)
    monkeypatch.setattr("keyrange.search.deadline.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(calls, "summed_counts", add_slowly)
    with pytest.raises(keyrange.TimedOutError):
        things.count_cells(8, timeout=50)


@pytest.mark.parametrize(
    ("language", "name", "text"),
    [("ru", "Дом 1990 г., Москва", "дом 1990 г. в Москве"), ("en", "Plan B Pizza", "plan B - a pizza")],
)
def test_a_stop_word_after_an_abbreviation_is_one(store, language, name, text):
    assert named(store.tenant("acme"), name, language=language).count(text) == 1


def test_an_emoji_ends_the_word_before_it(store):
    assert named(store.tenant("acme"), "Pizza Place", language="en").count("pizza for ❤\ufe0f", prefix=True) == 1


def test_a_prefix_that_ends_in_a_vowel_sign_is_no_stop_word(store):
    hotels = named(store.tenant("acme"), "होटल केरल", "होटल ताज", language="hi")
    assert ids(hotels.search("होटल के", prefix=True)) == ["होटल केरल"]
    assert hotels.count("होटल के ", prefix=True) == 2


@pytest.mark.parametrize("rank", [None, "fusion"])
def test_a_facet_has_one_zero(store, rank):
    things = store.tenant("acme").create_collection("things", [SHOPS[0], Column("v", "float")])
    things.put_many({"1": {"name": "a", "v": -0.0}, "2": {"name": "a", "v": 0.0}})
    assert repr(things.search("a", facets=["v"], rank=rank).facets) == "{'v': {0.0: 2}}"


def test_facets_add_up_while_another_thread_writes(store):
    shops, done = named(store.tenant("acme")), threading.Event()
    shops.load((f"{n:05}", {"name": "cafe", "kind": "ab"[n % 2]}) for n in range(20_000))

    def swap_pairs():
        number = 0
        while not done.is_set():
            kinds = "ab"[:: 1 if number // 50 % 2 else -1]
            shops.put_many({f"{number % 50 * 400 + at:05}": {"name": "cafe", "kind": kinds[at]} for at in (0, 1)})
            shops.search("cafe", facets=["kind"], limit=0)
            number += 1

    (writer := threading.Thread(target=swap_pairs)).start()
    try:
        for _ in range(300):
            assert shops.search("cafe", facets=["kind"], limit=0).facets == {"kind": {"a": 10_000, "b": 10_000}}
    finally:
        done.set()
        writer.join()


def test_fusion_finds_what_only_the_words_or_only_the_vector_find(acme):
    papers = acme.create_collection("papers", [SHOPS[0], Column("meaning", "vector", dims=2)])
    papers.put("both", {"name": "wing flutter", "meaning": [1, 0.1]})
    papers.put("words", {"name": "wing flutter theory"})
    papers.put("vector", {"name": "aeroelastic", "meaning": [1, 0]})
    asked = {"text": "why does a wing flutter at speed", "vector": [1, 0], "rank": "fusion"}
    page = papers.search(**asked)
    assert [(hit.id, hit.score) for hit in page] == [("both", 1 / 61 + 1 / 62), ("vector", 1 / 61), ("words", 1 / 62)]
    assert papers.count(**asked) == 3 and ids(papers.search(**asked, match="all")) == ["vector", "both"]
    assert ids(papers.search(**asked | {"text": " "})) == ["vector", "both"]
    assert papers.explain(**asked)["text"]["driver"] == "text"


def test_fusion_takes_the_best_thousand_of_each(store):
    papers = store.tenant("acme").create_collection("papers", [SHOPS[0], Column("v", "vector", dims=1, metric="dot")])
    papers.load((f"{n:04}", {"name": "wing", "v": [n]}) for n in range(2500))
    page = papers.search("wing", vector=[1], rank="fusion", limit=None, total=True)
    assert page.total == 2000 and sorted(ids(page)) == [f"{n:04}" for n in (*range(1000), *range(1500, 2500))]


@pytest.mark.parametrize("spread", [False, True])
def test_an_unpublished_collection_stores_but_is_not_searched(anywhere, spread):
    acme, here = anywhere.tenant("acme"), Point(lat=1, lon=2)
    shops = acme.create_collection("shops", SHOPS, indexes=[("category", "name")], published=False, spread=spread)
    shops.load({"1": {"name": "Cafes", "category": "a", "at": here}, "2": {"name": "Bar", "category": "b"}})
    assert not shops.published and shops.indexes == [("category", "name")]
    assert not acme.create_collection("shops", SHOPS, exist_ok=True, spread=spread).published
    assert [id for id, _ in shops.scan({"category": "b"})] == ["2"] and shops.delete_where({"$not": {"category": "a"}})
    assert [[id for id, _ in shops.scan(after=after)] for after in "01"] == [["1"], []]
    shops.add_index(("category", "street"))
    size = acme.usage().bytes
    for call in shops.search, shops.count, shops.explain, lambda: shops.count_cells(3), lambda: shops.search("cafe"):
        with pytest.raises(InvalidInputError, match=r"publish\(\)"):
            call()
    for _ in range(2):
        shops.publish()
    assert shops.published and ids(shops.search("cafe", near=here)) == ["1"] and acme.usage().bytes > size
    assert shops.explain(where={"category": "a"}, order_by="street")["stops_early"] and len(shops.indexes) == 2
    shops.unpublish()
    assert not shops.published and len(shops.indexes) == 2 and shops.get("1")["name"] == "Cafes"


def test_an_unpublished_collection_has_only_its_unique_indexes(store):
    shops = store.tenant("acme").create_collection("shops", [*SHOPS, Column("code", "int", unique=True)])
    shops.put("1", {"name": "Cafe", "code": 7})
    shops.unpublish()
    shops.reindex()
    assert [index.label for index in indexes_of(backend_of(shops).schema()).all] == ["code"]
    with pytest.raises(UniqueError):
        shops.put("2", {"code": 7})


def test_synonyms_and_publishing_survive_an_export_and_a_reshard(sharded, tmp_path):
    for spread in False, True:
        shops = sharded.tenant(str(spread)).create_collection("shops", SHOPS, published=False, spread=spread)
        shops.put_many({str(n): {"name": "Bakery"} for n in range(30)})
        shops.set_synonyms([["bakery", "bakehouse"]])
    sharded.export_tenant("False", tmp_path / "export")
    sharded.import_tenant(tmp_path / "export", "copy")
    sharded.reshard(5)
    for name in "copy", "True":
        shops = sharded.tenant(name).collection("shops")
        assert not shops.published
        shops.publish()
        assert shops.count("bakehouse") == 30


def test_what_is_kept_of_chunks_goes_with_them_and_stays_within_bounds(store, monkeypatch):
    monkeypatch.setattr(kept, "_indexes", {})
    monkeypatch.setattr(kept, "KEPT_BYTES", 1)
    monkeypatch.setattr(kept, "BYTES_PER_CHECK", 1)
    for tenant in "ab":
        shops = named(store.tenant(tenant))
        for turn in range(3):
            shops.put_many({str(n): {"name": f"{tenant * 3}shop{'xyz'[turn]} s{n}"} for n in range(300)})
            make_chunks(shops)
            assert shops.count(f"{tenant * 3}hsop{'xyz'[turn]}", typos=True) == shops.count("s", prefix=True) == 300
            (own,) = kept._indexes.values()
            assert len(own.values) == 2


def test_full_chunks_share_a_vocabulary(store):
    shops = named(store.tenant("acme"))
    count = 2 * CHUNK_RECORDS + 500
    shops.load(
        (f"{n:07}", {"name": "meadow" if n % 100_000 else f"harbour{'abcdef'[n // 100_000]}"}) for n in range(count)
    )
    assert sum(chunk.listed.is_full for chunk in chunks(shops).chunks) == 2
    assert shops.count("harbuor", prefix=True, typos=True) == 6 and shops.count("harbuorf", typos=True) == 1
    assert shops.count("maedow", typos=True) == count - 6


def test_a_long_search_of_a_repetitive_text_needs_little_memory(store):
    shops = named(store.tenant("acme"))
    shops.put("1", {"name": "a " * 50_000 + "啊" * 20_000 + " 啊哈"})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert len(shops.search("a " * 256, match="phrase", highlight=True)[0].highlights["name"]) == 50_000
    assert (shops.count("啊" * 1000 + "哈"), shops.count("啊" * 500 + "哈啊啊哈哈")) == (1, 0)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000

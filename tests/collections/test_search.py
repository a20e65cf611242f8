import pickle
import random
from collections import Counter

import geohash
import pytest
from places import World
from scale import rounds

from keyrange import Box, Column, InvalidInputError, Point, UnavailableError

BERLIN = Point(lat=52.52, lon=13.41)
NAMED = [Column("name", "text", search=True), Column("size", "int", index=True), Column("at", "point")]


def ids(page):
    return [hit.id for hit in page]


@pytest.mark.parametrize("seed", range(rounds(5, 600)))
def test_every_search_equals_brute_force_through_flushes_and_compactions(store, seed):
    world = World(seed)
    places = store.tenant("acme").create_collection("places", world.columns)
    for _ in range(10):
        world.change(places)
        world.chance.choice([store.flush, store.flush, store.compact, store.stats, store.stats])()
        world.check(places, 25)


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_every_search_equals_brute_force_on_any_store(acme, seed):
    world = World(f"anywhere {seed}")
    places = acme.create_collection("places", world.columns)
    for _ in range(10):
        world.change(places)
        world.check(places, 12)


def test_a_transaction_searches_its_own_writes(store):
    world, acme = World("transaction"), store.tenant("acme")
    places = acme.create_collection("places", world.columns)
    world.change(places)
    before = dict(world.records)
    with acme.snapshot() as view:
        with acme.transaction() as tx:
            batch = world.batch(100)
            tx.collection("places").put_many(batch)
            world.records |= batch
            world.check(tx.collection("places"), 60)
            assert len(places) == len(before)
        world.check(places, 20)
        world.records = before
        world.check(view.collection("places"), 20)


def test_a_crowded_neighbour_changes_no_hit_and_no_score(store):
    small = store.tenant("small").create_collection("places", NAMED)
    small.put_many({str(n): {"name": "coffee " + "bar " * (n % 4), "size": n, "at": BERLIN} for n in range(40)})
    searches = [{}, {"near": BERLIN, "radius_m": 10}, {"where": {"size": {"gt": 7}}}]
    alone = [small.search("coffee bar", match="any", **asked) for asked in searches]
    crowd = ((str(n), {"name": "coffee bar", "size": 9, "at": BERLIN}) for n in range(rounds(20_000, 1_000_000)))
    store.tenant("large").create_collection("places", NAMED).load(crowd)
    store.compact()
    assert all(alone) and [small.search("coffee bar", match="any", **asked) for asked in searches] == alone


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Xi'an", "Xi'an"),
        ("Xi’an", "xian"),
        ("St. Louis", "St. Louis"),
        ("7-ELEVEN Main St", "7-eleven"),
        ("Zürich", "zurich"),
        ("Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("ＣＡＦＥ", "café"),
        ("北京大学医学部", "大学"),
        ("臺北市立大學", "臺北"),
        ("東京タワー", "ﾀﾜｰ"),
        ("서울대학교", "대학"),
        ("星巴克coffee店", "coffee"),
        ('a "quoted" OR thing*', 'thing* OR "quoted'),
    ],
)
def test_a_name_is_found_as_people_type_it(store, stored, typed):
    places = store.tenant("acme").create_collection("places", NAMED)
    places.put_many({"wanted": {"name": stored}, "other": {"name": "学大 an Eleven rich 北臺 Louis"}})
    assert ids(places.search(typed)) == ["wanted"]


@pytest.mark.parametrize(
    "asked",
    [
        {"near": (52.5, 13.4)},
        {"near": {"lat": float("nan"), "lon": 0}},
        {"near": {"lat": 0, "lon": 190}},
        {"near": BERLIN, "radius_m": float("nan")},
        {"near": BERLIN, "radius_m": -1},
        {"radius_m": 5},
        {"within": {"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}},
        {"within": "not a geohash"},
        {"where": {"colour": 1}},
        {"where": {"size": {"about": 1}}},
        {"where": {"size": "9"}},
        {"where": {"size": {"in": 3}}},
        {"order_by": ["$score"]},
        {"order_by": ["at"]},
        {"columns": ["colour"]},
        {"vector": [1.0]},
        {"match": "some"},
        {"limit": -1},
        {"after": "nonsense"},
        {"text": "word " * 1000},
    ],
    ids=str,
)
def test_a_search_that_makes_no_sense_is_refused(acme, asked):
    with pytest.raises(InvalidInputError):
        acme.create_collection("places", NAMED).search(**asked)


def test_a_cursor_belongs_to_its_search_and_its_tenant(anywhere):
    own, other = (anywhere.tenant(name).create_collection("places", NAMED) for name in ("acme", "other"))
    for places in own, other:
        places.put_many({str(n): {"size": n} for n in range(9)})
    where = {"size": {"gte": 2}}
    page = own.search(where=where, limit=3)
    where["size"]["gte"] = 3
    assert pickle.loads(pickle.dumps(page)).cursor == page.cursor
    assert ids(own.search(where={"size": {"gte": 2.0}}, limit=2, after=page.cursor)) == ["5", "6"]
    for places, asked in (own, where), (other, {"size": {"gte": 2}}):
        with pytest.raises(InvalidInputError, match="cursor"):
            places.search(where=asked, after=page.cursor)


def test_a_search_stops_at_its_timeout(store):
    places = store.tenant("acme").create_collection("places", NAMED)
    places.load((str(n), {"name": str(n)}) for n in range(5000))
    with pytest.raises(UnavailableError, match="timeout"):
        places.search(order_by="name", timeout=1e-9)
    assert ids(places.search(order_by="-name", timeout=60, limit=1)) == ["999"]


def test_the_planner_drives_with_the_fewest_candidates(store):
    places, chance = store.tenant("acme").create_collection("places", NAMED), random.Random(0)
    places.load(
        (
            str(n),
            {"name": "common" + " rare" * (n < 3), "size": n, "at": Point(lat=chance.uniform(-80, 80), lon=n % 90)},
        )
        for n in range(5000)
    )
    assert places.explain("rare", near=BERLIN)["driver"] == "text"
    assert places.explain("common", near=BERLIN)["driver"] == "geo"
    assert places.explain("common", near=BERLIN, where={"size": 17})["columns"] == "size"
    assert places.explain(order_by="-size")["stops_early"]
    assert places.explain(where={"name": "x"})["driver"] == "scan"


def test_geohashes_are_those_of_the_reference(acme):
    chance = random.Random(0)
    points = {str(n): Point(lat=chance.uniform(-89, 89), lon=chance.uniform(-180, 180)) for n in range(300)}
    assert all(point.geohash() == geohash.encode(point.lat, point.lon, 12) for point in points.values())
    places = acme.create_collection("places", NAMED)
    places.put_many({id: {"at": point, "size": int(id)} for id, point in points.items()} | {"cell": {"at": "u33dc"}})
    cells = Counter(point.geohash(1) for id, point in points.items() if int(id) < 200)
    assert places.count_cells(1, where={"size": {"lt": 200}}) == cells
    assert places.count(within="u", where={"size": {"lt": 200}}) == cells["u"]
    assert places.get("cell")["at"] == Box.from_geohash("u33dc").center


def test_vectors_may_be_arrays_and_must_fit(acme):
    numpy = pytest.importorskip("numpy")
    things = acme.create_collection("things", [Column("vector", "vector", dims=2, metric="dot")])
    things.put_many({"a": {"vector": numpy.array([1, 2])}, "b": {"vector": numpy.array([3, 4], "float32")}})
    page = things.search(vector=numpy.array([1.0, 0.5]))
    assert [(hit.id, hit.score, hit.record) for hit in page] == [("b", 5.0, {}), ("a", 2.0, {})]
    assert things.search(vector=[1, 0], columns=["vector"])[0].record == {"vector": [3.0, 4.0]}
    for wrong in [1.0], [1.0, float("nan")], [1e39, 0], numpy.zeros((2, 2)), "ab", ["a", "b"]:
        with pytest.raises(InvalidInputError, match="vector"):
            things.put("c", {"vector": wrong})
        with pytest.raises(InvalidInputError, match="vector"):
            things.search(vector=wrong)


def test_a_long_vector_scan_sees_the_log_and_the_files(store):
    things = store.tenant("acme").create_collection("things", [Column("vector", "vector", dims=1, metric="l2")])
    things.load((str(n), {"vector": [n]}) for n in range(12_000))
    things.put("new", {"vector": [500.25]})
    things.delete("500")
    assert ids(things.search(vector=[500], limit=3)) == ["new", "499", "501"]


@pytest.mark.parametrize("seed", range(rounds(2, 40)))
def test_a_crowd_is_searched_exactly_although_walks_leap_and_screen(store, seed):
    chance, places = random.Random(seed), store.tenant("acme").create_collection("places", NAMED)

    def degrees():
        return chance.randint(-64, 64) * 45 / 4096  # On the edges of cells, and of the boxes.

    def crowd(count):
        for id in chance.sample(range(6000), count):
            name = chance.choices(["inn", "café inn", "bar"], [30, 2, 1])[0]
            yield str(id), {"name": name, "size": id % 7, "at": Point(lat=degrees(), lon=degrees())}

    records = {}
    for write, count in (places.load, 5000), (places.put_many, 500):
        write(batch := dict(crowd(count)))
        records |= batch
    for _ in range(25):
        (south, north), (west, east) = sorted([degrees(), degrees()]), sorted([degrees(), degrees()])
        box, near = Box(south=south, north=north, west=west, east=east), Point(lat=south, lon=east)
        inside = [id for id, r in records.items() if south <= r["at"].lat <= north and west <= r["at"].lon <= east]
        assert ids(places.search(within=box)) == sorted(inside)[:10] and places.count(within=box) == len(inside)
        cafes = [id for id, record in records.items() if "café" in record["name"] and record["size"] != 3]
        cafes.sort(key=lambda id: (near.distance_m(records[id]["at"]), id))
        assert ids(places.search("inn cafe", near=near, where={"size": {"ne": 3}})) == cafes[:10]

import pytest

from keyrange import Box, Column, InvalidInputError, Point, parse_query

BERLIN, DALLAS = Point(lat=52.52, lon=13.41), {"lat": 32.78, "lng": -96.8}
# By id: the names, the state, the population and the position.
TOWNS = {
    "berlin": ("Berlin", None, 3_400_000, 52.52, 13.41),
    "heidelberg": ("Heidelberg", None, 140_000, 49.41, 8.69),
    "frankfurt": ("Frankfurt am Main", None, 650_000, 50.11, 8.68),
    "paris": ("Paris", "Île-de-France", 2_100_000, 48.85, 2.35),
    "paris tx": ("Paris", "TX", 25_000, 33.66, -95.56),
    "paris tn": ("Paris", "TN", 10_000, 36.3, -88.33),
    "portland or": ("Portland", "OR", 650_000, 45.52, -122.68),
    "portland me": ("Portland", "ME", 67_000, 43.66, -70.26),
    "mitte berlin": ("Mitte", None, 100_000, 52.52, 13.4),
    "mitte far": ("Mitte", None, 200_000, 48.78, 9.18),
    "mobile": ("Mobile", "AL", 190_000, 30.69, -88.04),
    "orleans": ("Orléans", None, 116_000, 47.9, 1.9),
    "rome": ("Roma", None, 2_300_000, 41.89, 12.48),
    "moscow": ("Москва", None, 10_000_000, 55.75, 37.62),
    "cairo": ("القاهرة", None, 9_600_000, 30.06, 31.25),
    "shibuya": ("渋谷", None, 220_000, 35.66, 139.7),
    "saitama": ("さいたま", None, 1_300_000, 35.86, 139.65),
    "seoul": ("서울", None, 10_000_000, 37.57, 126.98),
    "istanbul": ("İstanbul", None, 15_000_000, 41.01, 28.95),
    "beijing": ("北京", None, 19_000_000, 39.91, 116.4),
    "chaoyang": ("朝阳区", None, 3_000_000, 39.92, 116.44),
    "chaoyang far": ("朝阳区", None, 4_000_000, 43.83, 125.29),
} | {
    name: (name, None, 900, -40, 0)
    for name in ("Best", "Orange", "Clinic", "Cinema", "Car", "Me", "Here", "Olive", "Airport", "Toyota", "き", "竹")
}


@pytest.fixture
def towns(store):
    columns = [Column("name", "text", search=True), Column("state", "text"), Column("population", "int")]
    towns = store.tenant("world").create_collection(
        "towns", [*columns, Column("at", "point"), Column("outline", "shape")]
    )
    towns.put_many(
        {
            id: {"name": name, "state": state, "population": population, "at": Point(lat=lat, lon=lon)}
            for id, (name, state, population, lat, lon) in TOWNS.items()
        }
    )
    return towns


def split(text, towns, **given):
    what, where = parse_query(text, towns, **given)
    return what, where and where.id


CLEAR = [
    ("coffee in Mobile", "coffee", "mobile"),
    ("hotels in orange with a pool", "hotels with a pool", "Orange"),
    ("walk in clinic in downtown Heidelberg", "walk in clinic", "heidelberg"),
    ("coffee near me in Frankfurt", "coffee", "frankfurt"),
    ("café à Paris", "café", "paris"),
    ("café près d'Orléans", "café", "orleans"),
    ("Apotheke in der Nähe von Heidelberg", "Apotheke", "heidelberg"),
    ("tacos cerca de Roma", "tacos", "rome"),
    ("pizza a Roma", "pizza", "rome"),
    ("кафе в Москве", "кафе", "moscow"),
    ("مطعم في القاهرة", "مطعم", "cairo"),
    ("渋谷のカフェ", "カフェ", "shibuya"),
    ("渋谷駅近くのカフェ", "カフェ", "shibuya"),
    ("さいたまのうどん", "うどん", "saitama"),
    ("서울에서 카페", "카페", "seoul"),
    ("서울 근처 카페", "카페", "seoul"),
    ("İstanbul'da kahve", "kahve", "istanbul"),
    ("北京附近的咖啡", "咖啡", "beijing"),
    ("在北京朝阳区的咖啡", "咖啡", "chaoyang"),
    ("coffee in Paris, Texas", "coffee", "paris tx"),
    ("Paris, TN, USA coffee", "coffee", "paris tn"),
    ("coffee Paris Texas", "coffee", "paris tx"),
    ("Paris, Ile de France, coffee", "coffee", "paris"),
    ("lobster in portland, me", "lobster", "portland me"),
    ("lobster in Portland near me", "lobster", "portland or"),
    ("coffee in Paris, cheap", "coffee cheap", "paris"),
    ("coffee, Mitte, Berlin", "coffee", "mitte berlin"),
    ("Mobile, Alabama dentist", "dentist", "mobile"),
]
NO_PLACE = [
    *("mobile phone repair", "Best Buy", "orange juice", "walk in clinic", "drive in cinema", "rent a car"),
    *("rent a Toyota", "tuna in olive oil", "hotel near airport", "parking near Best Buy", "きのこ", "cerca eléctrica"),
]
NEAR_ME = [
    *("pizza near me", "pizza near here", "nearby pizza", "pizza Near Me?", "pizza près de moi", "pizza in der Nähe"),
    *("pizza cerca de mí", "pizza cerca", "pizza рядом со мной", "附近的pizza", "近くのpizza", "내 근처 pizza"),
]


@pytest.mark.parametrize("near", [None, Point(lat=-30, lon=140)])
def test_only_what_is_marked_as_a_place_is_taken_for_one(towns, near):
    assert [(text, *split(text, towns, near=near)) for text, *_ in CLEAR] == CLEAR
    assert [split(text, towns, near=near) for text in NO_PLACE] == [(text, None) for text in NO_PLACE]
    assert [split(text, towns, near=near) for text in NEAR_ME] == [("pizza", None)] * len(NEAR_ME)
    assert split("竹の子", towns, near=near)[1] is None


def test_a_position_wins_over_an_unmarked_name(towns):
    assert split("heidelberg coffee", towns) == ("coffee", "heidelberg")
    assert split("heidelberg coffee near me", towns) == ("heidelberg coffee", None)
    for near in BERLIN, DALLAS, "u33", Box(south=52, west=13, north=53, east=14):
        assert split("heidelberg coffee", towns, near=near) == ("heidelberg coffee", None)
    with pytest.raises(InvalidInputError):
        parse_query("coffee", towns, near=(52, 13))


def test_a_name_that_the_collection_has_stays_in_the_words(towns, store):
    shops = store.tenant("world").create_collection("shops", [Column("name", "text", search=True)])
    shops.put_many({"1": {"name": "Heidelberg Cement"}, "2": {"name": "The best coffee in Berlin"}})
    assert split("heidelberg cement", towns, collection=shops) == ("heidelberg cement", None)
    assert split("heidelberg coffee", towns, collection=shops) == ("coffee", "heidelberg")
    assert split("coffee in Berlin", towns, collection=shops) == ("coffee", "berlin")


def test_a_close_namesake_wins_unless_a_qualifier_says_otherwise(towns):
    assert split("coffee in Paris", towns, near=DALLAS)[1] == "paris tx"
    assert split("coffee in Paris", towns, near=BERLIN)[1] == "paris"
    assert split("coffee in Paris, France", towns, near=DALLAS) == ("coffee", "paris")


def test_a_record_qualifies_by_its_shape_or_its_point(towns):
    towns.put("county", {"name": "Henry County", "outline": Box(south=36, west=-89, north=37, east=-88)})
    towns.put("region", {"name": "New England", "population": 15_000_000, "at": Point(lat=44, lon=-71)})
    assert split("coffee in Paris, Henry County", towns) == ("coffee", "paris tn")
    assert split("coffee in Portland, New England", towns) == ("coffee", "portland me")
    assert split("coffee in Portland, Henry County", towns) == ("coffee Henry County", "portland or")


def test_an_airport_code_is_not_read_into_an_ordinary_word(towns):
    towns.add_column(Column("names", "tags", search=True))
    towns.put("paderborn", {"name": "Paderborn", "names": ["PAD"], "population": 140_000})
    assert split("pad thai", towns) == ("pad thai", None)
    assert split("PAD parking", towns) == ("parking", "paderborn")


@pytest.mark.parametrize(
    ("stored", "typed"), [("München", "pizza in Muenchen"), ("Muenchen", "pizza in München"), ("臺北市", "台北的pizza")]
)
def test_a_place_is_found_in_the_spellings_that_a_search_finds(store, stored, typed):
    towns = store.tenant("acme").create_collection("spelled", [Column("name", "text", search=True)])
    towns.put("1", {"name": stored})
    what, where = parse_query(typed, towns)
    assert (what, where.id) == ("pizza", "1")


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("coffee in Van", "Van"),
        ("coffee in van", "Van"),
        ("pizza in LA", "LA"),
        ("pizza in la", None),
        ("coffee in the", None),
        ("hotels in Van, Mexico", "Van"),
        ("pizza in la cucina", None),
        ("van hire", None),
        ("dress in red", None),
        ("bbq in Texas", None),
        ("bbq in Texas, Mexico", "Texas"),
        ("bbq in Washington", "Washington"),
    ],
)
def test_small_words_colours_and_states_as_the_names_of_towns(towns, text, place):
    for name, population in ("Van", 500_000), ("LA", 900), ("Red", 900), ("Texas", 900), ("Washington", 600_000):
        towns.put(name, {"name": name, "population": population, "at": Point(lat=20, lon=-99)})
    towns.add_column(Column("codes", "tags", search=True))
    towns.update("Washington", {"codes": ["THE"]})
    assert split(text, towns, near=BERLIN)[1] == place

"""A small collection, and the searches whose cursors a release's archive holds, each with its first two pages."""

from datetime import UTC, datetime, timedelta, timezone

from keyrange import Box, Column, Point

COLUMNS = [
    Column("name", "text", search=True),
    Column("size", "int", index=True),
    Column("rating", "float"),
    Column("since", "timestamp", index=True),
    Column("tags", "tags", index=True),
    Column("logo", "bytes"),
    Column("at", "point"),
    Column("meaning", "vector", dims=2),
]


def day(number, zone=UTC):
    return datetime(2001, 2, number, tzinfo=zone)


def shop(number):
    """Shop a is number 0. Each next one is further north, newer, has a longer name and a vector nearer to [0, 1]."""
    return {
        "name": ("coffee" if number % 2 else "tea") + " shop" * (number + 1),
        "size": number % 3,
        "rating": None if number < 3 else number / 2,
        "since": day(number + 1),
        "tags": ["odd" if number % 2 else "even"],
        "logo": bytes([number]),
        "at": Point(lat=50 + number, lon=10),
        "meaning": [12.0 - number, float(number)],
    }


SHOPS = {id: shop(number) for number, id in enumerate("abcdefghijkl")}
TRIANGLE = {"type": "Polygon", "coordinates": [[[5, 53.5], [15, 53.5], [10, 70], [5, 53.5]]]}
PAGE_SIZE = 3

# A page is written as the ids of its hits, one letter each.
SEARCHES = {
    "everything": ({}, "abc", "def"),
    "text": ({"text": "coffee"}, "bdf", "hjl"),
    "any word": ({"text": "tea coffee", "match": "any"}, "abc", "def"),
    "worst text first": ({"text": "coffee", "order_by": "$score"}, "ljh", "fdb"),
    "near": ({"near": Point(lat=55.2, lon=10)}, "fge", "hdi"),
    "near a dict": ({"near": {"lat": 61, "lon": 10.0}, "radius_m": 500_000}, "lkj", "ih"),
    "near a geohash": ({"near": "u1x0"}, "edf", "cgb"),
    "farthest first": ({"near": Point(lat=50, lon=10), "order_by": "-$distance"}, "lkj", "ihg"),
    "within a box": ({"within": Box(south=51.5, west=9, north=58.5, east=11)}, "cde", "fgh"),
    "within a box over the antimeridian": ({"within": Box(south=54.5, west=170, north=80, east=11)}, "fgh", "ijk"),
    "within a geohash": ({"within": "u"}, "abc", "def"),
    "within a shape": ({"within": TRIANGLE, "geo_column": "at"}, "efg", "hij"),
    "by an index": ({"order_by": "-size"}, "cfi", "lbe"),
    "by two columns": ({"order_by": ["size", "-since"]}, "jgd", "akh"),
    "by a column with nulls": ({"order_by": "-rating", "where": {"size": {"in": [0, 1]}}}, "kjh", "ged"),
    "by text": ({"order_by": "name"}, "bdf", "hjl"),
    "by id, descending": ({"order_by": "-$id"}, "lkj", "ihg"),
    "vector": ({"vector": [0, 1.0]}, "lkj", "ihg"),
    "vector and text": ({"vector": (1, 0.0), "text": "tea", "vector_column": "meaning"}, "ace", "gik"),
    "since a time": ({"where": {"since": {"gte": day(4), "lt": day(9)}}, "order_by": "-since"}, "hgf", "ed"),
    "since a local time": ({"where": {"since": {"gt": day(6, timezone(timedelta(hours=8)))}}}, "fgh", "ijk"),
    "either filter": ({"where": {"$or": [{"tags": {"any": ["odd"]}}, {"rating": None}]}}, "abc", "dfh"),
    "bytes, a set and a float": (
        {"where": {"logo": {"gt": b"\4"}, "size": {"in": {0, 2}}, "rating": {"gte": 2.5}}},
        "fgi",
        "jl",
    ),
    "text, near and a filter": (
        {"text": "tea", "near": Point(lat=61, lon=10), "radius_m": 2e6, "where": {"size": {"ne": 1}}},
        "igc",
        "a",
    ),
}

# These go to the HTTP service: the method, the route below the collection, the arguments, and the two pages.
REQUESTS = {
    "records": ("GET", "records", {}, "abc", "def"),
    "nearby": ("GET", "nearby", {"lat": 55.2, "lon": 10, "text": "shop"}, "fge", "hdi"),
    "search by text": ("POST", "search", {"text": "coffee"}, "bdf", "hjl"),
    "search by box and time": (
        "POST",
        "search",
        {
            "box": {"south": 40, "west": 9, "north": 58.5, "east": 11},
            "where": {"since": {"gte": "2001-02-03T00:00:00+00:00"}},
            "order_by": ["-since"],
        },
        "ihg",
        "fed",
    ),
}


def ids(page):
    return "".join(hit.id for hit in page)


def ask(client, name, **more):
    """The ids of one page of a request, and its cursor."""
    method, route, arguments, *_ = REQUESTS[name]
    sent = {"params" if method == "GET" else "json": arguments | {"limit": PAGE_SIZE} | more}
    answer = client.request(method, f"/v1/collections/shops/{route}", **sent).raise_for_status().json()
    return "".join(each["id"] for each in answer["records" if route == "records" else "hits"]), answer["cursor"]

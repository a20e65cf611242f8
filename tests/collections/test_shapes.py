import random

import pydantic
import pytest
import shapely
from bruteforce import metres
from scale import rounds
from shapely.geometry import shape

from keyrange import Box, Column, InvalidInputError, Point, parse_query
from keyrange.geo import shapes
from keyrange.search.geo import kind


def square(west, south, size):
    return [[west, south], [west + size, south], [west + size, south + size], [west, south + size], [west, south]]


def any_shape(chance):
    size = 10 ** chance.uniform(-3, 1.9)
    west, south = chance.choice([-180, 180 - size, chance.uniform(-180, 100)]), chance.uniform(-90, 10)
    ring = square(west, chance.choice([-90, south, south]), size)
    kinds = {"Point": ring[0], "LineString": ring[:3], "Polygon": [ring], "MultiPoint": [ring[0], [0, 0]]}
    kind = chance.choice(sorted(kinds))
    return {"type": kind, "coordinates": kinds[kind]}


@pytest.fixture
def zones(acme):
    return acme.create_collection("zones", [Column("outline", "shape")])


@pytest.mark.parametrize("seed", range(rounds(1, 40)))
def test_the_index_loses_no_shape(zones, seed):
    chance = random.Random(seed)
    shapes = {f"{n:03}": any_shape(chance) for n in range(200)}
    zones.put_many({id: {"outline": outline} for id, outline in shapes.items()})
    for _ in range(25):
        area, near = any_shape(chance), Point(lat=chance.uniform(-90, 90), lon=chance.uniform(-180, 180))
        expected = [id for id, outline in shapes.items() if shape(outline).intersects(shape(area))]
        assert [hit.id for hit in zones.search(within=area, limit=None)] == expected
        everything = zones.search(near=near, limit=None)
        assert len(everything) == 200 and zones.search(near=near, limit=5) == everything[:5]
        assert zones.count(near=near, radius_m=3e6) == sum(hit.distance_m <= 3e6 for hit in everything)


def tangle(chance):
    """Polygons on a coarse grid, so that they cross themselves, share edges, and have points on their outlines."""

    def ring():
        corners = [[chance.randint(0, 8) / 2, chance.randint(0, 8) / 2] for _ in range(chance.choice([3, 3, 4, 9]))]
        corners = chance.choice([corners, corners, corners * 2, corners[:1] * 3])
        return [*corners, corners[0]]

    def comb():
        teeth = [[x / 2 + across, y] for x in range(8) for across, y in ((0, 4), (0.25, 1))]
        return [[0, 0], *teeth, [4, 0], [0, 0]]

    polygons = [[chance.choice([ring, ring, comb])() for _ in range(chance.choice([1, 1, 2]))] for _ in range(2)]
    return chance.choice(
        [{"type": "MultiPolygon", "coordinates": polygons}, {"type": "Polygon", "coordinates": polygons[0]}]
    )


def holds(geometry, point):
    polygons = geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
    for outer, *holes in polygons:
        is_point = len(set(map(tuple, outer))) == 1
        whole = shapely.Point(outer[0]) if is_point else shapely.make_valid(shapely.Polygon(outer, holes))
        if any(part.intersects(shapely.Point(point.lon, point.lat)) for part in shapely.get_parts(whole)):
            return True
    return False


@pytest.mark.parametrize("seed", range(rounds(1, 100)))
@pytest.mark.parametrize("is_boxed", [True, False], ids=["boxed", "as version 0.1.0"])
def test_a_polygon_holds_just_the_points_that_shapely_says(store, monkeypatch, seed, is_boxed):
    chance, acme = random.Random(f"{seed} {is_boxed}"), store.tenant("acme")
    with monkeypatch.context() as patch:
        if not is_boxed:
            patch.setattr(kind.BoxedShapeIndex, "wanted", lambda columns: ())
            patch.setattr(kind.ShapeIndex, "wanted", lambda columns: [((0,), False)])
        zones = acme.create_collection("zones", [Column("outline", "shape")])
    spots = acme.create_collection("spots", [Column("at", "point")])
    outlines = {f"{n:02}": tangle(chance) for n in range(40)}
    degrees = [lambda: chance.randint(0, 16) / 4, lambda: chance.uniform(-0.2, 4.2), lambda: 2 + chance.gauss(0, 1e-9)]
    points = {f"{n:02}": Point(lat=chance.choice(degrees)(), lon=chance.choice(degrees)()) for n in range(60)}
    zones.put_many({id: {"outline": outline} for id, outline in outlines.items()})
    spots.put_many({id: {"at": point} for id, point in points.items()})
    held = [(zone, spot) for zone in outlines for spot in points if holds(outlines[zone], points[spot])]
    for id, point in points.items():
        expected = [zone for zone, spot in held if spot == id]
        assert [hit.id for hit in zones.search(within=point, limit=None)] == expected
        # A point that is a rounding error outside can be at no distance.
        at_no_distance = [hit.id for hit in zones.search(near=point, radius_m=0, limit=None)]
        assert at_no_distance == [hit.id for hit in zones.search(near=point, limit=None) if hit.distance_m == 0]
        assert set(expected) <= set(at_no_distance)
    for id, outline in outlines.items():
        assert [hit.id for hit in spots.search(within=outline, limit=None)] == [
            spot for zone, spot in held if zone == id
        ]


def test_only_shapes_whose_boxes_hold_the_point_are_decoded(store, monkeypatch):
    zones, decoded, stored_shape = (
        store.tenant("acme").create_collection("zones", [Column("line", "shape")]),
        [],
        shapes.stored_shape,
    )
    corners = {f"{x} {y}": square(x, y, 0.9)[:3] for x in range(20) for y in range(20)}
    zones.load((id, {"line": {"type": "LineString", "coordinates": line}}) for id, line in corners.items())
    monkeypatch.setattr(shapes, "stored_shape", lambda stored: decoded.append(stored) or stored_shape(stored))
    for asked in (
        {"near": Point(lat=7, lon=5.5), "radius_m": 0},
        {"within": Box(south=7, west=5.4, north=7.1, east=5.5)},
    ):
        assert [hit.id for hit in zones.search(**asked)] == ["5 7"] and len(decoded) == 1
        decoded.clear()


def test_distance_is_to_the_nearest_edge_and_zero_inside(zones):
    zones.put("ring", {"outline": {"type": "Polygon", "coordinates": [square(0, -5, 10), square(4, -1, 2)]}})
    for lon, edge in (2, 2), (4.5, 4), (12, 10), (10, 10):
        (hit,) = zones.search(near=Point(lat=0, lon=lon))
        assert hit.distance_m == pytest.approx(metres(Point(lat=0, lon=lon), Point(lat=0, lon=edge)), abs=0.01)
    assert zones.count(within=Box(south=-0.5, west=4.5, north=0.5, east=5.5)) == 0


def test_an_outline_that_crosses_itself_still_answers(zones):
    zones.put("bow", {"outline": {"type": "Polygon", "coordinates": [[[0, 0], [2, 2], [2, 0], [0, 2], [0, 0]]]}})
    assert [zones.count(within=Point(lat=lat, lon=lon)) for lat, lon in ((1, 0.2), (0.2, 1))] == [1, 0]


@pytest.mark.parametrize(("lat", "lon"), [(float("nan"), 0), (0, float("inf")), (90.1, 0), (0, -180.1), (0, 1e300)])
def test_impossible_coordinates_are_refused(lat, lon):
    with pytest.raises(InvalidInputError):
        Point(lat=lat, lon=lon)
    with pytest.raises(InvalidInputError):
        Box(south=lat, west=lon, north=lat, east=lon)


@pytest.mark.parametrize(
    ("west", "east", "lons"),
    [
        (170, 190, [-180, -175, 175, 180]),
        (-200, -170, [-180, -175, 175, 180]),
        (370, 380, [13.4]),
        (-710, -700, [13.4]),
        (180, 190.1, [-180, -175, -169.9, 180]),
        (-190, -180, [-180, 175, 180]),
        (530, 540, [-180, 175, 180]),
        (-540, -530, [-180, -175, 180]),
        (14, 373, [-180, -175, -169.9, 175, 180]),
        (0.1, 360.1, [-180, -175, -169.9, 13.4, 175, 180]),
        (-1000, 1000, [-180, -175, -169.9, 13.4, 175, 180]),
    ],
)
@pytest.mark.parametrize("kind", Column.GEO_TYPES)
def test_a_viewport_may_run_past_the_antimeridian(acme, kind, west, east, lons):
    spots = acme.create_collection("spots", [Column("at", kind)])
    spots.put_many({str(lon): {"at": Point(lat=1, lon=lon)} for lon in (-180, -175, -169.9, 13.4, 175, 180)})
    box = Box(south=0, west=west, north=2, east=east)
    assert sorted(float(hit.id) for hit in spots.search(within=box)) == lons
    assert spots.count(within=box) == len(lons)
    assert pydantic.TypeAdapter(Box).validate_python({"south": 0, "west": west, "north": 2, "east": east}) == box


@pytest.mark.parametrize(("west", "east"), [(190, 170), (190, 190), (0, 1e300), (float("-inf"), 0), (0, float("nan"))])
def test_only_a_sane_viewport_may_run_past_the_antimeridian(west, east):
    with pytest.raises(InvalidInputError):
        Box(south=0, west=west, north=1, east=east)


def test_lng_stands_for_lon(acme):
    point, given = Point(lat=39.9, lon=116.4), {"lat": 39.9, "lng": 116.4}
    assert Point(**given) == pydantic.TypeAdapter(Point).validate_python(given) == point
    assert Point.from_bd09(**given) == Point.from_bd09(**vars(point))
    assert Point.from_gcj02(**given) == Point.from_gcj02(**vars(point))
    spots = acme.create_collection("spots", [Column("at", "point", default=given)])
    spots.put_many({"default": {}, "given": {"at": given}})
    hits = spots.search(near=given, radius_m=1, where={"at": {"eq": given}})
    assert [hit.record["at"] for hit in hits] == [point, point]
    with pytest.raises(TypeError, match="not both"):
        Point(lon=116.4, **given)
    with pytest.raises(InvalidInputError, match="not both"):
        spots.search(near=given | {"lon": 116.4})
    with pytest.raises(TypeError, match="lon"):
        Point(lat=1)


def test_chinese_map_coordinates_are_shifted_back():
    # The example that the coordtransform libraries publish for one spot in Beijing.
    true = Point(lat=39.915, lon=116.404)
    assert Point.from_gcj02(lat=39.91640428150164, lon=116.41024449916938).distance_m(true) < 0.05
    baidu = Point.from_bd09(lat=39.92133699351022, lon=116.41036949371029)
    assert baidu.distance_m(Point.from_gcj02(lat=39.915, lon=116.404)) < 0.05
    assert Point.from_gcj02(lat=52.5, lon=13.4) == Point(lat=52.5, lon=13.4)


@pytest.mark.parametrize(
    ("query", "what", "where"),
    [
        ("coffee in Berlin", "coffee", "berlin"),
        ("berlin coffee", "coffee", "berlin"),
        ("york pizza near New York", "york pizza", "new york"),
        ("海淀区咖啡", "咖啡", "haidian"),
        ("海淀附近的咖啡", "咖啡", "haidian"),
        ("coffee", "coffee", None),
        ("", "", None),
    ],
)
def test_a_query_is_split_into_what_and_where(store, query, what, where):
    columns = [Column("name", "text", search=True), Column("population", "int")]
    gazetteer = store.tenant("world").create_collection("places", columns)
    names = {"berlin": "Berlin", "a village": "Berlin", "york": "York", "new york": "New York", "haidian": "海淀区"}
    gazetteer.put_many({id: {"name": name, "population": 9 - 8 * (id == "a village")} for id, name in names.items()})
    parsed = parse_query(query, gazetteer)
    assert (parsed.what, parsed.where and parsed.where.id) == (what, where)

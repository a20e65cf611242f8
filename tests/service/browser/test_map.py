"""Geometry, density, clicks and tiles."""

from playwright.sync_api import expect

from keyrange import Column

from .network import Hold

LINE, RING = [[1, 1], [2, 2]], [[3, 3], [4, 3], [4, 4], [3, 3]]
POINT = {"type": "Point", "coordinates": [0, 0]}
GEOMETRIES = [
    {"type": "GeometryCollection", "geometries": [POINT, {"type": "MultiPoint", "coordinates": LINE}]},
    {"type": "MultiPoint", "coordinates": LINE},
    POINT,
    {"type": "LineString", "coordinates": LINE},
    {"type": "MultiLineString", "coordinates": [LINE, RING]},
    {"type": "Polygon", "coordinates": [RING]},
    {"type": "MultiPolygon", "coordinates": [[RING]]},
    None,
]


def test_every_type_of_geometry_is_drawn(console, tenant, key):
    shapes = tenant.create_collection("shapes", [Column("shape", "shape")])
    shapes.put_many({str(number): {"shape": shape} for number, shape in enumerate(GEOMETRIES)})
    console.open(key)
    expect(console.rows).to_have_count(len(GEOMETRIES))
    for number in range(len(GEOMETRIES) - 1):
        console.rows.nth(number).hover()
        expect(console[".leaflet-tooltip"].last).to_have_text(str(number))
    expect(console.marks).to_have_count(11)
    expect(console.message).to_be_hidden()


def test_hits_across_the_antimeridian_lie_side_by_side(console, tenant, key):
    islands = tenant.create_collection("islands", [Column("location", "point")])
    islands.put_many({str(lon): {"location": {"lat": -17, "lon": lon}} for lon in (179.9, -179.9)})
    console.open(key)
    expect(console[".leaflet-control-scale"]).to_have_text("5 km")
    expect(console["#legend"]).to_contain_text("up to 1 match in a cell")
    assert None not in console.mark_centres()


def test_more_fits_the_map_again(console, key, shops):
    console.open(key)
    before = console[".leaflet-control-scale"].text_content()
    console["#more"].click()
    expect(console[".leaflet-control-scale"]).not_to_have_text(before)
    assert len(centres := console.mark_centres()) == 50 and None not in centres


def test_a_click_on_a_hit_shows_its_record_and_one_beside_it_searches_there(console, tenant, key):
    places = tenant.create_collection("places", [Column("name", "text"), Column("location", "point")])
    places.put("1", {"name": "Alone", "location": {"lat": 50, "lon": 10}})
    console.open(key)
    console["#map"].click()
    expect(console["#near"]).to_have_value("")
    expect(console["#fields dd"]).to_have_text(["1", "Alone", "50, 10"])
    console["#map"].click(position={"x": 100, "y": 300})
    expect(console["#hits thead"]).to_contain_text("Distance")
    expect(console["#record"]).to_be_hidden()


def test_a_collection_without_positions_or_words_offers_neither(console, tenant, key, shops):
    tenant.create_collection("sums", [Column("n", "int")]).put_many({"a": {"n": 1}, "b": {"n": 2}})
    console.open(key)
    console.enter("#near", "50, 10")
    console["#collection"].select_option("sums")
    expect(console.summary).to_have_text("2 records match")
    expect(console["#map"]).to_be_hidden()
    expect(console["#text"]).to_be_disabled()
    console["#map"].dispatch_event("click")
    console.enter("#where", '{"n": 2}')
    expect(console.ids).to_have_text(["b"])
    console["#collection"].select_option("shops")
    expect(console.marks).to_have_count(25)
    assert None not in console.mark_centres()


def test_any_geo_column_can_be_chosen(console, tenant, key):
    trips = tenant.create_collection("trips", [Column("start", "point"), Column("end", "point")])
    trips.put_many({"out": {"start": "u33", "end": "u28"}, "back": {"start": "u28", "end": "u33"}})
    console.open(key)
    console["#radius"].fill("100")
    console.enter("#near", "52.5, 13.4")
    expect(console.ids).to_have_text(["out"])
    console["#geo"].select_option("end")
    expect(console.ids).to_have_text(["back"])


def test_density_counts_the_matches_only(console, tenant, key):
    places = tenant.create_collection(
        "places", [Column("name", "text", search=True), Column("n", "int"), Column("location", "point")]
    )
    places.put_many({str(n): {"name": "tea" if n < 3 else "coffee", "n": n, "location": "u33dc0"} for n in range(9)})
    console.open(key)
    expect(console["#legend"]).to_contain_text("up to 9 ")
    console.enter("#text", "tea")
    expect(console["#legend"]).to_contain_text("up to 3 ")
    console["#near"].fill("52.5, 13.4")
    console["#radius"].fill("50")
    console.set_filter("n", "to", "1")
    expect(console["#legend"]).to_contain_text("up to 2 ")


def test_a_tile_server_that_hangs_and_then_fails_holds_nothing_up(console, tiles, key, shops):
    hold = tiles.hold = Hold()
    try:
        console.open(key)
        hold.wait()
        console.enter("#text", "coffee")
        expect(console.summary).to_have_text("30 records match")
        expect(console["#legend"]).to_contain_text("Density")
    finally:
        tiles.hold = None
        hold.release()
    expect(console.page.get_by_text("background could not be loaded")).to_be_visible()
    expect(console.marks).to_have_count(25)
    expect(console.message).to_be_hidden()

import json

import pytest
import shapely

from keyrange import Column, Point

PARIS = Point(lat=48.81, lon=2.31)
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]]}


def cells(name, *values):
    return "\n".join([f"name;{name}", *('x;"{}"'.format(value.replace('"', '""')) for value in values)])


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        ("BREITE", "LAENGE"),
        ("Geografische Breite", "Geografische La\u0308nge"),
        ("latitud", "longitud"),
        ("Latitudine", "Longitudine"),
        ("breedtegraad", "lengtegraad"),
        ("Szerokość geograficzna", "Długość geograficzna"),
        ("Широта в WGS-84", "Долгота в WGS-84"),
        ("ENLEM", "BOYLAM"),
        ("緯度", "経度"),
        ("위도", "경도"),
        ("خط العرض", "خط الطول"),
        ("अक्षांश", "देशांतर"),
        ("lat_wgs84", "lon_wgs84"),
        ("Latitude (°N)", "Longitude (°E)"),
        ("storeLat", "storeLng"),
        ("INTPTLAT", "INTPTLONG"),
        ("Ylatitude", "Xlongitude"),
        ("geo.lat", "geo.lng"),
        ("Y_WGS84", "X_WGS84"),
    ],
)
def test_two_columns_in_any_language_stay_beside_their_point(imported, lat, lon):
    result = imported(f"name;{lon};{lat}\nx;2,31;48,81\ny;;\n")
    assert result.records["1"] == {"name": "x", lon: 2.31, lat: 48.81, "location": PARIS}
    assert result.column("location") == [PARIS, None] and ("a size" in result.notes) == (lat == "BREITE")


def test_three_decimals_of_a_coordinate_are_no_thousands(imported, refused):
    assert imported("name;LAENGE;BREITE\nx;9,512;50,123").column("location") == [Point(lat=50.123, lon=9.512)]
    assert "two ways" in refused("name;LAENGE;BREITE\nx;1.200;1.100")


@pytest.mark.parametrize(
    "cell",
    [
        "48.81, 2.31",
        "48.81,2.31",
        "(48.81, 2.31)",
        "48.81 2.31",
        "48,81; 2,31",
        "48,81, 2,31",
        "geo:48.81,2.31",
        "[2.31, 48.81]",
        "1 Rue Haute\nParis\n(48.81, 2.31)",
        "2.31° E 48.81° N",
        "N 48.81 E 2.31",
        "N 48° 48.600 E 002° 18.600",
        "lng: 2.31, lat: 48.81",
        "Lat: 48,81 Lon: 2,31",
        "Latitude: 48°48'36\"N Longitude: 2°18'36\"E",
        "1 Rue Haute POINT (2.31 48.81)",
        "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT(48.81 2.31)",
        "48°48'36\"N 2°18'36\"E",
        '{"type": "Point", "coordinates": [2.31, 48.81]}',
        '{"type": "Feature", "geometry": {"type": "point", "coordinates": [2.31, 48.81]}}',
        "{'lat': 48.81, 'lng': 2.31}",
        "SRID=4258;POINT(2.31 48.81)",
        "<http://www.opengis.net/def/crs/OGC/1.3/CRS84> Point(2.31 48.81)",
        shapely.to_wkb(shapely.set_srid(shapely.Point(2.31, 48.81), 4326), hex=True, include_srid=True),
    ],
)
def test_one_cell_stays_beside_its_point(imported, cell):
    (record,) = imported(cells("Koordinaten", cell)).records.values()
    assert record["Koordinaten"] == cell and record["location"].distance_m(PARIS) < 0.001


@pytest.mark.parametrize(
    "nested",
    [
        {"lat": 48.81, "lng": 2.31},
        {"latitude": "48.81", "longitude": "2.31", "human_address": "{}"},
        {"street": "x", "geo": {"Lat": 48.81, "Long": 2.31}},
        {"viewport": [], "location": {"lat": 48.81, "lon": 2.31}},
        {
            "bounds": {"northeast": {"lat": 50, "lng": 3}},
            "gcj02": {"lat": 1, "lng": 1},
            "at": {"lat": 48.81, "lng": 2.31},
        },
        {"coordinates": [2.31, 48.81]},
        [2.31, 48.81],
    ],
)
def test_a_nested_object_stays_beside_its_point(imported, nested):
    assert imported([{"location": nested}]).records == {"1": {"location": nested, "location_": PARIS}}


def test_shapes_in_cells(imported):
    result = imported(cells("geo_shape", json.dumps(SQUARE), "POINT (1 2)", "POLYGON EMPTY"))
    assert result.column("geometry") == [SQUARE, {"type": "Point", "coordinates": [1, 2]}, None]
    assert result.types == {"name": "text", "geo_shape": "text", "geometry": "shape"}


def test_a_guess_at_the_order_is_called_one_and_can_be_settled(imported, refused):
    content = cells("geo_point_2d", "48.81, 2.31")
    assert all(word in imported(content).notes for word in ("guess", "48.81 N, 2.31 E", "--latlon", "--lonlat"))
    for given in "GEO point 2d", True:
        told = imported(content, latlon=given)
        assert (told.column("location"), told.report.notes) == ([PARIS], [])
        assert imported(content, lonlat=given).column("location") == [Point(lat=2.31, lon=48.81)]
    assert "line 3, column 'geo_point_2d'" in refused(cells("geo_point_2d", "1.5, 2.5", "Bern"), latlon=True)
    assert "no column has two numbers" in refused("name\nx", latlon=True)


@pytest.mark.parametrize(
    ("name", "others", "basis"),
    [
        ("lonlat", [], None),
        ("coords", ["139.69, 35.68"] * 3, "as the range of the numbers shows"),
        ("latlon", ["139.69, 35.68"] * 3, "as the range of the numbers shows"),
        ("coords", ["139.69, 35.68"], "a guess from 1 of its rows"),
        ("经纬度", [], "a guess"),
        ("coordonneesXY", [], "a guess"),
    ],
)
def test_the_name_or_the_range_can_tell_the_order(imported, name, others, basis):
    result = imported(cells(name, "0.0, 0.0", *["2.31, 48.81"] * 50, *others))
    assert result.column("location")[1] == PARIS and (basis in result.notes if basis else not result.notes)


def test_one_typing_error_does_not_turn_a_large_file_around(imported):
    result = imported(cells("coords", *["unknown"] * 50, *["48.81, 2.31"] * 300, "148.81, 2.31"))
    assert result.column("location")[-2:] == [PARIS, None] and "empty in 51 of the rows" in result.notes


def test_labels_are_whole_words_and_keep_their_hemispheres(imported):
    assert imported(cells("at", "lat: 33.9 S, lon: 70.6 W")).column("location") == [Point(lat=-33.9, lon=-70.6)]
    assert "location" not in imported(cells("at", "avg latency: 12.5 ms, longest: 45.2 ms")).types


def test_objects_of_x_and_y_and_those_that_come_late(imported):
    assert imported([{"geometry": {"x": 13.4049, "y": 52.5201}}]).column("location") == [
        Point(lat=52.5201, lon=13.4049)
    ]
    assert "location" not in imported([{"position": {"x": 10.5, "y": 20.5}}]).types
    early = [{"address": {"street": str(number), "lat": None}} for number in range(50)]
    assert imported([*early, *[{"address": {"lat": 48.81, "lng": 2.31}}] * 50]).column("location")[-1] == PARIS


def test_every_row_s_position_is_from_the_same_member(imported):
    here, there = {"lat": 48.81, "lng": 2.31}, {"lat": 1, "lng": 1}
    result = imported([{"trip": {"from": here, "to": there}}, {"trip": {"from": None, "to": there}}])
    assert result.column("location") == [PARIS, None] and "from trip.from, and not from trip.to" in result.notes
    assert "location" not in imported([{"at": here | {"crs": "EPSG:4301"}}]).types


def test_a_column_that_is_typed_as_a_point_becomes_one(imported, refused):
    result = imported(cells("at", "48.81, 2.31"), types={"at": "point"})
    assert result.records == {"1": {"name": "x", "at": PARIS}} and "guess" in result.notes
    assert imported(cells("at", "2.31, 48.81"), types={"at": "point"}, lonlat=True).column("at") == [PARIS]
    assert "read as geohashes, so 'u33d' is at 52" in imported(cells("at", "u33d"), types={"at": "point"}).notes
    assert "'10115' is a number" in refused(cells("at", "10115", "Bern"), types={"at": "point"})


@pytest.mark.parametrize(
    ("content", "likely"),
    [
        ("name,X,Y\nx,2.31,48.81", "'X', 'Y'"),
        ("name,Easting,Northing\nx,530000,180000", "'Easting', 'Northing'"),
        ("name,a,b\nx,2.31,48.81", "'a', 'b'"),
        ("name,latitude_e7,longitude_e7\nx,488100000,23100000", "'latitude_e7', 'longitude_e7'"),
        ("name,lat_gcj02,lng_gcj02\nx,39.91,116.41", "'lat_gcj02', 'lng_gcj02'"),
        ("name,Latitude N,Longitude W\nx,40.71,74.01", "'Latitude N', 'Longitude W'"),
        ("name,lat_deg,lat_min,lon_deg,lon_min\nx,48,48.6,2,18.6", "'lat_deg', 'lat_min', 'lon_deg', 'lon_min'"),
        ("name,Länge,Breite\nx,120,80", "'Länge', 'Breite'"),
        ("name,Länge,Breite\nx,1.6,0.85", "'Länge', 'Breite'"),
        ("a_lat,ns,a_lon,ew\n34.6,South,58.3,West", "ns and ew seem to hold hemispheres"),
        ("name,LAT_DMS,LON_DMS\nx,52.3112,13.2436", "'LAT_DMS', 'LON_DMS'"),
        ("a_lat,lat_dir,a_lon,lon_dir\n33.45,S,70.66,W", "'a_lat', 'lat_dir', 'a_lon'"),
        ('name,size\nx,"1.5, 2.5"', "'size'"),
        ("name,geom\nx,SRID=3857;POINT(257000 6242000)", "'geom'"),
    ],
)
def test_without_a_position_the_flags_and_the_likely_columns_are_named(imported, content, likely):
    result = imported(content)
    assert not {*result.types.values()} & {"point", "shape"}
    assert all(word in result.notes for word in ("no position", "--lat", "--latlon", likely))


def test_a_row_is_not_refused_for_a_position_that_nobody_asked_for(imported):
    result = imported("name,latitud,longitud\nx,48.81,2.31\ny,99.5,2\nz,48.81,2.31\nw,1,\n")
    assert result.column("location") == [PARIS, None, PARIS, None]
    assert "empty in 2 of the rows" in result.notes and "line 3" in result.notes


def test_a_file_gets_no_second_position(imported):
    result = imported("name,at,latitud,longitud\nx,POINT(1 2),48.81,2.31")
    assert result.types == {"name": "text", "at": "point", "latitud": "float", "longitud": "float"}
    result = imported("from_lat,from_lon,to_lat,to_lon\n48.81,2.31,1.5,1.5")
    assert result.column("location") == [PARIS] and "not from to_lat, to_lon" in result.notes


def test_the_usual_two_columns_still_become_the_point(imported):
    result = imported('lat,lon,area\n48.81,2.31,"LINESTRING (0 0, 1 1)"')
    assert result.types == {"area": "shape", "location": "point"}


def test_a_collection_that_exists_gets_no_position_that_it_did_not_have(imported, tenant):
    content, columns = "id;LAENGE;BREITE\na;2,31;48,81", [Column("LAENGE", "float"), Column("BREITE", "float")]
    expected = {"LAENGE": 2.31, "BREITE": 48.81}
    assert imported(content, into=tenant.create_collection("plain", columns)).records == {"a": expected}
    placed = tenant.create_collection("placed", [*columns, Column("home", "point")])
    placed.put("b", {"LAENGE": 1, "BREITE": 2, "home": PARIS})
    result = imported(content, into=placed)
    assert result.records["a"] == expected | {"home": None} and "home is left empty" in result.notes
    assert imported(content, into=placed, lat="breite", lon="laenge").records["a"] == expected | {"home": PARIS}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id;LAENGE;BREITE\n{};2,31;48,81", {}),
        ("id;geo\n{};48.81, 2.31", {}),
        ("id;geo\n{};2.31, 48.81", {"lonlat": True}),
    ],
)
def test_a_second_import_fills_the_position_as_the_first_did(imported, tenant, content, options):
    imported(content.format("a"), **options)
    collection = tenant.collection(*tenant.collections())
    assert imported(content.format("b"), into=collection).column("location") == [PARIS, PARIS]
    assert "location is empty in 1 of" in imported(content.format("c").replace("48", "948"), into=collection).notes


def test_an_altitude_is_not_dropped_in_silence(imported):
    feature = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [2.31, 48.81, 35]}}
    assert "no altitude; --type 'geometry=shape'" in imported(feature).notes
    assert imported(feature, types={"geometry": "shape"}).column("geometry") == [feature["geometry"]]
    assert imported("at\nPOINT Z (2.31 48.81 35)", types={"at": "shape"}).column("at") == [feature["geometry"]]

"""JSON as APIs and publishers wrap it."""

import pytest

from keyrange import Point

A, B = {"name": "A", "size": 1}, {"name": "B", "size": 2}
POINT = {"type": "Point", "coordinates": [13.4, 52.5]}
BERLIN = Point(lat=52.5, lon=13.4)


def feature(geometry=POINT, **members):
    return {"type": "Feature", "properties": {"name": "A"}, "geometry": geometry} | members


def features(*each, **members):
    return {"type": "FeatureCollection", "features": list(each)} | members


@pytest.mark.parametrize(
    "document",
    [
        {"stores": [A, B]},
        {"count": 2, "tags": ["x"], "errors": [], "meta": {"paging": {"next": None}}, "data": [A, B]},
        {"success": True, "result": {"total": 2, "records": [A, B]}},
        {"a.b": [A, B]},
        {"1": A, "2": B},
        {"type": "point", "items": [A, B]},
        {"request": {"count": 2, "q": "x"}, "response": {"count": 2, "items": [A, B]}},
        {"documents": {"1": A, "2": B, "3": None}, "queries": {"1": "what", "2": "why"}},
    ],
)
def test_the_one_key_with_records_is_found(imported, document):
    assert imported(document).records == {"1": A, "2": B}


def test_several_keys_with_records_need_a_choice(imported, refused):
    document = {"result": {"fields": [B], "records": [A]}, "queries": {"q": "why"}}
    assert refused(document).endswith("give --records with one of 'result.fields', 'result.records'")
    assert imported(document, records="result.records").records == {"1": A}
    assert imported(document, records="queries").records == {"q": {"value": "why"}}
    assert "no records under 'rows'; give one of 'result.fields'" in refused(document, records="rows")
    assert "--records is for a JSON document" in refused("a\nx", records="rows")


def test_features_go_before_any_other_list(imported):
    assert imported({"links": [B]} | features(feature())).records == {"1": {"name": "A", "geometry": BERLIN}}


def test_a_single_feature_or_geometry(imported):
    assert imported(feature(id="x", links=[A])).records == {"x": {"name": "A", "geometry": BERLIN}}
    assert imported(POINT).records == {"1": {"geometry": BERLIN}}
    collection = {"type": "GeometryCollection", "geometries": [POINT]}
    assert imported(collection).records == {"1": {"geometry": collection}}


@pytest.mark.parametrize(
    "empty",
    [
        {"type": "Polygon", "coordinates": []},
        {"type": "MultiPolygon", "coordinates": [[[]]]},
        {"type": "Point", "coordinates": [None, None]},
        {"type": "Point", "coordinates": None},
        {"type": "GeometryCollection", "geometries": [{"type": "Point", "coordinates": []}]},
        {},
    ],
)
def test_an_empty_geometry_is_no_value(imported, empty):
    result = imported(features(feature(empty), feature()))
    assert result.column("geometry")[0] is None and result.types["geometry"] in ("point", "shape")


def test_empty_parts_and_a_missing_geometry(imported):
    lines = {"type": "MultiLineString", "coordinates": [[], [[0, 0], [1, 1]]]}
    result = imported(features(feature(lines), {"type": "Feature", "properties": {"name": "B"}}))
    assert result.column("geometry") == [lines | {"coordinates": lines["coordinates"][1:]}, None]
    assert result.column("name") == ["A", "B"]


def test_features_of_which_only_some_have_an_id(imported, refused):
    document = features(feature(id=7), feature())
    assert "feature 2, column 'id'" in refused(document) and "--number-rows" in refused(document)
    assert imported(document, number_rows=True).column("id") == [7, None]


@pytest.mark.parametrize(
    "name", ["urn:ogc:def:crs:EPSG::6668", "EPSG:4283", "EPSG:4674", "urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4490"]
)
def test_a_system_that_agrees_with_wgs84_is_taken(imported, name):
    assert imported(features(feature(), crs={"properties": {"name": name}})).column("geometry") == [BERLIN]


@pytest.mark.parametrize(
    "crs",
    [
        {"type": "OGC", "properties": {"urn": "urn:ogc:def:crs:OGC:1.3:CRS84"}},
        {"type": "link", "properties": {"href": "http://example.org/ref/epsg/4326/proj4/"}},
        {"type": "name", "properties": {"name": "urn:ogc:def:crs,crs:EPSG::4258,crs:EPSG::5783"}},
        {"type": "name", "properties": None},
        {"wkid": 4326},
        "+proj=longlat +datum=WGS84 +no_defs",
        "KGX",
    ],
)
def test_in_whatever_form_it_is_named(imported, crs):
    assert imported(features(feature(), crs=crs)).column("geometry") == [BERLIN]


@pytest.mark.parametrize("properties", [{"name": "EPSG:4301"}, {"name": "EPSG:24326"}, {"code": 4230}])
def test_any_other_is_refused_wherever_it_is_named(refused, properties):
    crs = {"type": "name", "properties": properties}
    for document in (
        features(feature(), crs=crs),
        {"data": features(feature(), crs=crs)},
        feature(crs=crs),
        features(feature(POINT | {"crs": crs})),
    ):
        assert "convert them to WGS 84" in refused(document)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("5", "no rows"),
        ('{"error": "try later"}', "no list of objects"),
        ('{"data": [], "errors": [{"code": 1}]}', "only 'errors' is a list of objects"),
        ('{"name": {"1": "a", "2": "b"}, "n": {"1": 1, "2": 2}}', "an object for each column"),
        ('{"meta": {"name": "m"}, "data": {"name": "x", "all": [{"a": 1}]}}', "one of '.', 'data.all'"),
        ('{"a": 1}\n{"a": 2}', "--format jsonl"),
        ('[{"a": 1},\n{"a": \n', "line 2: this is not JSON"),
        ('[\n{"a": 1},\n{"a": NaN},\n{"a": 1}]', "line 3: this is not JSON"),
        ('[{"a": ' + "1" * 5000 + "}]", "limited to 4,300 digits"),
        ("[" + " " * 260_000 + "-" + "1" * 5000 + "]", "limited to 4,300 digits"),
        ('[{"a": "\\udc00"}]', "not JSON"),
        ('[{"a": 1}] x', "near '[{\"a\": 1}] x'"),
        ("[" * 100_000, "nested too deeply"),
        ('[{"a": 1e99999999999999999999}]', "not JSON"),
    ],
    ids=lambda each: each[:30],
)
def test_what_is_no_document_of_records(refused, text, cause):
    assert cause in refused(text, "json")

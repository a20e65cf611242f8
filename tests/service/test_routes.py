import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kinds import on_a_cluster_too

from keyrange import Column, CorruptionError, Quota
from keyrange.collections.local import LocalBackend
from keyrange.errors import TimedOutError

PLACES = "/collections/places"
SQUARE = {"type": "Polygon", "coordinates": [[[11, 48], [12, 48], [12, 49], [11, 49], [11, 48]]]}


@on_a_cluster_too
def test_a_collection_lives_its_whole_life_over_http(client):
    columns = [{"name": "at", "type": "timestamp"}, {"name": "code", "type": "bytes", "unique": True}]
    assert client.post("/collections", json={"name": "日志", "columns": columns}).status_code == 201
    record, path = {"at": "2030-01-01T10:00:00+00:00", "code": "+/8="}, "/collections/日志"
    assert [client.put(f"{path}/records/x/y?source_version={n}", json=record).json()["applied"] for n in (2, 1)] == [
        1,
        0,
    ]
    assert client.put(f"{path}/records/z", json=record).status_code == 409
    client.post(f"{path}/columns", json={"name": "n", "type": "int", "default": 7})
    assert client.patch(f"{path}/columns/n", json={"index": True}).json()["columns"][2]["default"] == 7
    client.patch(f"{path}/records/x/y", json={"n": 8})
    assert client.get(f"{path}/records/x/y").json() == {"id": "x/y", "record": record | {"n": 8}, "source_version": 2}
    client.post(f"{path}/records", json={"records": [{"id": str(n), "record": {}} for n in range(3)]})
    assert (
        client.post(f"{path}/count", json={"where": {"at": {"lt": "2030-01-01T12:00:00+01:00"}}}).json()["count"] == 1
    )
    first = client.get(f"{path}/records?limit=3").json()
    assert [each["id"] for each in client.get(f"{path}/records?after={first['cursor']}").json()["records"]] == ["x/y"]
    assert client.post(f"{path}/deletions", json={"ids": ["0", "9"]}).json() == {"deleted": 1}
    assert client.delete(f"{path}/records/1").json() == {"applied": True}
    client.delete(f"{path}/columns/at")
    assert (client.get(path).json()["records"], client.get("/usage").json()["records"]) == (2, 5)
    assert (client.delete(path).status_code, client.get("/collections").json()) == (204, {"collections": ["places"]})


@pytest.mark.parametrize(
    ("body", "ids"),
    [
        ({"near": {"lat": 53, "lon": 13}, "radius_m": 100_000}, ["2", "1"]),
        ({"box": {"south": 52, "west": 13, "north": 53, "east": 14}, "order_by": ["population"]}, ["2", "1"]),
        ({"within": SQUARE}, ["a/b"]),
        ({"text": "coffee in berlin", "gazetteer": "places", "radius_m": 50_000}, ["2"]),
        ({"vector": [0, 2], "where": {"population": {"gt": 0}}}, ["2", "1"]),
    ],
)
def test_each_kind_of_search_answers_as_json_and_geojson(client, body, ids):
    assert [hit["id"] for hit in client.post(f"{PLACES}/search", json=body).json()["hits"]] == ids
    features = client.post(f"{PLACES}/search", json=body | {"format": "geojson"}).json()["features"]
    assert [(each["id"], each["geometry"]["type"]) for each in features] == [(id, "Point") for id in ids]


@on_a_cluster_too
def test_nearby_follows_a_name_to_its_new_collection(client, local, fill):
    def nearest():
        return [hit["id"] for hit in client.get(f"{PLACES}/nearby?lat=48&lon=11&text=coffee").json()["hits"]]

    assert nearest() == nearest() == ["a/b", "2"]
    local.tenant("acme").drop_collection("places")
    fill(local.tenant("acme")).delete("2")
    assert nearest() == ["a/b"]


@on_a_cluster_too
def test_nearby_follows_a_change_of_the_geo_column(client, local):
    def geometry():
        return client.get(f"{PLACES}/nearby?lat=0&lon=0&format=geojson").json()["features"][0]["geometry"]

    assert geometry() == geometry()
    places = local.tenant("acme").collection("places")
    places.add_column(Column("at", "point", default={"lat": 1, "lon": 2}))
    places.drop_columns("location")
    assert geometry() == {"type": "Point", "coordinates": [2, 1]}


def test_a_delete_that_a_client_has_shortened_drops_no_collection(client):
    assert (client.delete(f"{PLACES}/").status_code, client.get(f"{PLACES}/").status_code) == (404, 200)


@on_a_cluster_too
def test_jobs_and_the_report(client, local):
    local.set_analytics("acme", True)
    submitted = client.post(f"{PLACES}/jobs", json={"kind": "upload", "records": [{"id": "9", "record": {"x": 1}}]})
    local.tenant("acme").jobs.get(submitted.json()["id"]).wait(60)
    job = client.get(f"/jobs/{submitted.json()['id']}").json()
    assert (submitted.status_code, job["status"], job["errors"][0]["id"]) == (202, "done", "9")
    client.post(f"{PLACES}/search", json={"text": "tea"})
    assert client.get("/report").json()["empty_queries"] == [["tea", 1]]
    assert client.post(f"{PLACES}/cells", json={"precision": 2}).json()["cells"][0]["count"] == 2


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("GET", "/nearby?lat=91&lon=0", None, "lat"),
        ("GET", "/nearby?lat=1&lon=0&radius=5", None, "radius"),
        ("POST", "/search", '{"limit": 1001}', "limit"),
        ("POST", "/search", '{"near": {"lat": NaN, "lon": 0}}', "near.lat"),
        ("POST", "/search", '{"where": {"colour": 1}}', "colour"),
        ("POST", "/search", '{"within": {"type": "Blob"}}', "within"),
        ("POST", "/search", '{"after": "x"}', "after"),
        ("POST", "/search", '{"where": {"$or": 5}}', None),
        ("PUT", "/records/1?source_version=", "{}", "source_version"),
        ("POST", "/search", '{"radius_m": 5}', "radius_m"),
        ("POST", "/search", "{", "body"),
        ("POST", "/search", "[" * 5000, "body"),
        ("PUT", "/records/1", '{"founded": "2020-01-01"}', "founded"),
        ("PUT", "/records/1", '{"name": "\\ud800"}', "name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_422_and_names_the_field(client, method, path, body, field):
    response = client.request(method, PLACES + path, content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json().get("field")) == (422, field)


def test_a_time_without_a_zone_is_refused_with_an_example(client):
    refusal = client.post(f"{PLACES}/count", json={"where": {"founded": {"gte": "2020-01-01"}}}).json()
    assert "such as 2030-01-31T12:00:00Z" in refusal["message"]


@on_a_cluster_too
def test_each_refusal_has_its_status(client, local):
    def put(**options):
        return client.put(f"{PLACES}/records/new", **{"json": {}} | options)

    reader = local.create_access_key("acme", readonly=True)
    as_reader = {"Authorization": f"bearer {reader}"}
    assert (client.get("/usage", headers=as_reader).status_code, put(headers=as_reader).status_code) == (200, 403)
    assert [client.get(f"{PLACES}/nearby?lat=0&lon=0", headers=as_reader).status_code for _ in range(2)] == [200, 200]
    local.revoke_access_key(reader)
    assert client.get(f"{PLACES}/nearby?lat=0&lon=0", headers=as_reader).status_code == 401
    assert [put(headers=headers).status_code for headers in (as_reader, {"Authorization": ""})] == [401, 401]
    assert (
        put(json={"name": "x" * 10_000}).status_code
        == put(json=None, content=iter([b" " * 6000] * 2)).status_code
        == 413
    )
    local.set_quota("acme", Quota(max_records=3, searches_per_second=0.01))
    refused = put().json()
    assert (refused["quota"], refused["limit"], refused["used"]) == ("max_records", 3, 3)
    first, second = (client.get(f"{PLACES}/nearby?lat=0&lon=0") for _ in range(2))
    assert (first.status_code, second.status_code, int(second.headers["Retry-After"]) > 50) == (200, 429, True)


def test_damage_is_not_described_to_a_tenant(client, monkeypatch):
    def fail(*_):
        raise CorruptionError("tenant 'other' is damaged")

    monkeypatch.setattr(LocalBackend, "get", fail)
    response = client.get(f"{PLACES}/records/1")
    assert response.status_code == 503 and "other" not in response.text


def test_a_slow_search_leaves_the_event_loop(client, monkeypatch):
    entered, release = threading.Event(), threading.Event()

    def slow(self, conditions, request):
        if request.timeout < 0.01:
            raise TimedOutError
        entered.set()
        assert release.wait(30)
        return [], None, False, None

    client.get(f"{PLACES}/nearby?lat=0&lon=0")
    monkeypatch.setattr(LocalBackend, "find", slow)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get, f"{PLACES}/nearby?lat=0&lon=0")
        assert entered.wait(30) and client.get(f"{PLACES}/records/1").status_code == 200
        release.set()
        assert waiting.result().json()["hits"] == []


@on_a_cluster_too
def test_one_tenants_key_learns_and_changes_nothing_of_another(client, local, fill):
    """Each answer must be the same whether or not the other tenant has what is named."""
    other = local.tenant("other")
    theirs = [fill(other, name) for name in ("places", "hidden")]
    for collection in theirs:
        collection.put("theirs", {"name": "SECRET"})
    job = other.jobs.update_where("hidden", {"name": "SECRET"}, {"population": 9}).wait(60)
    cursor = theirs[0].search(limit=1).cursor
    document = client.get("http://host/data/openapi.json").json()
    routes = [
        (method, path, it) for path, each in document["paths"].items() if "/v1/" in path for method, it in each.items()
    ]

    def example(operation):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        named = re.search(r'/schemas/(\w+)"', json.dumps(body))
        found = (document["components"]["schemas"][named[1]] if named else body).get("examples", [None])[0]
        return found | {"after": cursor} if named and named[1] == "Search" else found

    def walk():
        local.drop_tenant("acme")
        client.headers["Authorization"] = f"Bearer {local.create_access_key('acme')}"
        for name in "hidden", "places", "other", "../other/hidden":
            for method, path, operation in routes:
                if "places" not in local.tenant("acme").collections():
                    fill(local.tenant("acme"))
                target = path[3:].format(collection=name.replace("/", "%2F"), id="theirs", job=job.id, column="name")
                query = {"lat": 0, "lon": 0} if "nearby" in path else {"after": cursor, "tenant": "other"}
                response = client.request(method, target, params=query, json=example(operation))
                for own in local.tenant("acme").jobs:
                    own.wait(60)
                assert "SECRET" not in response.text and response.status_code < 500
                yield method, target, response.status_code, "" if path.endswith("jobs") else response.text

    before = [list(each.scan()) for each in theirs], [each.columns for each in theirs], job
    beside = list(walk())
    assert (
        [list(each.scan()) for each in theirs],
        [each.columns for each in theirs],
        *(j.state() for j in other.jobs),
    ) == before
    local.drop_tenant("other")
    assert list(walk()) == beside and len(routes) >= 24
    metrics = client.get("http://host/data/metrics").text
    assert 'route="nearby",status="200"' in metrics and not re.search("acme|other|hidden|places", metrics)

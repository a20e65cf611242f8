"""Keys that are safe to publish. tests/tenancy/ has what the store does with them."""

from datetime import UTC, datetime, timedelta

import pytest
from children import eventually
from kinds import on_a_cluster_too

from keyrange import Column

PLACES = "/collections/places"
NEAR = {"near": {"lat": 52, "lon": 13}}


def use(client, local, tenant="acme", **rights):
    client.headers["Authorization"] = f"Bearer {local.create_access_key(tenant, **rights)}"


@on_a_cluster_too
def test_a_search_only_key_reaches_only_the_routes_for_searching(client, local):
    use(client, local, search_only=True)
    reached = set()
    for path, operations in client.get("http://host/data/openapi.json").json()["paths"].items():
        for method in operations if path.startswith("/v1/") else ():
            target = path[3:].format(collection="places", id="1", job="1", column="name")
            body = {"precision": 3} if path.endswith("cells") else {}
            response = client.request(method, target, params={"lat": 0, "lon": 0}, json=body)
            assert response.status_code in (200, 403)
            reached |= {target.rpartition("/")[2]} if response.is_success else set()
    assert reached == {"search", "count", "cells", "nearby", "collections", "places", "key"}
    assert client.get("/key").json() == {
        "tenant": "acme",
        **dict.fromkeys(("readonly", "search_only"), True),
        **dict.fromkeys(("collections", "columns", "expires")),
    }


@on_a_cluster_too
def test_other_collections_do_not_exist_for_a_key_that_lists_some(client, local, fill):
    def answers():
        calls = [
            client.get("/collections"),
            client.get("/collections/private"),
            client.delete("/collections/private"),
            client.post(f"{PLACES}/search", json={"text": "berlin", "gazetteer": "private"}),
            client.post("/collections", json={"name": "private", "columns": []}),
            client.get("/usage"),
            client.put(f"{PLACES}/records/1", json={}),
        ]
        return [(each.status_code, each.text) for each in calls]

    use(client, local, collections=["places"])
    without = answers()
    fill(local.tenant("acme"), "private")
    assert answers() == without and [status for status, _ in without] == [200, 404, 404, 404, 403, 403, 200]


@on_a_cluster_too
def test_a_hidden_column_is_answered_for_as_one_that_does_not_exist(client, local):
    shown = [Column("name", "text", search=True), Column("at", "point")]
    hidden = [Column("home", "point"), Column("notes", "text", search=True), Column("born", "timestamp", index=True)]
    secrets = {"home": "u33", "notes": "secret tea", "born": datetime(2000, 1, 1, tzinfo=UTC)}
    for tenant, columns, values in ("with", hidden + shown, secrets), ("without", shown, {}):
        people = local.tenant(tenant).create_collection("people", columns)
        people.put_many({str(n): {"name": f"tea {n}", "at": "u32"} | values for n in range(3)})
    bodies = [
        {"text": "secret"},
        {"text": "secr", "prefix": True, "typos": True, "total": True},
        {"where": {"$not": {"notes": "x"}}},
        {"where": {"born": "no time"}},
        {"where": {"unknown": 1}},
        {"order_by": ["-born"]},
        {"facets": ["notes"]},
        {"columns": ["notes"]},
        NEAR | {"format": "geojson"},
        NEAR | {"geo_column": "home"},
        {"format": "geojson", "geo_column": "home"},
        {"text": "near secret", "gazetteer": "people"},
    ]

    def answers(tenant):
        use(client, local, tenant, columns=["name", "at"])
        gets = [
            client.get(f"/collections/people{path}") for path in ("", "/records", "/records/1", "/nearby?lat=0&lon=0")
        ]
        posts = [client.post("/collections/people/search", json=body) for body in bodies]
        hit = client.post("/collections/people/search", json={"text": "tea", "highlight": True}).json()["hits"][0]
        return [each.text for each in gets + posts], hit["record"], hit["highlights"]

    assert answers("with") == answers("without")


@pytest.mark.parametrize("rights", [{}, {"collections": ["places"]}])
@on_a_cluster_too
def test_a_key_sees_new_columns_and_stops_when_it_expires(client, local, rights):
    use(client, local, expires=datetime.now(UTC) + timedelta(days=1), **rights)
    assert "opened" not in client.get(f"{PLACES}/records").json()["records"][0]["record"]
    local.tenant("acme").collection("places").add_column(Column("opened", "timestamp"))
    assert client.patch(f"{PLACES}/records/1", json={"opened": "2030-01-01T00:00:00Z"}).status_code == 204
    use(client, local, expires=datetime.now(UTC) + timedelta(seconds=0.2), **rights)
    eventually(lambda: client.get(f"{PLACES}/nearby?lat=0&lon=0").status_code == 401)


@on_a_cluster_too
def test_listing_and_searches_without_analytics_stay_out_of_the_report(client, local):
    local.set_analytics("acme", True)
    client.get(f"{PLACES}/records")
    client.post(f"{PLACES}/search", json={"text": "cof", "analytics": False})
    client.post(f"{PLACES}/search", json={"text": "coffee in berlin", "gazetteer": "places"})
    assert (
        client.get("/report").json()["top_queries"] == [["coffee", 1]] and client.get("/report").json()["searches"] == 1
    )

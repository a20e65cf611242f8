"""Paths, methods, and calls from web pages."""

from urllib.parse import quote

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from keyrange import Column, InvalidInputError, Quota
from keyrange.service import create_app
from keyrange.service.paths import decoded_name, still_encoded

PLACES = "/collections/places"
NAMES = (
    "a/b",
    "/a",
    "a/",
    "a//b",
    "%",
    "%2F",
    "a\nb",
    "a\n",
    "a",
    "a?b#c",
    "a+b c",
    "é",
    "e\u0301",
    "\ufffd",
    "x/search",
)
SHOP = "https://shop.example"


def test_every_name_has_an_address_of_its_own(local, fill):
    fill(local.tenant("acme"))
    key = {"Authorization": f"Bearer {local.create_access_key('acme')}"}
    client = TestClient(create_app(local), "http://host/v1", headers=key)
    for name in NAMES:
        created = client.post("/collections", json={"name": name, "columns": [{"name": name, "type": "text"}]})
        path = f"/collections/{quote(name, safe='')}"
        assert (created.status_code, client.get(path).json()["name"]) == (201, name)
        assert client.patch(f"{path}/columns/{quote(name, safe='')}", json={"index": True}).status_code == 200
        client.put(f"{PLACES}/records/{quote(name, safe='')}", json={"name": name})
    for name in NAMES:
        found = client.get(f"{PLACES}/records/{quote(name, safe='')}").json()
        assert (found["id"], found["record"]["name"]) == (name, name)


@pytest.mark.parametrize("id", ["..", ".", "a\nb"])
def test_an_id_that_no_path_can_carry_goes_in_the_query(client, local, id):
    assert client.put(f"{PLACES}/records/", params={"id": id, "source_version": 3}, json={}).json()["applied"]
    assert local.tenant("acme").collection("places").source_version(id) == 3
    assert client.get(f"{PLACES}/records/", params={"id": id}).json()["id"] == id


@pytest.mark.parametrize(("sent", "name"), [("%%34%31", "%41"), ("%4%31", "%41"), ("%%41", "%A"), ("%41%", "A%")])
def test_a_bare_percent_sign_does_not_have_a_name_decoded_twice(sent, name):
    encoded = still_encoded({"raw_path": f"/{sent}".encode()}, "", f"/{name}")
    assert decoded_name("id", encoded) == f"/{name}"


@pytest.mark.parametrize(
    ("path", "field"),
    [
        (f"{PLACES}/records/caf%E9", "id"),
        (f"{PLACES}/records/a/%ED%A0%80", "id"),
        ("/collections/caf%E9", "collection"),
        (f"{PLACES}/nearby?lat=0&lon=0&text=caf%E9", "query"),
    ],
)
def test_bytes_that_are_not_utf8_address_nothing(client, path, field):
    client.put(f"{PLACES}/records/caf%EF%BF%BD", json={})
    response = client.get(path)
    assert (response.status_code, response.json()["field"]) == (422, field)


@pytest.mark.parametrize("root", ["/", "/api", "/api/", "/v"])
@pytest.mark.parametrize("is_in_path", [False, True])
def test_any_root_path_serves_and_needs_a_key(store, fill, root, is_in_path):
    fill(store.tenant("acme"))
    client, prefix = TestClient(create_app(store), root_path=root), f"http://host{root if is_in_path else ''}"
    key = {"Authorization": f"Bearer {store.create_access_key('acme')}"}
    assert client.get(f"{prefix}/v1{PLACES}/records/a%2Fb", headers=key).json()["id"] == "a/b"
    assert client.get(f"{prefix}/%761/%63ollections", headers=key).json() == {"collections": ["places"]}
    assert [client.get(prefix + path).status_code for path in ("/v1/usage", "/health")] == [401, 200]


def test_a_host_may_have_parameters_and_escapes_in_its_prefix(store, fill):
    fill(store.tenant("acme"))
    (host := FastAPI()).mount("/{region}/data", create_app(store))
    key = {"Authorization": f"Bearer {store.create_access_key('acme')}"}
    assert TestClient(host).get(f"/k%C3%B6ln/data/v1{PLACES}/records/a%2Fb", headers=key).json()["id"] == "a/b"


@pytest.mark.parametrize(
    "path", ["/health", "/openapi.json", "/", "/docs", f"/v1{PLACES}/records/1", f"/v1{PLACES}/records/none"]
)
def test_head_answers_as_get_does(client, path):
    head, get = (client.request(method, f"http://host/data{path}") for method in ("HEAD", "GET"))
    assert (head.status_code, head.headers, head.content) == (get.status_code, get.headers, b"")


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        (f"/v1{PLACES}/records/1", "DELETE, GET, HEAD, PATCH, PUT"),
        ("/v1/collections", "GET, HEAD, POST"),
        (f"/v1{PLACES}/search", "POST"),
        ("/health", "GET, HEAD"),
    ],
)
def test_allow_lists_every_method_of_the_path(client, path, allowed):
    response = client.request("TRACE", f"http://host/data{path}")
    assert (response.status_code, response.headers["Allow"], response.json()["error"]) == (405, allowed, "not_allowed")


def test_a_page_of_an_allowed_origin_can_read_answers_and_refusals(store):
    store.tenant("acme").create_collection("c", [Column("n", "int")])
    store.set_quota("acme", Quota(requests_per_second=0.01))
    client = TestClient(create_app(store, cors=["HTTPS://Shop.example:443/"]))
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,content-type"}
    for origin, allowed in (SHOP, SHOP), ("https://other.example", None):
        preflight = client.options("/v1/collections/c/search", headers={"Origin": origin} | asking)
        assert preflight.headers.get("Access-Control-Allow-Origin") == allowed
    keys = [store.create_access_key("acme")] * 2 + ["wrong"]
    answers = [client.get("/v1/usage", headers={"Origin": SHOP, "Authorization": f"Bearer {key}"}) for key in keys]
    assert [each.status_code for each in answers] == [200, 429, 401]
    assert {each.headers["Access-Control-Allow-Origin"] for each in answers} == {SHOP}
    assert answers[1].headers["Access-Control-Expose-Headers"] == "Retry-After"
    assert "Access-Control-Allow-Credentials" not in answers[0].headers


def test_the_document_names_the_prefix_that_it_is_mounted_under(client):
    assert client.get("http://host/data/openapi.json").json()["servers"] == [{"url": "/data"}]


def test_no_origin_is_allowed_unless_named(client):
    assert "Access-Control-Allow-Origin" not in client.get("/usage", headers={"Origin": SHOP}).headers


@pytest.mark.parametrize("origin", ["shop.example", f"{SHOP}/search", "https://*.example", "", "null"])
def test_an_origin_that_no_browser_would_send_is_refused(store, origin):
    with pytest.raises(InvalidInputError, match="looks like https://"):
        create_app(store, cors=[origin])

import pytest
from kinds import on_a_cluster_too

SHOPS = "/collections/shops"
COLUMNS = [
    {"name": "name", "type": "text", "search": True, "weight": 2.5, "language": "en"},
    {"name": "open", "type": "bool"},
    {"name": "since", "type": "timestamp"},
    {"name": "meaning", "type": "vector", "dims": 2},
    {"name": "at", "type": "point"},
]
DAY = "2030-01-01T00:00:00+00:00"


@pytest.fixture
def shops(client):
    assert not client.post("/collections", json={"name": "shops", "columns": COLUMNS, "published": False}).json()[
        "published"
    ]
    client.put(f"{SHOPS}/records/1", json={"name": "Starbucks Shops", "open": True, "since": DAY, "at": "u33"})
    client.put(f"{SHOPS}/records/2", json={"name": "Bakehouse", "open": False, "meaning": [1, 0], "at": "u33"})
    refusal = client.post(f"{SHOPS}/search", json={"text": "shop"})
    assert refusal.status_code == 422 and "publish" in refusal.json()["message"]
    assert client.post(f"{SHOPS}/publish").json()["published"]
    return client


def found(client, **body):
    return [hit["id"] for hit in client.post(f"{SHOPS}/search", json=body).json()["hits"]]


@pytest.mark.parametrize(("format", "hits"), [("json", "hits"), ("geojson", "features")])
def test_a_keystroke_brings_hits_highlights_facets_and_the_total(shops, format, hits):
    body = {"text": "strab", "prefix": True, "typos": True, "highlight": True, "total": True, "format": format}
    answer = shops.post(f"{SHOPS}/search", json=body | {"facets": ["open", "since"]}).json()
    assert answer[hits][0]["highlights"] == {"name": [[0, 9]]}
    assert (answer["total"], answer["facets"]) == (1, {"open": {"true": 1}, "since": {DAY: 1}})
    plain = shops.post(f"{SHOPS}/search", json={"text": "shop", "format": format}).json()
    assert not {"total", "facets"} & plain.keys() and "highlights" not in plain[hits][0]


@on_a_cluster_too
def test_the_other_options_reach_the_search(shops):
    assert len(shops.get(f"{SHOPS}/nearby?lat=0&lon=0&text=strab&prefix=true&typos=true").json()["hits"]) == 1
    assert found(shops, text="shops starbucks", match="phrase") == []
    assert found(shops, where={"$not": {"since": DAY}}) == ["2"]
    fused = {"text": "which shop", "vector": [1, 0], "rank": "fusion"}
    assert found(shops, **fused | {"text": "big shop"}) == ["1", "2"]
    assert shops.post(f"{SHOPS}/count", json=fused | {"text": "big shop", "match": "all"}).json() == {"count": 1}
    assert shops.post(f"{SHOPS}/cells", json=fused | {"precision": 2}).status_code == 422


@on_a_cluster_too
def test_synonyms_languages_and_publishing_can_be_changed(shops):
    groups = [["bakery", "bakehouse"]]
    assert shops.put(f"{SHOPS}/synonyms", json={"synonyms": groups}).json()["synonyms"] == groups
    assert shops.put(f"{SHOPS}/synonyms", json={"synonyms": [["alone"]]}).status_code == 422
    assert found(shops, text="bakeries") == ["2"]
    assert shops.patch(f"{SHOPS}/columns/name", json={"language": None}).json()["columns"][0]["weight"] == 2.5
    assert shops.post(f"{SHOPS}/reindex").status_code == 200 and found(shops, text="bakeries") == []
    assert not shops.post(f"{SHOPS}/unpublish").json()["published"]


@on_a_cluster_too
def test_an_unpublished_collection_is_listed_page_by_page(shops):
    shops.post(f"{SHOPS}/unpublish")
    first = shops.get(f"{SHOPS}/records?limit=1").json()
    shops.post(f"{SHOPS}/publish")
    second = shops.get(f"{SHOPS}/records", params={"limit": 1, "after": first["cursor"]}).json()
    assert [page["records"][0]["id"] for page in (first, second)] == ["1", "2"] and second["cursor"] is None
    assert [shops.get(f"{SHOPS}/records?after={each}").status_code for each in ("~zz", "~")] == [422, 422]


@on_a_cluster_too
def test_a_gazetteer_lets_the_user_finish_typing(shops):
    shops.post("/collections", json={"name": "towns", "columns": [COLUMNS[0], COLUMNS[-1]]})
    shops.put("/collections/towns/records/1", json={"name": "Paris", "at": "u09"})
    shops.put(f"{SHOPS}/records/3", json={"name": "Paris Baguette", "at": "u33"})
    box = {"prefix": True, "typos": True, "gazetteer": "towns", "order_by": ["-$score", "name"]}
    for text, place in ("Paris B", None), ("Paris Bagette", None), ("in Paris", "1"), ("near me", None), ("", None):
        answer = shops.post(f"{SHOPS}/search", json=box | {"text": text}).json()
        assert answer["hits"] and (answer["place"] or {}).get("id") == place
    shops.post("/collections/towns/unpublish")
    assert shops.post(f"{SHOPS}/search", json=box | {"text": "a"}).json()["field"] == "gazetteer"

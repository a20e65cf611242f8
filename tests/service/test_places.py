import pytest

from keyrange import Box, Column, Point

PLACES = "/collections/places"


def ids(response):
    assert response.status_code == 200, response.text
    return [hit["id"] for hit in response.json()["hits"]]


def test_a_box_may_lie_in_another_copy_of_the_world(client):
    body = {"box": {"south": 52, "west": 373, "north": 53, "east": 374}}
    assert ids(client.post(f"{PLACES}/search", json=body)) == ["1", "2"]
    assert client.post(f"{PLACES}/count", json=body).json() == {"count": 2}
    assert client.post(f"{PLACES}/cells", json=body | {"precision": 1}).json()["cells"][0]["count"] == 2
    refusal = client.post(f"{PLACES}/count", json={"box": body["box"] | {"east": 14}})
    assert (refusal.status_code, refusal.json()["field"]) == (422, "box")


def test_lng_stands_for_lon(client):
    client.put(f"{PLACES}/records/new", json={"location": {"lat": 1, "lng": 0}})
    assert ids(client.post(f"{PLACES}/search", json={"near": {"lat": 1, "lng": 0}, "radius_m": 1})) == ["new"]
    assert ids(client.get(f"{PLACES}/nearby?lat=1&lng=0&radius_m=1")) == ["new"]
    for position, field in ({"lat": 1, "lon": 0, "lng": 0}, "lng"), ({"lat": 1}, "lon"):
        assert client.get(f"{PLACES}/nearby", params=position).json()["field"] == field
        assert client.post(f"{PLACES}/search", json={"near": position}).json()["field"] == f"near.{field}"


NEAR_BERLIN = {"near": {"lat": 52.6, "lon": 13.4}, "radius_m": 50_000}
AROUND_BERLIN = {"box": {"south": 52, "west": 13, "north": 53, "east": 14}}


@pytest.mark.parametrize(
    ("text", "position", "found", "place"),
    [
        ("coffee near me", NEAR_BERLIN, ["2"], None),
        ("munich coffee", NEAR_BERLIN, [], None),
        ("munich coffee", AROUND_BERLIN, [], None),
        ("munich coffee", {}, ["a/b", "2"], "munich"),
        ("berlin", {}, ["1"], None),
        ("coffee in Munich", NEAR_BERLIN, ["a/b"], "munich"),
        ("coffee in Munich", AROUND_BERLIN, ["a/b", "2"], "munich"),
        ("coffee in Berlin", AROUND_BERLIN, ["2"], "berlin"),
        ("coffee in Bavaria", NEAR_BERLIN, ["a/b"], "bavaria"),
    ],
)
def test_a_position_wins_unless_the_text_clearly_names_a_place(client, local, text, position, found, place):
    columns = [Column("name", "text", search=True), Column("at", "point"), Column("outline", "shape")]
    towns = local.tenant("acme").create_collection("towns", columns)
    towns.put("berlin", {"name": "Berlin", "at": Point(lat=52.5, lon=13.4)})
    towns.put("munich", {"name": "Munich", "at": Point(lat=48.1, lon=11.6)})
    towns.put("bavaria", {"name": "Bavaria", "outline": Box(south=47, west=9, north=50, east=14)})
    response = client.post(f"{PLACES}/search", json={"text": text, "gazetteer": "towns", **position})
    assert (ids(response), (response.json()["place"] or {}).get("id")) == (found, place)

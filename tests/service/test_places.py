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

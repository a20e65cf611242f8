import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from keyrange import Column, Point
from keyrange.service import create_app

COLUMNS = [
    Column("name", "text", search=True),
    Column("population", "int", index=True),
    Column("location", "point"),
    Column("founded", "timestamp"),
    Column("look", "vector", dims=2),
]


@pytest.fixture
def fill():
    def fill(tenant, name="places"):
        places = tenant.create_collection(name, COLUMNS)
        places.put("1", {"name": "Berlin", "population": 3, "location": Point(lat=52.5, lon=13.4), "look": [1, 0]})
        places.put("2", {"name": "Coffee", "population": 2, "location": Point(lat=52.6, lon=13.4), "look": [0, 1]})
        places.put("a/b", {"name": "Coffee", "population": 1, "location": Point(lat=48.1, lon=11.6)})
        return places

    return fill


@pytest.fixture
def client(local, fill):
    """With a key of `acme`, on an app that a host has mounted."""
    fill(local.tenant("acme"))
    host = FastAPI()
    host.mount("/data", create_app(local, max_body=10_000))
    headers = {"Authorization": f"Bearer {local.create_access_key('acme')}"}
    with TestClient(host, "http://host/data/v1", headers=headers) as opened:
        yield opened

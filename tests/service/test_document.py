"""The OpenAPI document: its examples run on the demo's collection, and answers have the shapes that it gives."""

import jsonschema_rs
from fastapi.testclient import TestClient

from keyrange.service import create_app
from keyrange.tools.showcase import COLUMNS

BERLIN = {"name": "Berlin", "population": 3426354, "timezone": "Europe/Berlin", "location": "u33dc1"}


def examples_of(schema, document):
    if "$ref" in schema:
        return examples_of(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    return schema.get("examples") or [each for form in schema["oneOf"] for each in examples_of(form, document)]


def requests_in(document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items() if path != "/metrics" else ():
            given = {each["name"]: each["example"] for each in operation.get("parameters", ()) if "example" in each}
            query = {name: value for name, value in given.items() if f"{{{name}}}" not in path}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            for example in examples_of(body["schema"], document) if body else [None]:
                yield method, path.format(**given, job="JOB"), query, example, operation


def test_the_examples_run_on_the_demo_one_after_another_and_the_answers_fit_their_schemas(store):
    tenant, app = store.tenant("DE"), create_app(store)
    tenant.create_collection("cities", COLUMNS).put("2950159", BERLIN)
    tenant.create_collection("scratch", COLUMNS)
    document = app.openapi()
    requests = list(requests_in(document))
    *_, search = next(each for each in requests if each[1].endswith("/search"))
    rich = {"text": "berlin", "facets": ["population"], "total": True, "highlight": True}
    for more in {}, {"format": "geojson"}, {"gazetteer": "cities"}:
        requests.insert(0, ("post", "/v1/collections/cities/search", {}, rich | more, search))
    with TestClient(app, headers={"Authorization": f"Bearer {store.create_access_key('DE')}"}) as client:
        for method, path, query, body, operation in requests:
            if "JOB" in path:
                path = path.replace("JOB", tenant.jobs.upload("cities", [("x", {"unknown": 1})]).wait(30).id)
            response = client.request(method, path, params=query, json=body)
            assert response.is_success, (method, path, response.text)
            described = operation["responses"][str(response.status_code)]
            if response.status_code != 204:
                schema = described["content"][response.headers["content-type"]]["schema"]
                assert "$ref" in schema
                jsonschema_rs.validate(schema | {"components": document["components"]}, response.json())
                assert response.json().get("hits") != []
    assert len(requests) > 35

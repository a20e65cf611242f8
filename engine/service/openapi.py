"""Giving FastAPI the routes under /v1/, and completing the OpenAPI document that it makes of them."""

import inspect
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp

from keyrange.service.answers import Refusal, SearchFeatures, SearchPage
from keyrange.service.endpoints import Endpoint
from keyrange.service.replies import json_reply
from keyrange.service.routes.searches import GEOJSON

DESCRIPTION = """Store records and search them by words, place, vector and filter.

Press **Authorize** and enter an access key, which decides the tenant. The examples run on the store that `engine demo`
makes, with a key from `engine tenant create-key demo DE`. Requests are real: add `--readonly` to explore without
changing anything."""
REFUSALS = {
    401: "The key is missing, unknown, revoked or expired.",
    403: "The key may not do this, or a quota is in the way.",
    404: "The key has no such thing.",
    408: "The body did not arrive in time.",
    409: "A unique value is taken.",
    413: "The body is too large.",
    422: "The input is invalid.",
    429: "The tenant is past a rate, or has too many open calls. Retry-After gives the seconds to wait.",
    503: "A search or a wait timed out, or the store cannot serve.",
}


def _stand_in(function: Callable[..., Any]) -> Callable[[], None]:
    """A function that is never called, with the parameters that a client gives: all but the Call."""

    def stand_in() -> None: ...

    stand_in.__signature__ = inspect.Signature([*inspect.signature(function).parameters.values()][1:])  # type: ignore[attr-defined]
    stand_in.__name__, stand_in.__doc__ = function.__name__, function.__doc__
    return stand_in


def add_route(app: FastAPI, endpoint: Endpoint, tag: str, serve: ASGIApp) -> None:
    responses: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal, "description": meaning} for status, meaning in REFUSALS.items()
    }
    if endpoint.answer is SearchPage:
        # This only gets the model into the document. `_complete` moves it to its own media type.
        responses[endpoint.status] = {"model": SearchPage | SearchFeatures}
    elif endpoint.answer is not None:
        responses[endpoint.status] = {"model": endpoint.answer}
    app.add_api_route(
        endpoint.path,
        _stand_in(endpoint.function),
        methods=[endpoint.method],
        status_code=endpoint.status,
        tags=[tag],
        responses=responses,
        openapi_extra={"security": [{"accessKey": []}]},
    )
    route = app.routes[-1]
    assert isinstance(route, APIRoute)
    route.app = serve


def _complete(operation: dict[str, Any]) -> None:
    # Swagger UI fills a parameter in from its own example, and not from its schema's.
    for parameter in operation.get("parameters", ()):
        if examples := parameter["schema"].get("examples"):
            parameter["example"] = examples[0]
    content = operation["responses"].get("200", {}).get("content", {})
    if forms := content.get("application/json", {}).get("schema", {}).get("anyOf"):
        content["application/json"], content[GEOJSON] = ({"schema": form} for form in forms)


def serve_document(app: FastAPI) -> None:
    """FastAPI's own route takes milliseconds to write the document out, and anyone may ask for it."""
    plain = app.openapi

    def completed() -> dict[str, Any]:
        document = plain()
        document["components"]["securitySchemes"] = {"accessKey": {"type": "http", "scheme": "bearer"}}
        for operations in document["paths"].values():
            for operation in operations.values():
                if "security" in operation:
                    _complete(operation)
        return document

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        root = request.scope["root_path"].rstrip("/")
        document = app.openapi_schema or completed()
        return json_reply(document | ({"servers": [{"url": root}]} if root else {})).as_response()

    app.openapi = completed  # type: ignore[method-assign]

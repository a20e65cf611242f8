"""`create_app`, which puts the routes, the gate and the error handlers together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from keyrange import AbstractStore, ClosedError, Error
from keyrange.service import account, records, replies, schemas, searches
from keyrange.service.admission import MAX_BODY, Admission
from keyrange.service.metrics import Metrics
from keyrange.service.pages.routes import page_routes
from keyrange.service.sessions import Sessions

REFUSALS = {
    401: "The key is missing, unknown or revoked.",
    403: "The key is read-only, or a quota is in the way.",
    404: "The key's tenant has no such thing.",
    409: "A unique value is taken.",
    413: "The body is too large.",
    422: "The input is invalid.",
    429: "The tenant is past its rate. Retry-After gives the seconds to wait.",
    503: "A search timed out, or the store cannot serve.",
}


def create_app(
    store: AbstractStore, *, tile_url: str | None = None, tile_credit: str = "", max_body: int = MAX_BODY
) -> FastAPI:
    """An app to serve or to mount, on a plain or a sharded store. The store stays the caller's to close."""
    # The interactive pages are left out, because they load scripts from the network.
    app = FastAPI(title="keyrange", version=version("keyrange"), docs_url=None, redoc_url=None)
    metrics = Metrics(store)

    @app.get("/health", tags=["operation"])
    async def health() -> Response:
        if store.closed:
            raise ClosedError("the store is closed")
        return replies.reply({"status": "ok"} | ({} if (lag := store.lag) is None else {"lag": round(lag, 3)}))

    responses: dict[int | str, dict[str, Any]] = {
        status: {"model": replies.Refusal, "description": meaning} for status, meaning in REFUSALS.items()
    }
    # Routes are tried in this order, so the searches come first.
    app.router.add_api_route(
        "/v1/collections/{collection}/nearby",
        searches.nearby,
        tags=["search"],
        responses=responses,
        openapi_extra={"parameters": searches.nearby_parameters()},
        route_class_override=searches.BareRoute,
    )
    for part in searches, records, schemas, account:
        app.include_router(part.router, prefix="/v1", responses=responses)

    @app.get("/metrics", tags=["operation"], response_class=Response)
    def prometheus_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    app.include_router(page_routes(tile_url, tile_credit))
    app.add_middleware(Admission, sessions=Sessions(store), metrics=metrics, max_body=max_body)
    app.add_exception_handler(Error, replies.on_store_error)
    app.add_exception_handler(HTTPException, replies.on_http_error)
    for kind in RequestValidationError, ValidationError:
        app.add_exception_handler(kind, replies.on_invalid_request)
    _declare_keys(app)
    return app


def _declare_keys(app: FastAPI) -> None:
    """Adds access keys to the OpenAPI document. FastAPI does not know of them, as no route checks them itself."""
    plain = app.openapi

    def with_keys() -> dict[str, Any]:
        document = plain()
        document["components"]["securitySchemes"] = {"accessKey": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for operation in operations.values() if path.startswith("/v1/") else ():
                operation["security"] = [{"accessKey": []}]
        return document

    app.openapi = with_keys  # type: ignore[method-assign]

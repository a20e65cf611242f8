"""`create_app`, which puts the routes, the middleware and the error handlers together."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Match

from keyrange import AbstractStore, ConnectedStore, Error, InvalidInputError
from keyrange.service import openapi
from keyrange.service.bounds import HELPER_MEMORY, MAX_BODY
from keyrange.service.cors import allowing
from keyrange.service.metrics import Metrics
from keyrange.service.monitoring import monitoring_routes
from keyrange.service.pages.routes import page_routes
from keyrange.service.replies import RefusedError, reply_to
from keyrange.service.routes import GROUPS
from keyrange.service.traffic.admission import Admission
from keyrange.service.traffic.dispatch import Dispatcher
from keyrange.service.traffic.helpers import Helpers
from keyrange.service.traffic.keys import Sessions

METHODS = "GET", "POST", "PUT", "PATCH", "DELETE"


def create_app(
    store: AbstractStore,
    *,
    tile_url: str | None = None,
    tile_credit: str = "",
    max_body: int = MAX_BODY,
    cors: str | Iterable[str] = (),
    helpers: int = 0,
    helper_memory: int = HELPER_MEMORY,
) -> FastAPI:
    """An app to serve or to mount, on any kind of store. The store stays the caller's to close.

    `cors` has the origins of the web pages that may call it. With `helpers`, heavy calls run in up to that many
    processes, each of which may allocate `helper_memory` bytes; without, they run in threads and share the GIL.
    """
    if helpers < 0 or helper_memory < 1:
        raise InvalidInputError("helpers cannot be negative, and helper_memory must be a number of bytes")
    metrics = Metrics(store)
    processes = Helpers(store, helpers, helper_memory, metrics.note_counts) if helpers else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if processes is not None:
            processes.close()

    app = FastAPI(
        title="keyrange",
        version=version("keyrange"),
        description=openapi.DESCRIPTION,
        # This also leaves out FastAPI's own pages, which load their scripts from the network.
        openapi_url=None,
        lifespan=lifespan,
    )
    dispatcher = Dispatcher(processes, max_body, is_remote=isinstance(store, ConnectedStore))
    for group in GROUPS:
        for endpoint in group:
            openapi.add_route(app, endpoint, group.tag, partial(dispatcher.serve, endpoint))
    app.include_router(monitoring_routes(store, metrics))
    app.include_router(page_routes(tile_url, tile_credit))
    openapi.serve_document(app)
    app.add_middleware(Admission, sessions=Sessions(store), metrics=metrics, for_browsers=allowing(cors))
    app.add_exception_handler(Error, _on_store_error)
    app.add_exception_handler(HTTPException, _on_http_error)
    return app


async def _on_store_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, Error)
    return reply_to(error).as_response()


async def _on_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    # The router's own Allow has only the methods of the first route with this path.
    headers = {"allow": ", ".join(_methods_for(request))} if error.status_code == 405 else error.headers
    name = "not_found" if error.status_code == 404 else "not_allowed"
    return RefusedError(error.status_code, name, str(error.detail), headers).reply.as_response()


def _methods_for(request: Request) -> list[str]:
    def is_served(method: str) -> bool:
        return any(route.matches({**request.scope, "method": method})[0] is Match.FULL for route in request.app.routes)

    served = list(filter(is_served, METHODS))
    return sorted([*served, "HEAD"] if "GET" in served else served)

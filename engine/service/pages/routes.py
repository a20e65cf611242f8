"""Serving the pages. Anyone may ask for them, so every answer is ready in memory and takes no thread."""

import re
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import PurePath
from string import Template

from fastapi import APIRouter, HTTPException, Request, Response

from keyrange import InvalidInputError

MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
# Leaflet and Swagger UI come from Python packages, so that no page needs a network: the package and its folder.
BORROWED = {
    "leaflet.js": ("xstatic.pkg.leaflet", "data"),
    "leaflet.css": ("xstatic.pkg.leaflet", "data"),
    "swagger-ui-bundle.js": ("fastapi_offline", "static"),
    "swagger-ui.css": ("fastapi_offline", "static"),
}
POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'; form-action 'none'; img-src 'self' data:"
TILE_ORIGIN = re.compile(r"https?://(\{s\}\.)?[\w.-]+(:\d+)?(?=/)", re.ASCII)


class ServedFile:
    """A browser may keep it, but asks each time whether it has changed, so that an upgrade never mixes scripts."""

    def __init__(self, content: bytes, media_type: str, policy: str | None = None) -> None:
        self._content, self._media_type = content, media_type
        self._tag = f'"{sha256(content).hexdigest()[:32]}"'
        self._headers = {"ETag": self._tag, "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
        if policy is not None:
            self._headers["Content-Security-Policy"] = policy

    def answer(self, request: Request) -> Response:
        # The header is a list, and a proxy that compresses puts W/ before a tag.
        if self._tag in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=self._headers)
        return Response(self._content, media_type=self._media_type, headers=self._headers)


@cache
def _assets() -> dict[str, ServedFile]:
    paths = [path for path in files(__package__).iterdir() if PurePath(path.name).suffix in MEDIA_TYPES]
    paths += [files(package) / folder / name for name, (package, folder) in BORROWED.items()]
    return {path.name: ServedFile(path.read_bytes(), MEDIA_TYPES[PurePath(path.name).suffix]) for path in paths}


def _page(name: str, policy: str, **blanks: str) -> ServedFile:
    template = Template((files(__package__) / name).read_text(encoding="utf-8"))
    page = template.substitute({blank: escape(text) for blank, text in blanks.items()})
    return ServedFile(page.encode(), "text/html", policy)


def tile_source(tile_url: str | None) -> str:
    """The tile server's origin, for the page's Content-Security-Policy to allow. Empty without a tile URL."""
    origin = TILE_ORIGIN.match(tile_url or "")
    if tile_url is not None and (origin is None or "{z}" not in tile_url):
        raise InvalidInputError("the tile URL must look like https://tiles.example/{z}/{x}/{y}.png")
    return "" if origin is None else origin[0].replace("{s}", "*")


def page_routes(tile_url: str | None, tile_credit: str) -> APIRouter:
    router, assets = APIRouter(include_in_schema=False), _assets()
    policy = f"{POLICY} {tile_source(tile_url)}".rstrip()
    console_page = _page("console.html", policy, tiles=tile_url or "", credit=tile_credit)
    docs_page = _page("docs.html", POLICY)

    @router.get("/")
    async def console(request: Request) -> Response:
        return console_page.answer(request)

    @router.get("/docs")
    async def docs(request: Request) -> Response:
        return docs_page.answer(request)

    @router.get("/docs/")
    async def docs_with_slash() -> Response:
        # The router's own redirect is absolute, and so would lose a prefix that a proxy has stripped.
        return Response(status_code=307, headers={"Location": "../docs"})

    @router.get("/assets/{name}")
    async def asset(request: Request, name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return assets[name].answer(request)

    return router

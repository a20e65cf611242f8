"""Serving the console, which needs no network: Leaflet comes from a package."""

import re
from html import escape
from importlib.resources import files
from string import Template

from fastapi import APIRouter, HTTPException, Response

from keyrange import InvalidInputError

ASSETS = {
    "console.js": ("keyrange.service.pages", "text/javascript"),
    "console.css": ("keyrange.service.pages", "text/css"),
    "leaflet.js": ("xstatic.pkg.leaflet", "text/javascript"),
    "leaflet.css": ("xstatic.pkg.leaflet", "text/css"),
}
TILE_ORIGIN = re.compile(r"https?://(\{s\}\.)?[\w.-]+(:\d+)?(?=/)", re.ASCII)


def tile_source(tile_url: str | None) -> str:
    """The tile server's origin, for the page's Content-Security-Policy to allow. Empty without a tile URL."""
    origin = TILE_ORIGIN.match(tile_url or "")
    if tile_url is not None and (origin is None or "{z}" not in tile_url):
        raise InvalidInputError("the tile URL must look like https://tiles.example/{z}/{x}/{y}.png")
    return "" if origin is None else origin[0].replace("{s}", "*")


def page_routes(tile_url: str | None, tile_credit: str) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    policy = (
        f"default-src 'self'; img-src 'self' data: {tile_source(tile_url)}; frame-ancestors 'none'; form-action 'none'"
    )
    template = Template((files("keyrange.service.pages") / "console.html").read_text(encoding="utf-8"))
    page = template.substitute(tiles=escape(tile_url or ""), credit=escape(tile_credit))

    @router.get("/")
    async def console() -> Response:
        return Response(page, media_type="text/html", headers={"Content-Security-Policy": policy})

    @router.get("/assets/{name}")
    def asset(name: str) -> Response:
        if name not in ASSETS:
            raise HTTPException(404)
        package, media_type = ASSETS[name]
        folder = files(package) / "data" if name.startswith("leaflet") else files(package)
        return Response((folder / name).read_bytes(), media_type=media_type)

    return router

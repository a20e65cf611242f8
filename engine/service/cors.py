"""Letting web pages of other origins call the service."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from keyrange import InvalidInputError

ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/?", re.ASCII)
DEFAULT_PORTS = {"http": "80", "https": "443"}
# Chromium keeps a preflight's answer for no longer than this.
PREFLIGHT_SECONDS = 7200


def _as_browsers_send_it(origin: str) -> str:
    """An origin in any other spelling would match no request, and nothing would say why."""
    if origin == "*":
        return origin
    if (found := ORIGIN.fullmatch(origin.strip().lower())) is None:
        raise InvalidInputError(f"an origin is * or looks like https://shop.example, with no path; not {origin!r}")
    scheme, host, port = found.groups()
    return f"{scheme}://{host}" + ("" if port in (None, DEFAULT_PORTS.get(scheme)) else f":{port}")


def allowing(origins: str | Iterable[str]) -> Callable[[ASGIApp], ASGIApp]:
    """What wraps an app so that pages of these origins can call it. No cookies are allowed, since keys are headers."""
    allowed = [_as_browsers_send_it(origin) for origin in ([origins] if isinstance(origins, str) else origins)]
    if not allowed:
        return lambda app: app
    return partial(
        CORSMiddleware,
        allow_origins=allowed,
        allow_methods=["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"],
        allow_headers=["*"],
        expose_headers=["Retry-After"],
        max_age=PREFLIGHT_SECONDS,
    )

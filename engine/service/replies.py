"""Answers as JSON, and each error's status."""

import json
import logging
from math import ceil
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from keyrange import errors
from keyrange.extras import MissingExtraError
from keyrange.jsonform import value_to_json

STATUSES: dict[type[Exception], tuple[int, str]] = {
    errors.NotFoundError: (404, "not_found"),
    errors.ReadOnlyError: (403, "read_only"),
    errors.QuotaExceededError: (403, "quota_exceeded"),
    errors.UniqueError: (409, "not_unique"),
    errors.ConflictError: (409, "conflict"),
    errors.InvalidInputError: (422, "invalid_input"),
    errors.RateLimitedError: (429, "rate_limited"),
    MissingExtraError: (501, "not_installed"),
}
# An error that names no column is given one of these as its `field`, if its message has the word.
ARGUMENTS = "after", "radius_m", "order_by", "geo_column", "vector_column"


class Refusal(BaseModel):
    """`field` comes with invalid input; `quota`, `limit` and `used` with a quota's refusal."""

    error: str
    message: str
    field: str | None = None
    quota: str | None = None
    limit: int | None = None
    used: int | None = None


def reply(content: Any, status: int = 200, media_type: str = "application/json") -> Response:
    return Response(orjson.dumps(content, default=value_to_json), status, media_type=media_type)


def refusal(status: int, error: str, message: str, headers: dict[str, str] | None = None, **details: Any) -> Response:
    # json and not orjson, because a message may quote text that is not valid Unicode.
    body = json.dumps({"error": error, "message": message} | {k: v for k, v in details.items() if v is not None})
    return Response(body, status, headers, "application/json")


def invalid(field: str, message: object) -> errors.InvalidInputError:
    error = errors.InvalidInputError(f"{field}: {message}")
    error.column = field
    return error


async def on_store_error(request: Request, error: Exception) -> Response:
    status, name = next((found for kind, found in STATUSES.items() if isinstance(error, kind)), (503, "unavailable"))
    if status == 503:
        if isinstance(error, errors.UnavailableError) and error.__cause__ is None and not error.contended:
            return refusal(status, name, str(error))
        # The error's own message may name files and other tenants, so it goes only to the log.
        logging.getLogger("keyrange").error("the store failed a request: %s", error)
        return refusal(status, name, "the store cannot serve this now; the operator's log says why")
    headers = {"Retry-After": str(ceil(error.retry_after))} if isinstance(error, errors.RateLimitedError) else None
    details = {key: getattr(error, key, None) for key in ("quota", "limit", "used")}
    field = getattr(error, "column", None) or next((each for each in ARGUMENTS if each in str(error).split()), None)
    return refusal(status, name, str(error), headers, field=field if status == 422 else None, **details)


async def on_invalid_request(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError | ValidationError)
    first = error.errors()[0]
    path = [str(part) for part in first["loc"]]
    path = path[1:] if isinstance(error, RequestValidationError) and len(path) > 1 else path
    field = "body" if first["type"] == "json_invalid" else ".".join(path)[:200]
    return refusal(422, "invalid_input", f"{field}: {first['msg']}", field=field)


async def on_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 400:
        return refusal(422, "invalid_input", "body: this is not JSON in UTF-8, or is nested too deeply", field="body")
    name = "not_found" if error.status_code == 404 else "not_allowed"
    return refusal(error.status_code, name, error.detail, dict(error.headers or {}))

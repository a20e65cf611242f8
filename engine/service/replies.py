"""Answers as JSON, and each error's status."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import orjson
from starlette.responses import Response

from keyrange import errors
from keyrange.extras import MissingExtraError
from keyrange.jsonform import value_to_json
from keyrange.service.bounds import MESSAGE_CHARACTERS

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
# An error that names no column is given one of these as its `field`, if its message names it.
ARGUMENTS = re.compile(r"^after\b|(?<!\S)(radius_m|order_by|geo_column|vector_column)(?!\S)")
JSON = "application/json"

logger = logging.getLogger("keyrange")


class HttpReply(NamedTuple):
    """The body is in pieces, since joining those of a large one would hold up the event loop."""

    status: int
    headers: Mapping[str, str] = {}
    pieces: Sequence[bytes] = ()

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    def as_response(self) -> Response:
        """For the few routes that FastAPI calls."""
        return Response(b"".join(self.pieces), self.status, self.headers)


class RefusedError(errors.Error):
    """A refusal by the service itself, which no error of the store stands for."""

    def __init__(
        self, status: int, error: str, message: str, headers: Mapping[str, str] | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.reply = _refusal(status, error, message, headers, **details)


def json_reply(content: Any, status: int = 200, media_type: str = JSON) -> HttpReply:
    return HttpReply(status, {"content-type": media_type}, [orjson.dumps(content, default=value_to_json)])


def _refusal(
    status: int, error: str, message: str, headers: Mapping[str, str] | None = None, **details: Any
) -> HttpReply:
    content = {"error": error, "message": message[:MESSAGE_CHARACTERS]}
    # json and not orjson, because a message may quote text that is not valid Unicode.
    body = json.dumps(content | {name: value for name, value in details.items() if value is not None})
    return HttpReply(status, {"content-type": JSON, **(headers or {})}, [body.encode()])


def invalid(field: str, message: object) -> errors.InvalidInputError:
    error = errors.InvalidInputError(f"{field}: {message}")
    error.column = field
    return error


def unauthorized() -> RefusedError:
    message = "send a valid access key as `Authorization: Bearer KEY`"
    return RefusedError(401, "unauthorized", message, {"www-authenticate": "Bearer"})


def unavailable(message: str) -> RefusedError:
    return RefusedError(503, "unavailable", message)


def too_large(what: str, limit: int) -> RefusedError:
    return RefusedError(413, "too_large", f"{what} is limited to {limit:,} bytes", limit=limit)


def reply_to(error: errors.Error) -> HttpReply:
    if isinstance(error, RefusedError):
        return error.reply
    status, name = next((found for kind, found in STATUSES.items() if isinstance(error, kind)), (503, "unavailable"))
    if status == 503:
        if isinstance(error, errors.TimedOutError) and error.__cause__ is None:
            return _refusal(status, name, str(error))
        # The error's own message may name files, servers and other tenants, so it goes only to the log.
        logger.error("the store failed a request: %s", error)
        return _refusal(status, name, "the store cannot serve this now; the operator's log says why")
    headers = {"retry-after": str(ceil(error.retry_after))} if isinstance(error, errors.RateLimitedError) else None
    details = {key: getattr(error, key, None) for key in ("quota", "limit", "used")}
    named = ARGUMENTS.search(str(error)[:MESSAGE_CHARACTERS])
    field = getattr(error, "column", None) or (named and named[0])
    return _refusal(status, name, str(error), headers, field=field if status == 422 else None, **details)

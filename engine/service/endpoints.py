"""What a route under /v1/ is: a plain function of a Call and its parameters, which can run in any thread or process.

FastAPI finds and documents the routes, but does not call them. It would parse each body on the event loop, before the
key's rights are known, and list every fault in it.
"""

import json
import re
import time
from collections.abc import Callable, Mapping
from enum import Enum, IntEnum, auto
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from keyrange import Error, NotFoundError, ReadOnlyError, TimedOutError
from keyrange.service.bounds import PAGE_BYTES, SEARCH_SECONDS
from keyrange.service.paths import query_fields
from keyrange.service.replies import HttpReply, invalid, json_reply, reply_to, unauthorized
from keyrange.service.sessions import Session, Source, weight_of_items

# The most bytes of records that a light call may read or write.
LIGHT_BYTES = 256 << 10

Function = TypeVar("Function", bound=Callable[..., Any])


class Tier(IntEnum):
    """Where a call runs. One that turns out to be too much for its tier starts again in the next."""

    # On the event loop, since handing a call to a thread costs more than most searches take.
    INLINE = 0
    # In a thread of the worker.
    LIGHT = 1
    # In a helper process if the app has any, and otherwise in one of a few threads.
    HEAVY = 2


SEARCH_SECONDS_IN = {Tier.INLINE: 0.001, Tier.LIGHT: 0.02, Tier.HEAVY: SEARCH_SECONDS}


class Need(Enum):
    """What a key must be allowed for a route."""

    SEARCH = auto()
    READ = auto()
    WRITE = auto()
    WHOLE_TENANT = auto()


class Endpoint(NamedTuple):
    """`function` takes a Call, the path's names, and optionally `query` and `body`, whose annotations check them.

    It returns the answer's content, or a whole HttpReply. `answer` describes that content in the OpenAPI document.
    """

    method: str
    path: str
    path_names: list[str]
    function: Callable[..., Any]
    need: Need
    answer: type | None
    status: int
    first_tier: Tier

    @property
    def takes_body(self) -> bool:
        return "body" in _parsers(self.function)

    def require_rights(self, session: Session, names: Mapping[str, str]) -> None:
        """The store would refuse the same, but only once the body has been read and has had its turn."""
        rights = session.rights
        if rights.search_only and self.need is not Need.SEARCH:
            raise ReadOnlyError("this access key can only search")
        if rights.readonly and self.need is Need.WRITE:
            raise ReadOnlyError("this access key is read-only")
        if rights.is_narrow and self.need is Need.WHOLE_TENANT:
            raise ReadOnlyError("this access key is for a part of its tenant only")
        if rights.collections is not None and "collection" in names and names["collection"] not in rights.collections:
            # It raises, in the same words as for a collection that does not exist.
            session.tenant.collection(names["collection"])


class Endpoints(list[Endpoint]):
    """The routes of one module, which the OpenAPI document shows under `tag`."""

    def __init__(self, tag: str, prefix: str = "") -> None:
        self.tag, self._prefix = tag, prefix

    def add(
        self, route: str, need: Need, answer: type | None = None, status: int = 200, tier: Tier = Tier.LIGHT
    ) -> Callable[[Function], Function]:
        """`route` is a method and a path, such as "GET /jobs". Without an `answer`, the status is 204."""
        method, _, ending = route.partition(" ")
        path = f"/v1{self._prefix}{ending}"
        names = re.findall(r"\{(\w+)", path)

        def listed(function: Function) -> Function:
            self.append(Endpoint(method, path, names, function, need, answer, status if answer else 204, tier))
            return function

        return listed


class Order(NamedTuple):
    """A request without its body, which travels apart because it may be large."""

    endpoint: Endpoint
    names: dict[str, str]
    query: bytes


class OutgrownError(TimedOutError):
    """A call is too much for its tier."""


class Call:
    """One attempt at a request, in one tier. It raises TimedOutError to move on, and must not have written by then.

    On a cluster the search is a node's work, but its answer is decoded here. The tier's time bounds the answer's size.
    """

    def __init__(self, session: Session, tier: Tier) -> None:
        self.tenant, self._session, self._tier = session.tenant, session, tier
        self.is_remote = session.is_remote
        self._deadline: float | None = None

    def source(self, name: str) -> Source:
        # Opening a collection for the first time, or searching one that may block, is not for the event loop.
        is_inline = self._tier is Tier.INLINE
        if is_inline and not self._session.has_opened(name):
            raise OutgrownError
        source = self._session.source(name)
        if is_inline and source.handle.may_block:
            raise OutgrownError
        return source

    def require_room(self, size: int) -> None:
        """Moves to the heavy tier, unless so many bytes of records are few enough for this one."""
        if size > LIGHT_BYTES:
            self.require_heavy_tier()

    def require_heavy_tier(self) -> None:
        if self._tier is not Tier.HEAVY:
            raise OutgrownError

    def seconds_left(self) -> float:
        """For a search's `timeout`. All the searches of a call share one allowance, which starts with the first."""
        if self._deadline is None:
            self._deadline = time.monotonic() + SEARCH_SECONDS_IN[self._tier]
        return max(0.0, self._deadline - time.monotonic())

    def page_bounds(self) -> dict[str, Any]:
        return {"timeout": self.seconds_left(), "max_bytes": PAGE_BYTES}


@cache
def _parsers(function: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(function, include_extras=True)
    return {name: TypeAdapter(hints[name]) for name in ("query", "body") if name in hints}


def _parsed_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except json.JSONDecodeError as error:
        raise invalid("body", f"this is not JSON: {error}") from None
    except (ValueError, RecursionError):
        raise invalid("body", "this is not UTF-8, or is nested too deeply, or has thousands of digits") from None


def _arguments(order: Order, body: bytes) -> dict[str, Any]:
    arguments: dict[str, Any] = dict(order.names)
    for name, parser in _parsers(order.endpoint.function).items():
        try:
            arguments[name] = parser.validate_python(
                _parsed_json(body) if name == "body" else query_fields(order.query)
            )
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            raise invalid(".".join(map(str, first["loc"]))[:200] or name, first["msg"]) from None
    return arguments


def perform(order: Order, body: bytes, session: Session, tier: Tier) -> HttpReply | None:
    """The reply, which may be a refusal. None if the call must start again in the next tier."""
    endpoint = order.endpoint
    try:
        call = Call(session, tier)
        # Parsing cannot be interrupted, and takes as long as the body has items.
        call.require_room(weight_of_items(body))
        arguments = _arguments(order, body)
        session.catch_up()
        content = endpoint.function(call, **arguments)
    except Error as error:
        if tier is not Tier.HEAVY and isinstance(error, TimedOutError):
            return None
        return reply_to(unauthorized() if isinstance(error, NotFoundError) and _has_lost_key(session) else error)
    if isinstance(content, HttpReply):
        return content
    return HttpReply(endpoint.status) if endpoint.answer is None else json_reply(content, endpoint.status)


def _has_lost_key(session: Session) -> bool:
    try:
        session.tenant.check_access()
    except Error as error:
        return isinstance(error, NotFoundError)
    return False

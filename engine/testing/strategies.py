"""Hypothesis strategies for what a store accepts. They favour few, similar keys, so that operations collide."""

from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any
from uuid import UUID

from keyrange.extras import require

require("hypothesis", "testing")

from hypothesis import strategies as st  # noqa: E402


def _joined(pieces: list[Any], empty: Any) -> st.SearchStrategy[Any]:
    return st.lists(st.sampled_from(pieces), max_size=4).map(empty.join)


def names() -> st.SearchStrategy[str]:
    """Names of tenants and tables."""
    return st.sampled_from(["a", "ab", "a\0", "A", "../é"]) | st.text(min_size=1, max_size=50)


def keys(kind: str = "bytes") -> st.SearchStrategy[Any]:
    """Keys for a table with `keys=kind`."""
    raw = _joined([b"\0", b"\xff", b"a", b"b", b"user:0000000"], b"") | st.binary(max_size=24)
    text = _joined(["\0", "a", "b", "é", "\U0010ffff", "user:0000000"], "") | st.text(max_size=12)
    element = st.one_of(
        st.sampled_from([None, 0, 1, 1.0, True, "a", b"a"]),
        raw,
        text,
        st.integers(),
        st.floats(allow_nan=False),
        st.booleans(),
        st.uuids(),
        st.datetimes(timezones=st.just(UTC)),
    )
    number = st.integers(-2, 12) | st.sampled_from([-257, -256, 255, 256, 2**32]) | st.integers(-(2**62), 2**62)
    uuid = st.sampled_from([UUID(int=each) for each in (0, 1, 255, 256, 2**127, 2**128 - 1)]) | st.uuids()
    tuples = st.lists(element, max_size=3).map(tuple)
    return {"bytes": raw, "str": text, "tuple": tuples, "int": number, "uuid": uuid}[kind]


def values(kind: str = "bytes") -> st.SearchStrategy[Any]:
    """Values for a table with `values=kind`."""
    if kind == "bytes":
        return st.binary(max_size=16) | st.integers(0, 700).map(lambda size: bytes([size % 256]) * size)
    scalar = st.one_of(
        st.none(),
        st.booleans(),
        st.integers(-(2**63), 2**64 - 1),
        st.floats(allow_nan=False),
        st.text(max_size=8),
        st.binary(max_size=8),
        st.datetimes(timezones=st.just(UTC)),
    )
    return st.recursive(
        scalar,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(scalar, inner, max_size=3),
        max_leaves=5,
    )


def pairs(key_kind: str = "bytes", value_kind: str = "bytes") -> st.SearchStrategy[list[tuple[Any, Any]]]:
    """For `put_many` and `load`: in any order, and keys may repeat."""
    return st.lists(st.tuples(keys(key_kind), values(value_kind)), max_size=30)


def bounds(kind: str = "bytes") -> st.SearchStrategy[dict[str, Any]]:
    """Keyword arguments for `scan`, `count` and, if not empty, `delete_range`."""
    allowed = ("start", "stop") if kind in ("int", "uuid") else ("start", "stop", "prefix")
    return st.fixed_dictionaries({}, optional=dict.fromkeys(allowed, keys(kind)))


def ttls(around: datetime | None = None) -> st.SearchStrategy[Any]:
    """For the `ttl` of a write. With `around`, also moments of expiry from a second before that to an hour after."""
    seconds = [0.000001, 0.5, 1, 3, 10, 12, 60, 3600]
    moments = [] if around is None else [around + timedelta(seconds=each) for each in (-1, 0, *seconds)]
    spans = st.sampled_from([*seconds, inf, timedelta(seconds=2), timedelta(seconds=11)])
    return st.one_of(st.none(), spans, *([st.sampled_from(moments)] if moments else []))

"""Each kind of break is caught and each kind of addition passes, from the code through its listing to the verdict."""

from collections import namedtuple
from dataclasses import make_dataclass
from typing import Annotated, Literal

import pytest
import typer
from fastapi import FastAPI
from pydantic import Field, create_model

import keyrange

from .commands import describe_commands
from .comparison import breaks
from .listing_files import read_listing, write_listing
from .python_names import describe_class, describe_modules, describe_object
from .routes import describe_routes
from .signatures import signature_of


def verdicts(released, today):
    return [line.partition("; was")[0] for line in breaks(released, today)]


def class_verdicts(released, today):
    found = verdicts({"it": describe_class(released)}, {"it": describe_class(today)})
    return [line.removeprefix("it: ") for line in found]


def with_method(parameters):
    return type("Handle", (), {"scan": eval(f"lambda self, {parameters}: None")})


@pytest.mark.parametrize(
    ("released", "today", "expected"),
    [
        ("a, b", "a", ["b is gone"]),
        ("a", "renamed", ["a is gone", "renamed is new and required"]),
        ("a, b", "b, a", ["a has moved", "b has moved"]),
        ("a=1", "new=0, a=1", ["a has moved"]),
        ("a, *rest", "a, new=0, *rest", ["rest has moved"]),
        ("a", "a, *, new", ["new is new and required"]),
        ("a=1", "a", ["a is now required"]),
        ("a=1", "a=2", ["a has a new default"]),
        ("*, a=1", "*, a=True", ["a has a new default"]),
        ("a=object()", "a=None", ["a has a new default"]),
        ("a", "*, a", ["a is now keyword-only"]),
        ("a", "a, /", ["a is now positional-only"]),
        ("**options", "a=1", ["options is gone"]),
        ("a", "*_, **__", ["it is no longer offered"]),
        ("a", "a, new=0, *, newer=0, **options", []),
        ("a, *, b=1, c=2", "a=0, c=2, *, b=1", []),
        ("a, /, *rest, b=object()", "renamed, /, *others, b=object()", []),
        ("*_, **__", "a", []),
    ],
)
def test_parameters(released, today, expected):
    assert class_verdicts(with_method(released), with_method(today)) == [f"scan: {each}" for each in expected]


def test_compiled_signatures_are_read_from_their_docstrings():
    scan = "(start=None, stop=None, *, prefix=None, reverse=False, limit=None)"
    assert signature_of(keyrange.Table.scan, takes_self=True) == scan
    assert signature_of(keyrange.Point) == "(*, lat, lon=None, lng=None)"


def test_an_export_may_come_but_not_go(monkeypatch):
    whole = describe_modules()
    monkeypatch.setattr(keyrange, "__all__", [name for name in keyrange.__all__ if name != "repair"])
    assert breaks(whole, describe_modules()) == ["keyrange: repair is gone"]
    assert breaks(describe_modules(), whole) == []


Pair = namedtuple("Pair", "records bytes")
Handle = with_method("a")


@pytest.mark.parametrize(
    ("released", "today", "expected"),
    [
        (Handle, type("Bare", (), {}), ["scan is gone"]),
        (Handle, type("Changed", (), {"scan": property()}), ["scan: it has changed"]),
        (Handle, type("Derived", (Handle,), {"more": property()}), []),
        (type("Sized", (), {"__len__": lambda _: 0}), type("Bare", (), {}), ["__len__ is gone"]),
        (Pair, namedtuple("Pair", "records bytes more", defaults=[0]), ["tuple fields: it has changed"]),
        (Pair, namedtuple("Pair", "bytes records"), ["tuple fields: it has changed"]),
        (Pair, type("Richer", (Pair,), {"more": property()}), []),
        (make_dataclass("Q", "ab"), make_dataclass("Q", "a"), ["b is gone", "dataclass field b is gone"]),
        (make_dataclass("Q", "a"), make_dataclass("Q", "ab"), []),
        (type("E", (keyrange.Error, ValueError), {}), keyrange.Error, ["subclass of ValueError is gone"]),
        (keyrange.Error, Exception, ["subclass of keyrange.Error is gone"]),
    ],
)
def test_classes(released, today, expected):
    assert class_verdicts(released, today) == expected


def test_an_instance_attribute_may_not_go():
    error = keyrange.RateLimitedError("too fast")
    released = {"error": describe_object(error)}
    del error.retry_after
    assert breaks(released, {"error": describe_object(error)}) == ["error: retry_after is gone"]


def command_with(parameters):
    names, app = {"Annotated": Annotated, "Literal": Literal, "Option": typer.Option}, typer.Typer(add_completion=False)
    exec(f"def scan({parameters}): pass", names)
    app.command()(names["scan"])
    return describe_commands("scan", app)


@pytest.mark.parametrize(
    ("released", "today", "expected"),
    [
        ("limit: int = 1", "", ["--limit is gone"]),
        ("limit: int = 1", "limit: int = 2", ["--limit: it has a new default"]),
        ("limit: int = 1", "limit: Annotated[int, Option()]", ["--limit: it is now required"]),
        ("limit: int = 1", "limit: Annotated[int, Option(min=1)] = 1", ["--limit: its minimum is stricter"]),
        ("n: Annotated[int, Option('--limit', '-n')] = 1", "limit: int = 1", ["-n is gone"]),
        ("sync: bool = True", "sync: Annotated[bool, Option('--sync')] = True", ["--no-sync is gone"]),
        ("keys: Literal['a', 'b'] = 'a'", "keys: Literal['a'] = 'a'", ["--keys: it has fewer choices"]),
        ("store: str, key: str", "store: str", ["argument 2 is gone"]),
        ("store: str, key: str", "key: str, store: str", ["argument 1: it has moved", "argument 2: it has moved"]),
        ("store: str", "store: str, key: str", ["argument 2 is new and required"]),
        ("store: str", "folder: str, limit: int = 1", []),
        ("limit: int = 1", "n: Annotated[int, Option('-n', '--limit')] = 1", []),
        ("keys: Literal['a'] = 'a'", "keys: Literal['a', 'b'] = 'a'", []),
    ],
)
def test_commands(released, today, expected):
    assert verdicts(command_with(released), command_with(today)) == [f"scan: {each}" for each in expected]


def route_with(method="POST", **fields):
    def search(body: create_model("Search", **fields), after: str | None = None): ...

    app = FastAPI()
    app.add_api_route("/search", search, methods=[method])
    return describe_routes(app)


Position = create_model("Position", lat=(float, ...))
Higher = create_model("Higher", lat=(float, ...), height=(float, ...))


@pytest.mark.parametrize(
    ("released", "today", "expected"),
    [
        ({"limit": (int, 1)}, {}, ["body.limit is gone"]),
        ({"limit": (int, 1)}, {"limit": (int, 2)}, ["body.limit: it has a new default"]),
        ({"limit": (int, 1)}, {"limit": (int, ...)}, ["body.limit: it is now required"]),
        ({"n": (int, Field(le=9))}, {"n": (int, Field(le=8))}, ["body.n: its maximum is stricter"]),
        ({}, {"limit": (int, ...)}, ["body.limit is new and required"]),
        ({"near": (Higher | None, None)}, {"near": (Position | None, None)}, ["body.near.height is gone"]),
        ({"all": (list[Position], ...)}, {"all": (list[Higher], ...)}, ["body.all[].height is new and required"]),
        ({"n": (int, Field(le=9))}, {"n": (int, Field(1, le=10)), "near": (Position | None, None)}, []),
    ],
)
def test_body_fields(released, today, expected):
    assert verdicts(route_with(**released), route_with(**today)) == [f"POST /search: {each}" for each in expected]


def test_a_route_or_its_parameter_may_come_but_not_go():
    released, without_after = route_with(), route_with()
    del without_after["POST /search"]["query after"]
    assert breaks(released, route_with("PUT")) == ["POST /search is gone"]
    assert breaks(released, without_after) == ["POST /search: query after is gone"]
    assert breaks(without_after, released | route_with("PUT")) == []


def test_a_listing_reads_back_from_its_file(tmp_path):
    listing = {"a": {"get": "(key)", "--limit": {"default": None}}, "b": {}, "c": {}}
    write_listing(tmp_path / "listing.json", listing)
    assert read_listing(tmp_path / "listing.json") == listing

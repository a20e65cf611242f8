"""What a class's values are stored as, that they read back equal, and how those that would not are refused."""

from __future__ import annotations

import enum
import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field

from keyrange import InvalidInputError, Point
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.typed.converter import converter_for
from keyrange.typed.fields import FieldProblem

ID = UUID(int=7)
Item = TypeVar("Item")


class Status(enum.Enum):
    OPEN = "open"
    PAID = "paid"


@dataclass
class Line:
    price: Decimal
    count: int = 1


@dataclass
class Invoice:
    id: UUID = ID
    due: date = date(2030, 1, 2)
    lines: list[Line] = field(default_factory=list)
    status: Status = Status.OPEN
    weight: float = 0.5
    note: str | None = None
    scan: bytes = b"\xff"
    tags: frozenset[str] = frozenset()
    size: tuple[int, int] = (1, 2)
    place: Point | None = None
    other: Any = None
    unseen: str = field(default="", compare=False)


class Movie(TypedDict):
    title: str
    seen: NotRequired[date]


class Span(NamedTuple):
    start: time
    length: timedelta


class Packed(msgspec.Struct, array_like=True, tag=True):
    id: UUID
    spans: list[Span] = []


class Renamed(msgspec.Struct, rename="camel"):
    unit_count: Annotated[int, msgspec.Meta(ge=0)]
    nick: str | msgspec.UnsetType = msgspec.UNSET


class Account(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    id: UUID = Field(ID, alias="accountId")
    age: int = Field(0, ge=0)
    opened: date = date(2030, 1, 2)
    password: pydantic.SecretStr = pydantic.SecretStr("hunter2")
    hidden: str = Field("", exclude=True)
    balance: Decimal = Decimal("1.2345")
    photo: bytes = b"\xff"
    pair: tuple[int, Status] = (1, Status.PAID)
    _mood: str = "calm"

    @pydantic.computed_field
    def adult(self) -> bool:
        return self.age >= 18

    @pydantic.field_serializer("balance")
    def rounded(self, balance):
        return f"{balance:.2f}"


class Admin(Account):
    pass


class Site(BaseModel, extra="allow"):
    url: pydantic.HttpUrl
    folder: Path
    address: IPv4Address
    recent: deque[int]


class Encoded(BaseModel):
    settings: pydantic.Json[dict[str, int]]
    blob: pydantic.Base64Bytes


class Doubling(BaseModel):
    count: Annotated[int, pydantic.AfterValidator(lambda count: count * 2)]


class Consuming(BaseModel):
    count: int

    @pydantic.model_validator(mode="before")
    @classmethod
    def consume(cls, given):
        return {"count": given.pop("count")}


class Box(BaseModel, Generic[Item]):
    item: Item


@pydantic.dataclasses.dataclass
class Checked:
    count: int = Field(3, gt=0)


@dataclass
class Holder:
    accounts: list[Account]
    place: Point | None = None


@dataclass
class CheckedHolder:
    checked: Checked


@dataclass
class Tree:
    children: list[Tree]


@dataclass
class Discounted(Line):
    pass


def changed(value, **fields):
    for name, each in fields.items():
        setattr(value, name, each)
    return value


def stored(kind, value):
    return unpack_value(pack_value(converter_for(kind).write(value)))


def read_back(kind, value):
    return converter_for(kind).read(stored(kind, value))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Invoice, Invoice(lines=[Line(Decimal("9.90"))], tags=frozenset("ab"), place=Point(lat=1, lon=2), other=[{}])),
        (Invoice, Invoice(weight=3, lines=[Line(0)])),
        (Movie, {"title": "Ran"}),
        (Movie, {"title": "Ran", "seen": date.max}),
        (Packed, Packed(ID, [Span(time(1, 2, 3, 4), timedelta(days=-1, microseconds=1))])),
        (Renamed, Renamed(1)),
        (Account, Account(accountId=UUID(int=9), hidden="kept", password=pydantic.SecretStr("other"))),
        (Site, Site(url="https://example.com/a", folder="/a", address="127.0.0.1", recent=[1], more=[2])),
        (Encoded, Encoded(settings='{"a": 1}', blob=b"/w==")),
        (Consuming, Consuming(count=1)),
        (Box[UUID], Box(item=ID)),
        (pydantic.RootModel[set[UUID]], pydantic.RootModel[set[UUID]]({ID})),
        (list[Account | Doubling], [Account(), Doubling(count=0)]),
        (Checked, Checked()),
        (CheckedHolder, CheckedHolder(Checked(5))),
        (Holder, Holder([Account()], Point(lat=1, lon=2))),
        (Tree, Tree([Tree([])])),
        (dict[UUID, set[date]], {ID: {date.min}}),
        (dict[int, Decimal], {1: Decimal(2)}),
        (dict[str, int], Counter("aab")),
        (Annotated[int, []], 1),
        (Literal["a"] | None, None),
        (Box[Point], Box[Point](item=Point(lat=1, lon=2))),
        (Point, Point(lat=-1.5, lon=2)),
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6)),
        (datetime, datetime(2030, 1, 2, tzinfo=timezone(timedelta(hours=5, minutes=45)))),
    ],
)
def test_a_value_reads_back_equal(kind, value):
    assert read_back(kind, value) == value


@given(st.data(), st.sampled_from([Decimal, UUID, date, time, timedelta, datetime, bytes, float, set[Status]]))
def test_any_value_of_a_standard_type_reads_back_by_either_library(data, kind):
    value = data.draw(st.decimals(allow_nan=False, allow_infinity=False) if kind is Decimal else st.from_type(kind))
    for holder, held in (list[kind], [value]), (Box[kind], Box[kind](item=value)):
        read = read_back(holder, held)
        assert read == held or math.isnan(value)


def test_what_equality_would_miss_is_kept():
    for digits in "1.500", "1E+30", "-0", "NaN", "sNaN", "0.1234567890123456789012345678901234567890":
        assert str(read_back(Decimal, Decimal(digits))) == digits
    repeated = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))
    assert read_back(datetime, repeated) == datetime(2030, 10, 27, 1, 30, tzinfo=UTC)
    assert read_back(Invoice, Invoice(unseen="x")).unseen == "x"


def test_the_stored_form_is_plain():
    assert stored(list[Line], [Line(Decimal("9.90"))]) == [{"price": "9.90", "count": 1}]
    assert stored(Point, Point(lat=1, lon=2)) == {"lat": 1.0, "lon": 2.0}
    assert stored(Account, Account()) == {
        "id": str(ID),
        "age": 0,
        "opened": "2030-01-02",
        "password": "hunter2",
        "hidden": "",
        "balance": "1.2345",
        "photo": b"\xff",
        "pair": [1, "paid"],
    }


@pytest.mark.parametrize(
    ("kind", "value", "path"),
    [
        *(
            (Invoice, replace(Invoice(), **{name: value}), name)
            for name, value in [
                ("id", str(ID)),
                ("id", "seven"),
                ("due", datetime(2030, 1, 2)),
                ("status", "open"),
                ("weight", 2**53 + 1),
                ("weight", True),
                ("note", "\ud800"),
                ("note", object()),
                ("scan", "/w=="),
                ("size", [1, 2]),
                ("place", {"lat": 91, "lon": 0}),
                ("other", ID),
                ("other", {(1, 2): 3}),
                ("unseen", ID),
            ]
        ),
        (Invoice, Invoice(lines=[Line(Decimal(1)), Line(0.5)]), "lines[1].price"),
        (Invoice, Invoice(lines=[Line(Decimal(1), True)]), "lines[0].count"),
        (Invoice, Invoice(lines=[Line(Decimal(1), 2**64)]), "lines[0].count"),
        (Invoice, Invoice(lines=[Discounted(Decimal(1))]), "lines[0]"),
        (Movie, {"title": 5}, "title"),
        (Movie, {"title": "Ran", "year": 1985}, "year"),
        (Packed, Packed(ID, [Span(time(), 5)]), "spans[0].length"),
        (Renamed, Renamed(-1), "unit_count"),
        (Account, changed(Account(), age=-1), "age"),
        (Account, changed(Account(), age=True), "age"),
        (Account, changed(Account(), _mood="cross"), "_mood"),
        (Account, Account.model_construct(age="5"), "age"),
        (Account, Account.model_construct(password="bare"), "password"),
        (Doubling, Doubling.model_construct(), "count"),
        (Doubling, Doubling(count=1), "count"),
        (Holder, Holder([Account(), changed(Account(), age=-1)]), "accounts[1].age"),
        (Holder, Holder([Admin()]), "accounts[0]"),
        (CheckedHolder, CheckedHolder(changed(Checked(), count=0)), "checked.count"),
        (dict[str, Line], {"a": Line(Decimal(1), "2")}, "[...].count"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_its_field(kind, value, path):
    with pytest.raises(FieldProblem) as caught:
        stored(kind, value)
    assert str(caught.value).startswith(f"field `{path}`: ")


@pytest.mark.parametrize(
    ("kind", "value", "problem"),
    [
        (Line, {"price": "1"}, "as Line, not dict"),
        (Line, Discounted(Decimal(1)), "as Line, not Discounted"),
        (Account, Admin(), "as Account, not Admin"),
        (Movie, {}, "missing required field `title`"),
        (int, True, "Expected `int`, got `bool`"),
    ],
)
def test_a_value_of_another_class_is_refused(kind, value, problem):
    with pytest.raises(FieldProblem, match=problem):
        stored(kind, value)


def test_a_value_that_contains_itself_is_refused():
    tree = Tree([])
    tree.children.append(tree)
    with pytest.raises(InvalidInputError, match="nest"):
        stored(Tree, tree)


def test_fields_that_a_row_lacks_get_their_defaults():
    for kind, row, value in [
        (Line, {"price": "1", "removed": 5}, Line(Decimal(1))),
        (Packed, ["Packed", str(ID)], Packed(ID)),
        (Account, {"accountId": str(UUID(int=9))}, Account(accountId=UUID(int=9))),
        (CheckedHolder, {"checked": {}}, CheckedHolder(Checked(3))),
    ]:
        assert converter_for(kind).read(row) == value


@dataclass
class Filed:
    folders: list[Path]


@dataclass
class Dangling:
    other: Undefined  # noqa: F821


class DanglingModel(BaseModel):
    other: Undefined  # noqa: F821


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        (object, "object is not supported"),
        (5, "not supported"),
        (Filed, r"field `folders\[...\]`: Path is not supported"),
        (dict[tuple[int, int], str], "keys cannot be tuples"),
        (Line | Invoice, "union"),
        (Dangling, "Undefined"),
        (DanglingModel, "Undefined"),
        (tuple[Account, Packed], "Packed"),
    ],
)
def test_an_unsupported_class_is_refused(kind, problem):
    with pytest.raises(InvalidInputError, match=problem) as caught:
        converter_for(kind)
    assert isinstance(caught.value, TypeError)

"""A program for type checkers only. Both are told to object to an ignore comment on a line that has no error."""

# pyright: reportUnnecessaryTypeIgnoreComment=true, reportUnusedExpression=false

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypedDict, assert_type
from uuid import UUID

import msgspec
import pydantic

import keyrange
from keyrange import ABSENT, AbstractTable, Table


@dataclass
class Invoice:
    total: Decimal


class Movie(TypedDict):
    title: str


class Event(msgspec.Struct):
    kind: str


class Account(pydantic.BaseModel):
    name: str


def every_kind(tenant: keyrange.Tenant, abstract: keyrange.AbstractTenant, store: keyrange.ConnectedStore) -> None:
    assert_type(tenant.table("t", keys=UUID, values=Invoice), Table[UUID, Invoice])
    assert_type(abstract.table("t", keys="str", values=Movie, ttl=5), Table[str, Movie])
    assert_type(store.tenant("acme").table("t", keys="int", values=Event, compress=True), Table[int, Event])
    with tenant.snapshot() as snapshot, tenant.transaction() as transaction:
        assert_type(snapshot.table("t", keys="uuid", values=Account, create=False), Table[UUID, Account])
        assert_type(transaction.table("t", keys=str, values=list[Invoice]), Table[str, list[Invoice]])


def every_argument(tenant: keyrange.Tenant, named: str, unknown: Any) -> None:
    assert_type(tenant.table("t"), Table[Any, Any])
    assert_type(tenant.table("t", keys=named, values=named), Table[Any, Any])
    assert_type(tenant.table("t", keys=unknown, values=unknown), Table[Any, Any])
    assert_type(tenant.table("t", keys="str", values=named), Table[str, Any])
    assert_type(tenant.table("t", keys="bytes", values="bytes"), Table[bytes, bytes])
    assert_type(tenant.table("t", keys="tuple", values="msgpack"), Table[tuple[Any, ...], Any])
    assert_type(tenant.table("t", keys=tuple[str, int], values="bytes"), Table[tuple[str, int], bytes])
    assert_type(tenant.table("t", keys=int, values=bytes), Table[int, bytes])
    assert_type(tenant.table("t", keys=str, values=Invoice | None), Table[str, Any])
    assert_type(tenant.table("t", keys=str, values=Annotated[int, msgspec.Meta(ge=0)]), Table[str, Any])
    tenant.table("t", keys=float)  # type: ignore
    tenant.table("t", tll=5)  # type: ignore


def every_method(invoices: Table[int, Invoice], sums: AbstractTable[tuple[str, int], Decimal], one: Invoice) -> None:
    assert_type(invoices[1], Invoice)
    assert_type(invoices.get(1), Invoice | None)
    assert_type(invoices.get(1, one), Invoice)
    assert_type(invoices.get_many([1]), list[Invoice | None])
    assert_type(invoices.get_many([1], one), list[Invoice])
    assert_type(invoices.pop(1), Invoice)
    assert_type(invoices.pop(1, None), Invoice | None)
    assert_type(invoices.popitem(), tuple[int, Invoice])
    assert_type(invoices.setdefault(1, one), Invoice)
    assert_type(next(invoices.scan(1, 5)), tuple[int, Invoice])
    assert_type(next(reversed(invoices.items())), tuple[int, Invoice])
    assert_type(list(invoices.values()), list[Invoice])
    assert_type(list(invoices), list[int])
    assert_type(invoices.append(one), int)
    assert_type(sums.increment(("a", 1), Decimal(1)), Decimal)
    assert_type(sums.count(prefix=("a",)), int)
    invoices.compare_and_set(1, ABSENT, one)
    invoices.put_many({1: one})
    invoices.update([(1, one)])

    invoices["1"]  # type: ignore
    invoices[1] = 5  # type: ignore
    invoices.get("1")  # type: ignore
    invoices.put("1", one)  # type: ignore
    invoices.put(1, {"total": 5})  # type: ignore
    invoices.put_many({"1": one})  # type: ignore
    invoices.load([(1, 5)])  # type: ignore
    invoices.update({1: 5})  # type: ignore
    invoices.setdefault(1)  # type: ignore
    invoices.scan("1")  # type: ignore
    invoices.delete("1")  # type: ignore
    invoices.delete_many(["1"])  # type: ignore
    invoices.compare_and_set(1, one, None)  # type: ignore
    invoices.append(5)  # type: ignore
    sums.append(Decimal(1))  # type: ignore
    sums.increment(("a", "1"))  # type: ignore


def as_released(table: keyrange.Table, tenant: keyrange.Tenant) -> keyrange.Table:
    """Values of type Any are used without a test for None."""
    for each in table.get("a"), table.get("a", 0), table.pop("a", None), table.setdefault("a"), *table.get_many("a"):
        each["field"]
    users = tenant.table("users", keys="str", values="msgpack")
    users.get("ada")["name"], users.get_many(["ada"])[0]["name"], users.pop("ada", 0)["name"]
    users.update({"ada": 1}, bob=2)
    table.update([["ada", 1]])
    return users


def wrongly_annotated(tenant: keyrange.Tenant) -> keyrange.Table[UUID, Decimal]:
    return tenant.table("invoices", keys=UUID, values=Invoice)  # type: ignore[return-value]

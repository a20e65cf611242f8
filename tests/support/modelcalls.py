"""Calls to make on a table and on its model alike, and ways to compare what comes of them."""

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from hypothesis import strategies as st

import keyrange
from keyrange.testing import key_order

WORDS = ["invoice", "overdue", "customer", "shipped", "warehouse", "refund", "pending", "address", "quantity"]
START = datetime(2033, 1, 1, tzinfo=UTC)


class Clock:
    """To put in the place of `time.time`."""

    now = START

    def __call__(self):
        return self.now.timestamp()


def call(method, *arguments, keywords=None):
    """A strategy for (method, arguments, keyword arguments)."""
    return st.tuples(st.just(method), st.tuples(*arguments), st.just({}) if keywords is None else keywords)


def mapping_calls(key, value, pairs, bounds):
    """Strategies for the calls that every table takes."""
    options = st.fixed_dictionaries({"reverse": st.booleans(), "limit": st.none() | st.integers(0, 5)})
    return [
        call("put", key, value),
        call("put_many", pairs),
        call("delete", key),
        call("__delitem__", key),
        call("delete_range", keywords=bounds),
        call("pop", key),
        call("popitem"),
        call("setdefault", key, value),
        call("get", key),
        call("__contains__", key),
        call("get_many", st.lists(key, max_size=40)),
        call("scan", keywords=st.builds(dict.__or__, bounds, options)),
        call("count", keywords=bounds),
    ]


def outcome(table, call):
    method, arguments, keywords = call
    try:
        result = getattr(table, method)(*arguments, **keywords)
    except (KeyError, keyrange.InvalidInputError, keyrange.QuotaExceededError) as error:
        return type(error)
    return [(key_order(key), value) for key, value in result] if method == "scan" else result


@dataclass
class Invoice:
    total: Decimal
    due: date
    note: str = ""


def as_stored(value):
    """What a handle without the class reads, and what a store's changes have, for a value of the model."""
    if isinstance(value, Invoice):
        return {"total": str(value.total), "due": value.due.isoformat(), "note": value.note}
    return str(value) if isinstance(value, Decimal) else value


class Shape(NamedTuple):
    """A table, with the arguments that make it."""

    tenant: str
    name: str
    keys: Any
    values: Any
    ttl: float | None = None
    compress: bool = False

    def open(self, owner):
        return owner.table(self.name, keys=self.keys, values=self.values, ttl=self.ttl, compress=self.compress)

    def key(self, number):
        """Keys rise with their numbers, so that rows with consecutive ones make a run."""
        text = f"k{number:03}"
        forms = {"bytes": text.encode(), "str": text, "tuple": ("k", number), "int": number, UUID: UUID(int=number)}
        return forms[self.keys]

    def value(self, number, version):
        """In a compressed table a hundred of these are enough to train a dictionary on."""
        words = random.Random(number * 1000 + version).choices(WORDS, k=45 if self.compress else number % 3)
        text = f"{number}/{version} {' '.join(words)}"
        if self.values is Invoice:
            return Invoice(Decimal(number), date(2030, 1, 1 + version % 28), text)
        if self.values is Decimal:
            return Decimal(number + version)
        return text.encode() if self.values == "bytes" else text if self.compress else number + version

    def rows(self, numbers, version):
        return [(self.key(number), self.value(number, version)) for number in numbers]


def rows_of(owner):
    """The (value, expiry) by table and order of key, of a tenant or a snapshot, or of the model of one."""
    tables = {name: owner.table(name, create=False) for name in owner.tables()}
    return {
        name: {key_order(key): (as_stored(value), table.expires(key)) for key, value in table.scan()}
        for name, table in tables.items()
    }


def told(change):
    """All that a store's change and the model's must have in common."""
    value = key_order(change.value) if change.kind == "delete_range" else as_stored(change.value)
    return change.name, change.kind, key_order(change.key), value, change.expires


def mirrored(rows, changes, present, now):
    """What a consumer has at `now` that began with `rows`. A reload makes it copy that table from `present`."""
    tables = {name: dict(each) for name, each in rows.items()}
    for name, kind, key, value, expires in map(told, changes):
        table = tables.setdefault(name, {})
        if kind == "put":
            table[key] = value, expires
        elif kind == "delete":
            table.pop(key, None)
        elif kind == "delete_range":
            for each in [each for each in table if (key is None or key <= each) and (value is None or each < value)]:
                del table[each]
        else:
            tables[name] = dict(present.get(name, {})) if kind == "reload" else {}
    live = {
        name: {key: row for key, row in table.items() if row[1] is None or now < row[1]}
        for name, table in tables.items()
    }
    # Creating a table is no change, so a consumer does not know of an empty one.
    return {name: {} for name in present} | {name: table for name, table in live.items() if table}

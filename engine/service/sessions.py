"""The handles that an access key has opened, kept between its requests."""

import pickle
import time
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import orjson

from keyrange import AbstractStore, AbstractTenant, Collection, Column, ConnectedStore, UnavailableError
from keyrange.jsonform import first_geo_column, spelled_types, value_to_json

# How long a call waits to learn where a cluster's stream ends; and after that has failed, how long others do without.
CATCH_UP_SECONDS, UNCHECKED_SECONDS = 2.0, 2.0
# About what Python needs for each item of a list or a dict, beside the item's own bytes.
ITEM_BYTES = 64


def weight_of_items(text: bytes) -> int:
    """At least about what the items of this JSON take in memory, beside their own bytes."""
    return ITEM_BYTES * sum(map(text.count, b",[{"))


def weight_of(value: Any) -> int:
    """About the bytes that a column's value takes, as JSON or in memory."""
    text = b"" if value is None else orjson.dumps(value, default=value_to_json)
    return len(text) + (weight_of_items(text) if isinstance(value, list | dict) else 0)


class Source(NamedTuple):
    """A collection, with what routes need of its columns. Asking it for those copies them, which takes long."""

    handle: Collection
    names: list[str]
    types: dict[str, str]
    geo_column: str | None
    # The weight of each default, by its column.
    defaults: dict[str, int]


# The fields of a Source after its handle.
ColumnFacts = tuple[list[str], dict[str, str], str | None, dict[str, int]]


def _facts_of(columns: list[Column]) -> ColumnFacts:
    defaults = {column.name: weight_of(column.default) for column in columns if column.default is not None}
    return [column.name for column in columns], spelled_types(columns), first_geo_column(columns), defaults


class Session:
    """It knows of a collection only for as long as the tenant keeps its handle, which bounds their memory."""

    def __init__(self, tenant: AbstractTenant, store: AbstractStore) -> None:
        self.tenant, self.rights = tenant, tenant.rights
        self._cluster, self._catch_up_due = store if isinstance(store, ConnectedStore) else None, 0.0
        self.is_remote = self._cluster is not None
        # Whose turns its calls take. Anyone may have a search-only key, and must not use up the turns of the others.
        self.caller = tenant.name, self.rights.search_only
        # None unless its calls wait for one of a cluster's several shards.
        self.shard = store.shard_of(tenant.name) if isinstance(store, ConnectedStore) and store.shards > 1 else None
        self._handles = WeakValueDictionary[str, Collection]()
        self._facts = WeakKeyDictionary[Collection, ColumnFacts]()

    @cached_property
    def pickled_tenant(self) -> bytes:
        return pickle.dumps(self.tenant)

    def catch_up(self) -> None:
        """Lets a call on a cluster see every write that has been answered, even by another process or server.

        While the shard has no leader it takes no writes either, so reads go on with what its replicas have.
        """
        if self._cluster is not None and time.monotonic() >= self._catch_up_due:
            try:
                self._cluster.catch_up_with(self.tenant.name, CATCH_UP_SECONDS)
            except UnavailableError:
                self._catch_up_due = time.monotonic() + UNCHECKED_SECONDS

    def has_opened(self, name: str) -> bool:
        return name in self._handles

    def source(self, name: str) -> Source:
        """A tenant gives the same handle again only while the name has the same collection with the same columns."""
        handle = self.tenant.collection(name)
        if (facts := self._facts.get(handle)) is None:
            facts = self._facts[handle] = _facts_of(handle.columns)
            self._handles[name] = handle
        return Source(handle, *facts)

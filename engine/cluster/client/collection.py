"""Collections in a cluster: whole on one shard, or spread over all through the router of the sharded store."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from keyrange.checks import encode_id
from keyrange.cluster.client.remote import Address
from keyrange.collections.front import Collection, Found, Where
from keyrange.collections.placement import shard_for
from keyrange.collections.spread import Placement, SpreadCollection
from keyrange.host.patience import Patience, Retries
from keyrange.indexing import changes
from keyrange.indexing.bulk import RecordPairs, as_pairs
from keyrange.records.schema import Record, Schema, schema_of
from keyrange.records.values import encode_ids
from keyrange.search.execution import Statistics, Weights
from keyrange.search.hit import Hit
from keyrange.search.page import Subject
from keyrange.search.query import Conditions


def _listed(ids: Iterable[str]) -> list[str]:
    return [key.decode() for key in encode_ids(ids)]


def _checked(id: str) -> str:
    return encode_id(id).decode()


class RemoteCollection(Collection):
    def __init__(self, subject: Subject, tenant: Address, id: int) -> None:
        self._subject, self._address = subject, tenant.of(subject[1], id)

    def _schema(self) -> Schema:
        return schema_of(self._address.read("layout"))

    def get(self, id: str) -> Record | None:
        return self.get_many([id])[0]

    def get_many(self, ids: Iterable[str]) -> list[Record | None]:
        return list(self._address.read("get_records", _listed(ids)))

    def source_version(self, id: str) -> int | None:
        version: int | None = self._address.read("source_version", _checked(id))
        return version

    def scan(self, where: Where | None = None) -> Iterator[tuple[str, Record]]:
        return ((id, record) for id, record in self._address.iterate("scan_records", where))

    def __len__(self) -> int:
        return int(self._address.read("length"))

    def put(self, id: str, record: Mapping[str, Any], source_version: int | None = None) -> bool:
        return bool(self._address.write("put_record", _checked(id), record, source_version))

    def put_many(self, pairs: RecordPairs) -> None:
        self._address.write("put_records", items=([id, record] for id, record in as_pairs(pairs)))

    def load(self, pairs: RecordPairs) -> None:
        self._address.load("load_records", ([id, record] for id, record in as_pairs(pairs)))

    def update(self, id: str, changes: Mapping[str, Any]) -> None:
        self._address.write("update_record", _checked(id), changes)

    def delete(self, id: str, source_version: int | None = None) -> bool:
        return bool(self._address.write("delete_record", _checked(id), source_version))

    def delete_many(self, ids: Iterable[str]) -> int:
        return int(self._address.write("delete_records", _listed(ids)))

    def update_where(self, where: Where, changes: Mapping[str, Any]) -> int:
        return int(self._address.write("update_where", where, changes))

    def delete_where(self, where: Where) -> int:
        return int(self._address.write("delete_where", where))

    def _change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        retries = Retries(Patience(), "changing the columns")
        while True:
            retries.count()
            self._address.shard.catch_up()
            before = self.columns
            if self._address.write("change_columns", before, list(edit(changes.by_name(before)).values()), rebuild):
                return

    def _statistics(self, conditions: Conditions, timeout: float | None) -> Statistics | None:
        counted: Statistics | None = self._address.read("statistics", list(conditions), timeout, timeout=timeout)
        return counted

    def _find(
        self,
        conditions: Conditions,
        columns: Iterable[str] | None,
        limit: int | None,
        after: bytes | None,
        weights: Weights | None,
        timeout: float | None,
    ) -> Found:
        names = columns if columns is None or isinstance(columns, str) else list(columns)
        asked = list(conditions), names, limit, after, weights, timeout
        hits, weights, more = self._address.read("search", *asked, timeout=timeout)
        return [Hit(*hit) for hit in hits], weights, more

    def _count(self, conditions: Conditions, timeout: float | None) -> int:
        return int(self._address.read("count", list(conditions), timeout, timeout=timeout))

    def _count_cells(self, conditions: Conditions, precision: int, timeout: float | None) -> dict[str, int]:
        return dict(self._address.read("count_cells", list(conditions), precision, timeout, timeout=timeout))

    def _explain(self, conditions: Conditions, limit: int | None) -> dict[str, Any]:
        return dict(self._address.read("explain", list(conditions), limit))


class RemoteSpread(SpreadCollection):
    """The number of shards never changes, so no record ever moves between the parts."""

    _is_remote = True

    def __init__(self, subject: Subject, parts: list[RemoteCollection]) -> None:
        self._subject, self._placement = subject, Placement(parts, partial(shard_for, shards=len(parts)))

    def _held(self, *, to_write: bool = False) -> AbstractContextManager[Placement]:
        return nullcontext(self._placement)

    def _changing(self) -> AbstractContextManager[Placement]:
        return self._held()

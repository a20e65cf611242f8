"""The router: one collection over parts on many shards. A part is itself a Collection, local or remote."""

import heapq
import os
import pickle
import time
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from operator import attrgetter, itemgetter
from tempfile import gettempdir
from typing import IO, Any, NamedTuple, TypeVar

from keyrange.checks import encode_id
from keyrange.collections.front import Collection, Found, Where
from keyrange.errors import CorruptionError, InvalidInputError, StorageError, UnavailableError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.indexing import changes
from keyrange.indexing.building import REFUSALS
from keyrange.indexing.bulk import RecordPairs, encode_batch, encoded
from keyrange.keyfile.fs import Folder
from keyrange.records.columns import Column
from keyrange.records.schema import Record, Schema
from keyrange.records.values import encode_ids
from keyrange.search.deadline import TimedOutError
from keyrange.search.execution import Weights, weights_from
from keyrange.search.query import Conditions

Answer = TypeVar("Answer")

# From this many numbers in a part, scanning its vectors takes longer than starting a thread.
WORTH_A_THREAD = 1_000_000
REMOTE_THREADS = 32


class Placement(NamedTuple):
    """The part of each shard, and the shard of an encoded id."""

    parts: Sequence[Collection]
    place: Callable[[bytes], int]

    def part_for(self, id: str) -> Collection:
        return self.parts[self.place(encode_id(id))]

    def grouped(self, ids: Iterable[str]) -> list[tuple[Collection, list[str]]]:
        groups = defaultdict(list)
        for key in encode_ids(ids):
            groups[self.place(key)].append(key.decode())
        return [(self.parts[shard], group) for shard, group in sorted(groups.items())]


def require_spreadable(columns: Mapping[str, Column]) -> None:
    if unique := [name for name, column in columns.items() if column.unique]:
        raise InvalidInputError(f"column {unique[0]!r} cannot be unique, because the collection is spread")


@holding
def _spool() -> Iterator[IO[bytes]]:
    """Unlike tempfile's, it cannot be leaked by a signal handler that raises."""
    with (
        Closing(Folder(gettempdir())) as folder,
        # The stream has only the number, which a forked child must not give to another file.
        Closing(folder.scratch(private=False)) as file,
        file.borrowed() as fd,
        Closing(open(fd, "w+b", closefd=False)) as stream,
    ):
        yield stream


def _unpickled(spool: IO[bytes], schema: Schema) -> Iterator[tuple[str, Record]]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        id, stored = pickle.load(spool)
        yield id.decode(), schema.whole(stored)


class SpreadCollection(Collection):
    """A batch is checked as a whole, and then written atomically on each shard."""

    _is_remote = False

    @abstractmethod
    def _held(self, *, to_write: bool = False) -> AbstractContextManager[Placement]:
        """No record moves between the parts meanwhile."""

    @abstractmethod
    def _changing(self) -> AbstractContextManager[Placement]:
        """The same for a change of columns, which may take long."""

    def _schema(self) -> Schema:
        with self._held() as placement:
            return placement.parts[0]._schema()

    def get(self, id: str) -> Record | None:
        with self._held() as placement:
            return placement.part_for(id).get(id)

    def get_many(self, ids: Iterable[str]) -> list[Record | None]:
        wanted = [key.decode() for key in encode_ids(ids)]
        with self._held() as placement:
            found = {part: iter(part.get_many(group)) for part, group in placement.grouped(wanted)}
            return [next(found[placement.part_for(id)]) for id in wanted]

    def source_version(self, id: str) -> int | None:
        with self._held() as placement:
            return placement.part_for(id).source_version(id)

    def scan(self, where: Where | None = None) -> Iterator[tuple[str, Record]]:
        with self._held() as placement:
            return heapq.merge(*(part.scan(where) for part in placement.parts), key=itemgetter(0))

    def __len__(self) -> int:
        with self._held() as placement:
            return sum(self._gather(placement, lambda part, _: len(part)))

    def put(self, id: str, record: Mapping[str, Any], source_version: int | None = None) -> bool:
        with self._held(to_write=True) as placement:
            return placement.part_for(id).put(id, record, source_version)

    def put_many(self, pairs: RecordPairs) -> None:
        schema = self._schema()
        batch = encode_batch(schema, pairs)
        with self._held(to_write=True) as placement:
            for part, ids in placement.grouped(key.decode() for key in batch):
                part.put_many([(id, schema.whole(batch[id.encode()])) for id in ids])

    def load(self, pairs: RecordPairs) -> None:
        schema = self._schema()
        with self._held(to_write=True) as placement, GuardStack() as opened:
            spools: dict[int, IO[bytes]] = defaultdict(lambda: opened.enter(_spool()))
            for row in encoded(schema, pairs):
                pickle.dump(row, spools[placement.place(row[0])])
            for shard, spool in spools.items():
                placement.parts[shard].load(_unpickled(spool, schema))

    def update(self, id: str, changes: Mapping[str, Any]) -> None:
        with self._held(to_write=True) as placement:
            placement.part_for(id).update(id, changes)

    def delete(self, id: str, source_version: int | None = None) -> bool:
        with self._held(to_write=True) as placement:
            return placement.part_for(id).delete(id, source_version)

    def delete_many(self, ids: Iterable[str]) -> int:
        with self._held(to_write=True) as placement:
            return sum(part.delete_many(group) for part, group in placement.grouped(ids))

    def update_where(self, where: Where, changes: Mapping[str, Any]) -> int:
        with self._held(to_write=True) as placement:
            return sum(part.update_where(where, changes) for part in placement.parts)

    def delete_where(self, where: Where) -> int:
        with self._held(to_write=True) as placement:
            return sum(part.delete_where(where) for part in placement.parts)

    def _change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        """The first part comes last and says what the columns are, so a call that was cut off can be made again."""
        with self._changing() as placement:
            before = changes.by_name(placement.parts[0].columns)
            after = edit(dict(before))
            require_spreadable(after)
            # A part cannot take a dropped column back. So first find any that is stuck, or that an earlier change
            # has left with records which do not fit the columns that stay as they are.
            staying = {name: column for name, column in after.items() if before.get(name) == column}
            for part in placement.parts:
                part._change_columns(lambda columns: columns | staying)
            try:
                for part in reversed(placement.parts):
                    part._change_columns(lambda _: after, rebuild=rebuild)
            except REFUSALS:
                for part in placement.parts:
                    part._change_columns(lambda _: before)
                raise

    def _gather(
        self,
        placement: Placement,
        ask: Callable[[Collection, float | None], Answer],
        deadline: float | None = None,
        threads: int = 1,
    ) -> list[Answer]:
        """Every part's answer, or an error. `ask` is given the seconds that are left."""

        def ask_shard(shard: int) -> Answer:
            left = None if deadline is None else deadline - time.monotonic()
            try:
                if left is not None and left <= 0:
                    raise TimedOutError
                return ask(placement.parts[shard], left)
            except TimedOutError:
                raise TimedOutError(f"shard {shard} did not answer within the timeout") from None
            except (CorruptionError, StorageError) as error:
                raise UnavailableError(f"shard {shard} cannot be read: {error}") from error

        shards, threads = range(len(placement.parts)), REMOTE_THREADS if self._is_remote else threads
        if threads == 1 or len(shards) == 1:
            return [ask_shard(shard) for shard in shards]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(ask_shard, shards))

    def _find(
        self,
        conditions: Conditions,
        columns: Iterable[str] | None,
        limit: int | None,
        after: bytes | None,
        weights: Weights | None,
        timeout: float | None,
    ) -> Found:
        deadline = _deadline(timeout)
        names = columns if columns is None or isinstance(columns, str) else list(columns)
        with self._held() as placement:
            if weights is None and conditions.text is not None:
                counted = self._gather(placement, lambda part, left: part._statistics(conditions, left), deadline)
                if counted[0] is not None:
                    weights = weights_from([sum(column) for column in zip(*filter(None, counted), strict=True)])
            answers = self._gather(
                placement,
                lambda part, left: part._find(conditions, names, limit, after, weights, left),
                deadline,
                self._threads_for(placement, conditions),
            )
        hits = sorted((hit for part_hits, _, _ in answers for hit in part_hits), key=attrgetter("_key"))
        more = any(more for _, _, more in answers) or (limit is not None and len(hits) > limit)
        return hits[:limit], weights, more

    def _threads_for(self, placement: Placement, conditions: Conditions) -> int:
        if self._is_remote or conditions.vector is None:
            return 1
        dims = max((column.dims or 0 for _, column in placement.parts[0]._schema().columns.values()), default=0)
        return os.cpu_count() or 1 if dims * len(placement.parts[0]) >= WORTH_A_THREAD else 1

    def _count(self, conditions: Conditions, timeout: float | None) -> int:
        with self._held() as placement:
            return sum(self._gather(placement, lambda part, left: part._count(conditions, left), _deadline(timeout)))

    def _count_cells(self, conditions: Conditions, precision: int, timeout: float | None) -> dict[str, int]:
        with self._held() as placement:
            answers = self._gather(
                placement, lambda part, left: part._count_cells(conditions, precision, left), _deadline(timeout)
            )
        return dict(sorted(sum(map(Counter, answers), Counter[str]()).items()))

    def _explain(self, conditions: Conditions, limit: int | None) -> dict[str, Any]:
        with self._held() as placement:
            plans = self._gather(placement, lambda part, _: part._explain(conditions, limit))
        return plans[0] | {"shards": plans}


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout

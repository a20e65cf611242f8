"""The backend of a spread collection, which routes each call to its parts. A part is a Backend, local or remote."""

import heapq
import os
import pickle
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from operator import itemgetter
from tempfile import gettempdir
from typing import IO, Any, NamedTuple

from keyrange.checks import encode_id
from keyrange.collections import calls
from keyrange.collections.backend import Answer, Backend, Parameters, RecordCall, Routing, SearchCall, Where
from keyrange.errors import CorruptionError, InvalidInputError, StorageError, TimedOutError, UnavailableError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.indexing import changes
from keyrange.indexing.building import REFUSALS
from keyrange.indexing.bulk import RecordPairs, encode_batch, encoded
from keyrange.indexing.compounds import Compound
from keyrange.keyfile.fs import Folder
from keyrange.records.columns import Column
from keyrange.records.definition import SynonymGroups
from keyrange.records.schema import Record, Schema
from keyrange.records.values import encode_ids
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.deadline import check_in, deadline_in, seconds_until
from keyrange.search.fusion import find_fused
from keyrange.search.hit import sort_key
from keyrange.search.kinds import KINDS, weigher_for
from keyrange.search.pagesize import find_within_size
from keyrange.search.summary import Found, summed

# From this many multiplications in a part, its search takes longer than starting a thread.
WORTH_A_THREAD = 1_000_000
REMOTE_THREADS = 32


class Placement(NamedTuple):
    """The part of each shard, and the shard of an encoded id."""

    parts: Sequence[Backend]
    place: Callable[[bytes], int]

    def part_for(self, id: str) -> Backend:
        return self.parts[self.place(encode_id(id))]

    def grouped(self, ids: Iterable[str]) -> list[tuple[Backend, list[str]]]:
        groups = defaultdict(list)
        for key in encode_ids(ids):
            groups[self.place(key)].append(key.decode())
        return [(self.parts[shard], group) for shard, group in sorted(groups.items())]


def require_spreadable(columns: Mapping[str, Column]) -> None:
    if unique := [name for name, column in columns.items() if column.unique]:
        raise InvalidInputError(f"column {unique[0]!r} cannot be unique, because the collection is spread")


@holding
def _spool() -> Iterator[IO[bytes]]:
    """A temporary file. Unlike one from tempfile, it cannot be leaked by a signal handler that raises."""
    with (
        Closing(Folder(gettempdir())) as folder,
        # The stream knows only the descriptor's number, which a forked child must not give to another file.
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


class SpreadBackend(Backend):
    """A batch is checked as a whole, and then written atomically on each shard."""

    _is_remote = False

    @abstractmethod
    def _held(self, *, to_write: bool = False) -> AbstractContextManager[Placement]:
        """Yields the parts, and keeps records from moving between them until the `with` block ends."""

    @abstractmethod
    def _changing(self) -> AbstractContextManager[Placement]:
        """As `_held`, for a change of columns, which may take long."""

    def run(self, call: RecordCall[Parameters, Answer], *arguments: Parameters.args, **_: Parameters.kwargs) -> Answer:
        answer: Answer = self._routed(call, arguments)
        return answer

    def _routed(self, call: RecordCall[..., Any], arguments: tuple[Any, ...]) -> Any:
        if call.routing is Routing.IDS_IN_ORDER:
            # Listed first, since the caller's iterator may itself use the collection.
            arguments = [key.decode() for key in encode_ids(arguments[0])], *arguments[1:]
        with self._held(to_write=call.writes) as placement:
            if call.routing is Routing.ONE_ID:
                return placement.part_for(arguments[0]).run(call, *arguments)
            if call.routing is Routing.SUMMED and call.writes:
                return sum(part.run(call, *arguments) for part in placement.parts)
            if call.routing is Routing.SUMMED:
                return sum(self._gather(placement, lambda part, _: part.run(call, *arguments)))
            answers = {part: part.run(call, ids, *arguments[1:]) for part, ids in placement.grouped(arguments[0])}
            if call.routing is Routing.IDS_SUMMED:
                return sum(answers.values())
            remaining = {part: iter(listed) for part, listed in answers.items()}
            return [next(remaining[placement.part_for(id)]) for id in arguments[0]]

    def ask(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer:
        with self._held() as placement:
            return self._ask_parts(placement, call, conditions, arguments, deadline_in(timeout))

    def _ask_parts(
        self,
        placement: Placement,
        call: SearchCall[Answer],
        conditions: Conditions,
        arguments: tuple[Any, ...],
        deadline: float | None,
    ) -> Answer:
        answers = self._gather(placement, lambda part, left: part.ask(call, conditions, arguments, left), deadline)
        return call.combine(answers, deadline)

    def schema(self) -> Schema:
        with self._held() as placement:
            return placement.parts[0].schema()

    def get(self, id: str) -> Record | None:
        with self._held() as placement:
            return placement.part_for(id).get(id)

    def scan(self, where: Where | None, start: bytes = b"") -> Iterator[tuple[str, Record]]:
        with self._held() as placement:
            return heapq.merge(*(part.scan(where, start) for part in placement.parts), key=itemgetter(0))

    def put_many(self, pairs: RecordPairs) -> None:
        schema = self.schema()
        batch = encode_batch(schema, pairs)
        with self._held(to_write=True) as placement:
            for part, ids in placement.grouped(key.decode() for key in batch):
                part.put_many([(id, schema.whole(batch[id.encode()])) for id in ids])

    def load(self, pairs: RecordPairs) -> None:
        schema = self.schema()
        with self._held(to_write=True) as placement, GuardStack() as opened:
            spools: dict[int, IO[bytes]] = defaultdict(lambda: opened.enter(_spool()))
            for row in encoded(schema, pairs):
                pickle.dump(row, spools[placement.place(row[0])])
            for shard, spool in spools.items():
                self.schema()  # Raises if the caller's access key has been revoked meanwhile.
                placement.parts[shard].load(_unpickled(spool, schema))

    def change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        """Changes each part.

        Part 0, whose columns count as the collection's, goes last, so a cut-off call can be redone.
        """
        with self._changing() as placement:
            before = placement.parts[0].schema().by_name()
            after = edit(dict(before))
            require_spreadable(after)
            # Dropping a column cannot be undone. So first make every part agree on the columns that stay as they are,
            # which fails on a part that is stuck, or that an earlier change has left with records that do not fit.
            staying = {name: column for name, column in after.items() if before.get(name) == column}
            for part in placement.parts:
                part.change_columns(lambda columns: columns | staying)
            try:
                for part in reversed(placement.parts):
                    part.change_columns(lambda _: after, rebuild=rebuild)
            except REFUSALS:
                for part in placement.parts:
                    part.change_columns(lambda _: before)
                raise

    def switch_index(self, compound: Compound, is_wanted: bool) -> None:
        """Part 0 goes last here too. Parts that differ in their indexes still give the same answers."""
        with self._changing() as placement:
            for part in reversed(placement.parts):
                part.switch_index(compound, is_wanted)

    def switch_publishing(self, published: bool) -> None:
        """Part 0 goes last when publishing and first when not, so it counts as published only if all the parts are."""
        with self._changing() as placement:
            for part in reversed(placement.parts) if published else placement.parts:
                part.switch_publishing(published)

    def set_synonyms(self, synonyms: SynonymGroups) -> None:
        with self._changing() as placement:
            for part in reversed(placement.parts):
                part.set_synonyms(synonyms)

    def _gather(
        self,
        placement: Placement,
        ask: Callable[[Backend, float | None], Answer],
        deadline: float | None = None,
        threads: int = 1,
    ) -> list[Answer]:
        """Every part's answer, or an error. `ask` is given the seconds that are left."""

        def ask_shard(shard: int) -> Answer:
            try:
                check_in(left := seconds_until(deadline))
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

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        if request.max_bytes is None:
            return self._find(conditions, request)
        return find_within_size(
            partial(self._find, conditions),
            lambda ids, names: self.run(calls.weigh, ids, names, request.highlight),
            lambda ids, names: self.run(calls.get_columns, ids, names, conditions.where),
            self.schema(),
            request,
        )

    def _find(self, conditions: Conditions, request: PageRequest) -> Found:
        if conditions.rank is None:
            return self._find_in_parts(conditions, request)
        return find_fused(self._find_in_parts, self.schema(), conditions, request)

    def _find_in_parts(self, conditions: Conditions, request: PageRequest) -> Found:
        deadline, request = deadline_in(request.timeout), request.repeatable()
        with self._held() as placement:
            # Every part must score with the weights of the whole collection.
            if request.weights is None and (weigh := weigher_for(conditions)) is not None:
                counted = self._ask_parts(placement, calls.statistics, conditions, (), deadline)
                request = request if counted is None else request._replace(weights=weigh(counted))
            answers = self._gather(
                placement,
                lambda part, left: part.find(conditions, request if left is None else request._replace(timeout=left)),
                deadline,
                self._threads_for(placement, conditions),
            )
        hits, limit = sorted((hit for part_hits, *_ in answers for hit in part_hits), key=sort_key), request.limit
        more = any(more for _, _, more, _ in answers) or (limit is not None and len(hits) > limit)
        summaries = [summary for *_, summary in answers if summary is not None]
        return hits[:limit], request.weights, more, summed(summaries, deadline) if summaries else None

    def _threads_for(self, placement: Placement, conditions: Conditions) -> int:
        first = placement.parts[0]
        work = 0 if self._is_remote else sum(kind.work_per_record(first.schema, conditions) for kind in KINDS)
        return os.cpu_count() or 1 if work and work * first.run(calls.length) >= WORTH_A_THREAD else 1

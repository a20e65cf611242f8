"""The backends of a cluster's collections: whole on one shard, or spread over all by collections/spread.py."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from functools import partial
from typing import Any

from keyrange.checks import encode_id
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.analytics import note_search
from keyrange.cluster.terms import WHERE_AT
from keyrange.collections import calls
from keyrange.collections.backend import Answer, Backend, Parameters, RecordCall, Routing, SearchCall, Where
from keyrange.collections.front import TRIAL_SECONDS
from keyrange.collections.placement import shard_for
from keyrange.collections.spread import Placement, SpreadBackend
from keyrange.errors import ConflictError, InvalidInputError
from keyrange.host.patience import Patience, Retries
from keyrange.host.threads import rest
from keyrange.indexing import changes
from keyrange.indexing.bulk import RecordPairs, as_pairs
from keyrange.indexing.compounds import Compound
from keyrange.records import wire
from keyrange.records.definition import SynonymGroups
from keyrange.records.schema import Record, Schema, schema_of
from keyrange.records.values import encode_ids
from keyrange.search.arguments import Conditions, PageRequest, listed
from keyrange.search.hit import Hit
from keyrange.search.page import Subject
from keyrange.search.summary import Found, Summary
from keyrange.search.values.where import filter_for

JOB_PAUSE_SECONDS = 0.25
# What the answer to a trial (see TRIAL_SECONDS) may take beyond its timeout, for the network and the node's queue.
TRAVEL_SECONDS = 0.5


def _wait_for(timeout: float | None) -> float | None:
    """The node judges a trial. A client that gave up first would repeat a search that was brief, and was charged."""
    return timeout + TRAVEL_SECONDS if timeout is not None and timeout <= TRIAL_SECONDS else timeout


def create_on(tenant: Address, name: str, wanted: changes.Blueprint, exist_ok: bool) -> int:
    """Returns the collection's id. Later arguments are sent only if they are needed, since older nodes stop at them."""
    later = [wanted.compounds, False] if not wanted.published else [wanted.compounds] if wanted.compounds else []
    return int(tenant.write("create_collection", name, list(wanted.columns.values()), bool(exist_ok), *later))


class RemoteBackend(Backend):
    def __init__(self, subject: Subject, tenant: Address, id: int) -> None:
        self.subject, self._address = subject, tenant.of(subject[1], id)

    def showing(self, columns: frozenset[str]) -> "RemoteBackend":
        narrowed = copy(self)
        vars(narrowed).update(_address=self._address.showing(columns))
        return narrowed

    def run(self, call: RecordCall[Parameters, Answer], *arguments: Parameters.args, **_: Parameters.kwargs) -> Answer:
        sent: list[Any] = list(arguments)
        # Ids are checked here, since not everything that could be passed for one can be sent.
        if call.routing is Routing.ONE_ID:
            sent[0] = encode_id(sent[0]).decode()
        elif call.routing is not Routing.SUMMED:
            sent[0] = [key.decode() for key in encode_ids(sent[0])]
        try:
            answer: Answer = (self._address.write if call.writes else self._address.read)(call.name, *sent)
        except wire.UnknownTermError as unknown:
            if call.name in WHERE_AT:
                # This raises what a node would, which names the column and the operators that it has.
                filter_for(self.schema(), wire.unpack(wire.pack(sent[WHERE_AT[call.name] - 1])))
            raise InvalidInputError(str(unknown)) from None
        return answer

    def ask(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer:
        sent = listed(conditions), *arguments, *[timeout] * call.timed
        answer: Answer = self._address.read(call.name, *sent, timeout=_wait_for(timeout))
        return answer

    def schema(self) -> Schema:
        return schema_of(self._address.read("layout"))

    def get(self, id: str) -> Record | None:
        return self.run(calls.get_many, [id])[0]

    def scan(self, where: Where | None, start: bytes = b"") -> Iterator[tuple[str, Record]]:
        return ((id, record) for id, record in self._address.iterate("scan_records", where, *[start] * bool(start)))

    def put_many(self, pairs: RecordPairs) -> None:
        self._address.write("put_records", items=([id, record] for id, record in as_pairs(pairs)))

    def load(self, pairs: RecordPairs) -> None:
        self._address.load("load_records", items=([id, record] for id, record in as_pairs(pairs)))

    def change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None:
        # The node refuses the change if the columns are no longer `before`. The edit is then made on the new ones.
        retries = Retries(Patience(), "changing the columns")
        while True:
            retries.count()
            self._address.shard.catch_up()
            before = self.schema().by_name()
            if self._change("change_columns", list(before.values()), list(edit(dict(before)).values()), rebuild):
                return

    def _change(self, operation: str, *arguments: Any) -> Any:
        """Waits for a job's change of the columns to end. A replica cannot, since the job's steps come after this."""
        retries = Retries(Patience(), "changing the columns")
        while True:
            with suppress(ConflictError):
                return self._address.write(operation, *arguments)
            retries.count()
            rest(JOB_PAUSE_SECONDS)

    def switch_index(self, compound: Compound, is_wanted: bool) -> None:
        self._change("switch_index", compound, is_wanted)

    def switch_publishing(self, published: bool) -> None:
        self._change("switch_publishing", published)

    def set_synonyms(self, synonyms: SynonymGroups) -> None:
        self._address.write("set_synonyms", list(map(list, synonyms)))

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        sent = listed(conditions), *listed(request.repeatable())
        hits, weights, more, *summary = self._address.read("search", *sent, timeout=_wait_for(request.timeout))
        # See `flag_of_more`.
        self.has_analytics = type(more) is int
        return [Hit(*hit) for hit in hits], weights, bool(more), Summary(*summary) if summary else None

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:
        note_search(self._address, conditions, matches, started)


class RemoteSpread(SpreadBackend):
    """The number of shards never changes, so no record ever moves between the parts.

    The parts' shards do not have the tenant's access keys, so each call first asks at `home`, the tenant's address.
    """

    _is_remote = True

    def __init__(self, subject: Subject, parts: Sequence[Backend], home: Address) -> None:
        self.subject, self._placement = subject, Placement(parts, partial(shard_for, shards=len(parts)))
        self._home = home

    def showing(self, columns: frozenset[str]) -> "RemoteSpread":
        return RemoteSpread(self.subject, [part.showing(columns) for part in self._placement.parts], self._home)

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        found = super().find(conditions, request)
        self.has_analytics = self._placement.parts[self._home.shard.number].has_analytics
        return found

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:
        note_search(self._home, conditions, matches, started)

    def _held(self, *, to_write: bool = False) -> AbstractContextManager[Placement]:
        self._home.require_valid_key(to_write=to_write)
        return nullcontext(self._placement)

    def _changing(self) -> AbstractContextManager[Placement]:
        return self._held(to_write=True)

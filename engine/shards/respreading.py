"""For a repair: making each spread collection whole again, from whatever is left of its marker and its parts."""

from functools import partial
from itertools import islice

from keyrange.collections import directory
from keyrange.collections.local import LocalBackend
from keyrange.indexing import mending
from keyrange.maintenance.findings import Findings
from keyrange.maintenance.mending import report_loss
from keyrange.meta.names import parts_prefix, tenant_name
from keyrange.records.definition import RECORDS, VERSIONS
from keyrange.records.members import collection_start
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.shards import whereabouts
from keyrange.shards.home import Shards, shard_name
from keyrange.shards.parts import (
    IDS_PER_ROUND,
    NUMBERED_ALIKE,
    LocalSpread,
    Spreading,
    drop_parts,
    make_part,
    move_records,
    remove_ids,
)
from keyrange.tables.live import LiveScope


def mend_spread_collections(home: Shards, findings: Findings) -> None:
    for prefix, name in whereabouts.unmarked_collections(home):
        SpreadMending(home, findings, prefix, name).mark_if_marker_may_be_lost()
    for prefix, name in whereabouts.marked_collections(home):
        with findings.despite_failure(tenant_name(prefix)):
            SpreadMending(home, findings, prefix, name).run()


class SpreadMending:
    def __init__(self, home: Shards, findings: Findings, prefix: bytes, name: str) -> None:
        self._home, self._findings, self._name = home, findings, name
        self._tenant, self._marker = LiveScope(home, prefix), directory.marker_key(prefix, name)
        self._start = collection_start(parts_prefix(prefix), name)
        self._scopes = {shard: LiveScope(home.engine(shard), parts_prefix(prefix)) for shard in home.on_disk()}

    def _is_harmed(self, shard: int) -> bool:
        return bool(self._findings.losses_of(tenant_name(self._tenant.prefix), shard_name(shard)))

    def _report(self, shard: int, message: str) -> None:
        report_loss(self._findings, self._home.engine(shard), self._start, message)

    def _readable_parts(self) -> dict[int, Reading]:
        found = {shard: mending.readable(scope, self._start) for shard, scope in self._scopes.items()}
        return {shard: reading for shard, reading in found.items() if reading is not None}

    def mark_if_marker_may_be_lost(self) -> None:
        """Otherwise the next compaction would take its parts for those of a dropped collection, and delete them."""
        if any(map(self._is_harmed, self._scopes)) and self._name not in directory.collection_names(self._tenant):
            shard = self._home.shard_of(self._tenant.prefix)
            self._report(shard, "the note that it exists is lost, so it is restored; it may have been dropped")
            self._tenant.table(self._marker.removeprefix(self._tenant.prefix), "bytes", "msgpack", True)

    def run(self) -> None:
        self._restore_columns()
        for shard, scope in self._scopes.items():
            if keys := [key for key in scope.table_keys() if key.startswith(self._start)]:
                mending.mend(scope, self._start, keys, partial(self._report, shard))
        if not (parts := self._readable_parts()):
            self._report(self._home.shard_of(self._tenant.prefix), "none of its parts is left; it has been dropped")
            self._tenant.drop_table(self._marker.removeprefix(self._tenant.prefix))
            return
        now = self._restore_marker()
        self._complete_parts(parts, range(now.in_use))
        if any(map(self._is_harmed, self._scopes)):
            self._align_columns()
        collection = LocalSpread(self._home, self._tenant, self._name)
        collection.finish_round()
        self._return_records(collection.spreading())
        drop_parts(self._home, self._tenant.prefix, self._name, now.in_use)

    def _restore_columns(self) -> None:
        """Gives a part that has lost its columns, or the addition of one, those of another that numbers them alike."""
        parts = self._readable_parts()
        for shard, scope in self._scopes.items():
            own = parts.get(shard)
            if own is None or mending.widest(own.records) > len(own.schema.definition.fills):
                others = {other: part.schema for other, part in parts.items() if other != shard}
                schema = self._twin_of(shard, others)
                if schema is not None and mending.fits_all(scope, self._start, schema):
                    self._report(shard, "this part's columns have been restored from another's")
                    mending.adopt_definition(scope, self._start, schema.definition)

    def _twin_of(self, shard: int, others: dict[int, Schema]) -> Schema | None:
        """The schema of a part that is known to number its columns as this one did. A guess could mix them up."""
        marker = self._tenant.find(self._marker)
        # Without a reshard, all parts were made together.
        if (marker is not None and NUMBERED_ALIKE in marker) or self._home.map().version == 1:
            candidates = list(others.values())
        else:
            # A part that was numbered afresh agrees with the older ones, on lower shards, if those had dropped nothing.
            candidates = [schema for other, schema in others.items() if other < shard]
            if any(schema.dropped for schema in candidates):
                return None
        # A change of columns that was cut off has reached only some parts, and the widest of those knows the most.
        widest = max(candidates, key=lambda schema: len(schema.definition.fills), default=None)
        numbers = {(name, number) for schema in candidates for name, (number, _) in schema.columns.items()}
        return widest if len(numbers) == len(dict(numbers)) == len({number for _, number in numbers}) else None

    def _restore_marker(self) -> Spreading:
        marker, shards = self._tenant.find(self._marker), self._home.map()
        assert marker is not None
        if not (b"" in marker and Spreading(**marker[b""]).agrees_with(shards)):
            marker.put(b"", Spreading(shards.target or shards.shards)._asdict())
        return Spreading(**marker[b""])

    def _complete_parts(self, parts: dict[int, Reading], needed: range) -> None:
        definition = next(iter(parts.values())).schema.definition
        for shard in needed:
            if shard not in parts:
                self._report(shard, "its part on this shard is lost, and has been made anew")
                make_part(self._home, self._tenant.prefix, self._name, definition, shard)

    def _align_columns(self) -> None:
        """Gives all parts the columns of one that has lost nothing; or, without one, every column that any has."""
        parts = self._readable_parts()
        unharmed = [reading for shard, reading in parts.items() if not self._is_harmed(shard)]
        columns = {
            name: column for each in unharmed[:1] or parts.values() for name, column in each.schema.by_name().items()
        }
        for shard, reading in parts.items():
            if reading.schema.by_name() != columns:
                report = partial(self._report, shard)
                report("this part's columns differed from the others', and now are the same")
                mending.abandon_change(self._scopes[shard], self._start, report)
                mending.change_as_far_as_possible(self._scopes[shard], self._start, columns, report)

    def _return_records(self, now: Spreading) -> None:
        """Moves ids that are in the wrong part to the right one, unless that has a record or a version for them."""
        parts = {shard: LocalBackend(self._scopes[shard], self._start) for shard in self._readable_parts()}
        for shard, part in parts.items():
            reading = part.read()
            ids = (id for table in (RECORDS, VERSIONS) for id, _ in reading.scan(table) if now.place(id) != shard)
            while some := set(islice(ids, IDS_PER_ROUND)):
                for destination in set(map(now.place, some)):
                    theirs, there = [id for id in some if now.place(id) == destination], parts[destination].read()
                    new = [id for id in theirs if there.get(RECORDS, id) is None and there.get(VERSIONS, id) is None]
                    records, versions = (
                        {id: stored for id in new if (stored := reading.get(table, id)) is not None}
                        for table in (RECORDS, VERSIONS)
                    )
                    move_records(part, parts[destination], records, versions)
                    part.write(partial(remove_ids, theirs, theirs))

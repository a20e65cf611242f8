"""The steps of creating and dropping a spread collection in a cluster. collections/lifecycle.py orders them."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from keyrange.cluster.client.address import Address
from keyrange.cluster.client.collection import RemoteBackend, RemoteSpread, create_on
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.standing import standings_of
from keyrange.cluster.parts import new_parts_prefix
from keyrange.collections.lifecycle import SpreadCollections
from keyrange.indexing.changes import Blueprint
from keyrange.meta.names import tenant_name

# The prefix that a spread collection's parts are under, and by shard their ids and the sequences that made them.
RemoteMarker = dict[str, Any]


class RemoteSpreadCollections(SpreadCollections[RemoteMarker]):
    sweeps_unmarked_parts = False

    def __init__(self, shards: Sequence[RemoteShard], address: Address) -> None:
        self._shards, self._address = shards, address

    def markers(self) -> dict[str, RemoteMarker]:
        return dict(self._address.read_latest("spread_markers"))

    def marker_of(self, name: str) -> RemoteMarker | None:
        return self.markers().get(name)

    def backend(self, name: str, marker: RemoteMarker) -> RemoteSpread:
        subject = tenant_name(self._address.prefix), name
        standings_of(self._address).with_spread.add(self._address.prefix)
        # So that no read goes to a replica that does not have its part yet.
        for shard, sequence in zip(self._shards, marker["made"], strict=True):
            shard.saw(sequence)
        parts = zip(self._parts(marker), marker["ids"], strict=True)
        return RemoteSpread(subject, [RemoteBackend(subject, part, id) for part, id in parts], self._address)

    def _parts(self, marker: RemoteMarker) -> list[Address]:
        return [Address(shard, marker["prefix"]) for shard in self._shards]

    def _part_usages(self) -> Iterable[tuple[int, int]]:
        markers = self._address.read("spread_markers").values()
        return [part.read("usage") for marker in markers for part in self._parts(marker)]

    def _exclusively(self) -> AbstractContextManager[object]:
        self._address.require_valid_key(to_write=True)
        return nullcontext()

    def _make_parts(self, name: str, wanted: Blueprint) -> RemoteMarker:
        """Creates the parts under a random prefix, so that clients that race to create the collection share none."""
        marker: RemoteMarker = {"prefix": new_parts_prefix(self._address.prefix)}
        marker["ids"] = [create_on(part, name, wanted, False) for part in self._parts(marker)]
        marker["made"] = [shard.seen for shard in self._shards]
        return marker

    def _mark(self, name: str, marker: RemoteMarker) -> RemoteMarker:
        return dict(self._address.write("mark_spread", name, marker))

    def _unmark(self, name: str, marker: RemoteMarker) -> None:
        self._address.write("unmark_spread", name, marker)

    def _drop_parts(self, name: str, marker: RemoteMarker) -> None:
        for part in self._parts(marker):
            part.write("drop_tenant")

"""Creating, finding and dropping a tenant's spread collections, on a sharded store and in a cluster alike.

A spread collection is a part on each shard, and a marker on the tenant's own shard. No write covers them all, so the
marker decides: the collection exists exactly while its marker does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from keyrange.collections.front import Collection
from keyrange.collections.spread import SpreadBackend, require_spreadable
from keyrange.errors import InvalidInputError
from keyrange.indexing import changes

# What a kind of store needs in order to find a collection's parts.
Marker = TypeVar("Marker")


class SpreadCollections(ABC, Generic[Marker]):
    """One tenant's spread collections. A kind of store supplies the steps, and the order of the steps is here."""

    # Whether something later removes parts that have no marker. That decides which is dropped first.
    sweeps_unmarked_parts: bool

    @abstractmethod
    def marker_of(self, name: str) -> Marker | None: ...

    @abstractmethod
    def backend(self, name: str, marker: Marker) -> SpreadBackend: ...

    @abstractmethod
    def _part_usages(self) -> Iterable[tuple[int, int]]:
        """The (records, bytes) of all the parts of all the collections."""

    @abstractmethod
    def _exclusively(self) -> AbstractContextManager[object]:
        """Held while creating or dropping. If it is no real lock, `_make_parts` must give each caller its own parts."""

    @abstractmethod
    def _make_parts(self, name: str, wanted: changes.Blueprint) -> Marker: ...

    @abstractmethod
    def _mark(self, name: str, marker: Marker) -> Marker:
        """Stores `marker`, unless another caller has stored one first. Returns the marker that is there afterwards."""

    @abstractmethod
    def _unmark(self, name: str, marker: Marker) -> None: ...

    @abstractmethod
    def _drop_parts(self, name: str, marker: Marker) -> None: ...

    def create(self, name: str, wanted: changes.Blueprint, exist_ok: bool) -> Collection:
        # Looked for first, so that `exist_ok` works where nothing can be written.
        marker, created = self.marker_of(name), False
        require_spreadable(wanted.columns)
        if marker is None:
            with self._exclusively():
                marker, created = self._create(name, wanted)
        backend = self.backend(name, marker)
        changes.require_same(name, backend.schema(), wanted.columns, exist_ok or created)
        return Collection(backend)

    def _create(self, name: str, wanted: changes.Blueprint) -> tuple[Marker, bool]:
        """Returns the marker, and whether this call made it.

        It comes last, so a marked collection has all its parts.
        """
        if (marker := self.marker_of(name)) is not None:
            return marker, False
        own = self._make_parts(name, wanted)
        try:
            marker = self._mark(name, own)
        except InvalidInputError:
            self._drop_parts(name, own)
            raise
        if marker != own:
            self._drop_parts(name, own)
        return marker, marker == own

    def drop(self, name: str, marker: Marker) -> None:
        with self._exclusively():
            if self.sweeps_unmarked_parts:
                self._unmark(name, marker)
                self._drop_parts(name, marker)
            else:
                # Only the marker leads to the parts, so it goes last, and a call that was cut off can be made again.
                self._drop_parts(name, marker)
                self._unmark(name, marker)

    def usage_with(self, own: tuple[int, int]) -> tuple[int, int]:
        """The tenant's (records, bytes), given those on its own shard."""
        records, size = map(sum, zip(own, *self._part_usages(), strict=True))
        return records, size

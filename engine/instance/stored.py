"""The layers that a generation's files have for one table."""

from collections.abc import Iterable

from keyrange.keyfile.file import Entry
from keyrange.keyfile.reader import Range
from keyrange.layers.layer import ExtentLayer, Layer
from keyrange.layers.parts import PartsLayer
from keyrange.meta.generation import Generation
from keyrange.meta.names import id_of
from keyrange.meta.rows import CatalogRow


def _stacked(ranges: Iterable[Range | None]) -> ExtentLayer | None:
    top = None
    for each in ranges:
        if each is not None and not each.is_empty:
            top = ExtentLayer(each, top)
    return top


class StoredTable:
    """`top` is its newest layer. A table that spans regions has parts, which must be opened before they are read."""

    def __init__(self, generation: Generation, key: bytes, row: CatalogRow | None) -> None:
        self._generation, self._key = generation, key
        self._parts: PartsLayer | None = None
        self.top: Layer | None = None
        self.exists = row is not None
        if row is None:
            return
        self._detail = detail = row.identity.encode()
        if row.extents:
            self.top = _stacked(
                generation.file(id_of(file)).range(Entry(key, offset, length, detail))
                for file, offset, length in reversed(row.extents)
            )
        else:
            self._span = generation.manifest.span(key)
            self.top = self._parts = PartsLayer(generation.manifest.starts_in(self._span), None)

    @property
    def is_whole(self) -> bool:
        return self._parts is None or not self._parts.unopened

    def open(self, key: bytes | None = None) -> None:
        """Opens the part that has `key`, or all of them. That maps their files, and so can raise ReplacedError."""
        parts, generation = self._parts, self._generation
        if parts is None or not parts.unopened:
            return
        ranges: dict[int, Range | None] = {}
        for index in range(len(self._span)) if key is None else [parts.part_of(key)]:
            if not parts.is_open(index):
                files = generation.manifest.files_in(self._span.start + index)
                for file in files:
                    if file not in ranges:
                        ranges[file] = generation.file(file).range_of(self._key, self._detail)
                parts.open(index, _stacked(map(ranges.__getitem__, files)))

from collections.abc import Iterable

from keyrange.layers.layer import Layer
from keyrange.records.decoder import Decoder
from keyrange.search.geo.place import Place
from keyrange.search.hit import Hit
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.text.words import Words
from keyrange.search.values.filters import Filter
from keyrange.search.vectors.similarity import Similarity

class Sieve:
    matches: int
    cells: dict[int, int]
    bitmap: IdBitmap | None
    full: bool
    def __init__(
        self,
        records: Layer | None,
        fills: bytes,
        filter: Filter | None,
        place: Place | None,
        words: Words | None,
        similarity: Similarity | None,
        order: Iterable[tuple[int, int, bool]],
        wanted: int,
        after: bytes | None,
        seconds: float | None,
    ) -> None: ...
    def count_by_cell(self, number: int, precision: int) -> None: ...
    def begin(self, budget: int | None, repeats: bool) -> None: ...
    def end(self) -> bool: ...
    def hits(self, decoder: Decoder, limit: int | None) -> list[Hit]: ...
    def ids(self) -> list[bytes]: ...

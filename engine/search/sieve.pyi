from collections.abc import Iterable

from keyrange.records.decoder import Decoder
from keyrange.search.filters import Filter
from keyrange.search.hit import Hit
from keyrange.search.likeness import Likeness
from keyrange.search.place import Place
from keyrange.search.screen import Screen
from keyrange.search.words import Words
from keyrange.tables.layer import Layer

class Sieve:
    matches: int
    cells: dict[int, int]
    screen: Screen | None
    full: bool
    def __init__(
        self,
        records: Layer | None,
        fills: bytes,
        filter: Filter | None,
        place: Place | None,
        words: Words | None,
        likeness: Likeness | None,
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

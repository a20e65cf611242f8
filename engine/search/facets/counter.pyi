from collections.abc import Sequence
from typing import Any

from keyrange.layers.layer import Layer
from keyrange.search.ranking.criterion import Criterion

class FacetCounter(Criterion):
    def __init__(self, columns: Sequence[tuple[int, int]], fills: bytes, records: Layer | None) -> None: ...
    def counts(self) -> list[dict[Any, int]]: ...

from collections.abc import Sequence
from typing import Any

from keyrange.search.ranking.criterion import Criterion

class FacetCounter(Criterion):
    def __init__(self, columns: Sequence[tuple[int, int]], fills: bytes) -> None: ...
    def counts(self) -> list[dict[Any, int]]: ...

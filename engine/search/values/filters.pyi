from collections.abc import Callable, Iterable
from typing import Any

from keyrange.search.ranking.criterion import Criterion

class Filter(Criterion): ...

class Among(Filter):
    def __init__(
        self, number: int, type: int, fills: bytes, bounds: Iterable[tuple[bytes, bytes | None]], nulls: bool
    ) -> None: ...

class Not(Filter):
    def __init__(self, inner: Filter) -> None: ...

class Combined(Filter):
    def __init__(self, filters: Iterable[Filter], any: bool) -> None: ...

class Asking(Filter):
    def __init__(self, question: Callable[[bytes], object]) -> None: ...

class Equals(Filter):
    def keys(
        self, places: list[int], has_nulls: bool, endings: Iterable[tuple[bytes, bytes | None]]
    ) -> list[tuple[bytes, bytes | None]]: ...

def equals(columns: list[tuple[int, int, Any]], fills: bytes, where: dict[str, Any]) -> Equals | None: ...

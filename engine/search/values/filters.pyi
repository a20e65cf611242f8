from collections.abc import Callable, Iterable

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

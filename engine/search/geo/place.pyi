from collections.abc import Callable, Iterable

from keyrange.geo.point import Point
from keyrange.search.geo.outlines import Outline
from keyrange.search.ranking.criterion import Criterion

class Place(Criterion):
    outline: Outline | None
    def set_spot(self, lat: float, lon: float) -> None: ...
    is_boxes: bool
    has_origin: bool
    def __init__(
        self,
        number: int,
        fills: bytes,
        shapes: bool,
        origin: Point | None,
        radius: float,
        boxes: Iterable[tuple[float, float, float, float]],
        exact: Callable[..., object] | None,
    ) -> None: ...

class CellCounter(Criterion):
    counts: dict[int, int]
    def __init__(self, number: int, fills: bytes, precision: int) -> None: ...

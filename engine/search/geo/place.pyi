from collections.abc import Callable, Iterable

from keyrange.geo.point import Point

class Place:
    is_boxes: bool
    has_origin: bool
    def __init__(
        self,
        number: int,
        shapes: bool,
        origin: Point | None,
        radius: float,
        boxes: Iterable[tuple[float, float, float, float]],
        exact: Callable[..., object] | None,
    ) -> None: ...

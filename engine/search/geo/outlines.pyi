from collections.abc import Callable, Iterable

from keyrange.geo.geojson import Line

class Outline:
    def __init__(self, components: Iterable[tuple[str, list[Line]]], check_validity: Callable[[], bool]) -> None: ...

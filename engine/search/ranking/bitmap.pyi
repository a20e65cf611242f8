from collections.abc import Callable

class IdBitmap:
    count: int
    def __init__(self, count: int, fill: Callable[[IdBitmap], object]) -> None: ...

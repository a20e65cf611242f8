from keyrange.layers.layer import Layer

class IdBitmap:
    def __init__(self, entries: Layer | None, start: bytes, id_offset: int, count: int) -> None: ...

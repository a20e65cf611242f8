from keyrange.layers.layer import Layer

class IdBitmap:
    def __init__(self, postings: Layer | None, term: bytes, count: int) -> None: ...

from keyrange.tables.layer import Layer

class Screen:
    def __init__(self, postings: Layer | None, term: bytes, count: int) -> None: ...

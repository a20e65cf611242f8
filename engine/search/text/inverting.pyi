from keyrange.chunks.writer import ChunkWriter
from keyrange.search.text.analysis.tokens import Analyzer

class PostingsWriter(ChunkWriter):
    def __init__(self, analyzer: Analyzer, variant: int) -> None: ...

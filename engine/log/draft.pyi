from keyrange.keyfile.descriptor import Descriptor
from keyrange.log.batch import Batch

class LogDraft:
    def __init__(self, file: Descriptor, name: str, header: bytes, batch: Batch | None, follows: int) -> None: ...

from keyrange.keyfile.fs import Folder
from keyrange.keyfile.writing.output import Output

class RangeWriter:
    output: Output
    def __init__(self, output: Output, folder: Folder, block_size: int) -> None: ...
    def close(self) -> None: ...

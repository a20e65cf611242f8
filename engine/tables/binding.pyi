from keyrange.tables.control import Control
from keyrange.tables.stack import Stack

class Binding:
    def __init__(self, stack: Stack, position: int, control: Control | None = None, generation: int = 0) -> None: ...

from keyrange.layers.loggedtable import LoggedTable
from keyrange.log.control import Control

class Binding:
    def __init__(
        self,
        logged: LoggedTable,
        position: int,
        control: Control | None = None,
        generation: int = 0,
        whole: bool = True,
    ) -> None: ...

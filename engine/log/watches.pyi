from collections.abc import Callable

from keyrange.host.watch import Watch
from keyrange.log.control import Control

def watch_files(control: Control, callback: Callable[[], object]) -> Watch: ...
def watch_writes(control: Control, callback: Callable[[], object]) -> Watch: ...

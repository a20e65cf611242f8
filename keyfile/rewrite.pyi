from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.intervals import Intervals
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writer import RangeWriter

class Job:
    offset: int
    length: int
    tombstones: int

class Copy(Job):
    def __init__(self, source: Range) -> None: ...

class Merge(Job):
    masks: Intervals | None
    def __init__(self, sources: list[Cursor], oldest: bool) -> None: ...

def run_jobs(writer: RangeWriter, jobs: list[Job]) -> None: ...

"""What Jobs and Job need of a store. local.py does it in a folder, and a cluster's client by asking the nodes."""

from abc import ABC, abstractmethod

from keyrange.indexing.bulk import RecordPairs
from keyrange.jobs.ledger import JobState
from keyrange.jobs.submitting import JobTarget


class JobBackend(ABC):
    """One tenant's jobs. `prefix` is the tenant's."""

    prefix: bytes
    # The most seconds between two looks at a job that is being waited for.
    longest_pause = 0.05

    @abstractmethod
    def check_access(self) -> None: ...

    @abstractmethod
    def require_writable(self) -> None: ...

    @abstractmethod
    def target(self, collection: str) -> JobTarget: ...

    @abstractmethod
    def submit(self, id: str, kind: str, collection: str, arguments: bytes) -> None:
        """Stores a job of any kind but an upload."""

    @abstractmethod
    def upload(self, id: str, target: JobTarget, pairs: RecordPairs) -> None: ...

    @abstractmethod
    def state(self, id: str) -> JobState: ...

    @abstractmethod
    def listing(self) -> list[tuple[str, str]]:
        """Each job's id and collection, oldest first. Uploads that seem to have broken off are left out."""

    @abstractmethod
    def cancel(self, id: str) -> bool: ...

    @abstractmethod
    def before_waiting(self, timeout: float | None) -> None:
        """Makes sure that the tenant's unfinished jobs will be noticed."""

"""A tenant's jobs in a cluster. The client checks and submits them, and the nodes run them."""

import time
from collections.abc import Iterator
from contextlib import suppress

from keyrange.checks import encode_name
from keyrange.cluster.client.address import Address
from keyrange.errors import Error, InvalidInputError, NotFoundError
from keyrange.indexing.bulk import RecordPairs
from keyrange.jobs import ledger, steps
from keyrange.jobs.backend import JobBackend
from keyrange.jobs.front import Jobs
from keyrange.jobs.ledger import JobState
from keyrange.jobs.submitting import JobTarget, UploadIntake
from keyrange.meta.rows import Identity
from keyrange.records.schema import schema_of

# An upload goes as many small writes, between which those of the shard's other tenants pass. A part ends at this many
# rows or bytes; or after this many seconds, so that the nodes do not take a slow upload for one that has broken off.
PART_ROWS, PART_BYTES, PART_SECONDS = 5000, 512 << 10, 5.0

Part = list[list[bytes]]


def jobs_at(tenant: Address) -> Jobs:
    return Jobs(RemoteJobBackend(tenant))


def _parts(rows: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[Part, bool]]:
    """Each with whether it is the last."""
    part, size, started = Part(), 0, time.monotonic()
    for key, stored in rows:
        part.append([key, stored])
        size += len(key) + len(stored)
        if len(part) == PART_ROWS or size > PART_BYTES or time.monotonic() > started + PART_SECONDS:
            yield part, False
            part, size, started = [], 0, time.monotonic()
    yield part, True


class RemoteJobBackend(JobBackend):
    # Each look is a request to a node.
    longest_pause = 0.2

    def __init__(self, tenant: Address) -> None:
        self._address, self.prefix = tenant, tenant.prefix

    def check_access(self) -> None:
        self._address.read("quota")

    def require_writable(self) -> None:
        self._address.require_writable()

    def target(self, collection: str) -> JobTarget:
        encode_name(collection, "collection")
        name, identity, layout, records, quota = self._address.read_latest("job_target", collection)
        return JobTarget(name, Identity.decode(identity), schema_of(layout), records, quota)

    def submit(self, id: str, kind: str, collection: str, arguments: bytes) -> None:
        try:
            steps.require_known_job(kind, arguments)
        except ValueError as unreadable:
            raise InvalidInputError(str(unreadable)) from None
        self._address.write("submit_job", id, kind, collection, arguments)

    def upload(self, id: str, target: JobTarget, pairs: RecordPairs) -> None:
        intake, has_begun = UploadIntake(self.prefix, target, lambda: self._address.read("usage")), False
        try:
            for part, is_last in _parts(intake.rows(pairs)):
                opening = None if has_begun else [target.collection, target.identity.encode()]
                has_begun, tally = True, intake.tally if is_last else None
                self._address.write("receive_upload", id, opening, intake.tally["size"], tally, items=part)
        except BaseException:
            if has_begun:
                # If this fails too, the nodes forget the upload by themselves.
                with suppress(Error):
                    self._address.write("forget_upload", id)
            raise

    def state(self, id: str) -> JobState:
        ledger.require_possible(id)
        try:
            return ledger.state_of(self._address.read("job_state", id))
        except NotFoundError:
            # Another client may have submitted it a moment ago.
            return ledger.state_of(self._address.read_latest("job_state", id))

    def listing(self) -> list[tuple[str, str]]:
        return [(id, collection) for id, collection in self._address.read("jobs")]

    def cancel(self, id: str) -> bool:
        return bool(self._address.write("cancel_job", id))

    def before_waiting(self, timeout: float | None) -> None:
        """The nodes need no reminder."""

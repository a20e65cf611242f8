"""Every error that keyrange raises on purpose."""


class Error(Exception):
    """The base of all keyrange errors."""


class NotFoundError(Error):
    """The store, tenant or table does not exist, or has been dropped."""


class CorruptionError(Error):
    """Stored bytes are damaged. The message names the file; `engine repair` salvages the rest."""


class ConflictError(Error):
    """Something a transaction read changed before it ended. None of its writes were applied."""


class UniqueError(Error):
    """A write would put the same value into a unique column twice."""

    # The name of that column.
    column: str | None = None


class ReadOnlyError(Error):
    """A write through a read-only store or a snapshot."""


class ClosedError(Error):
    """The store, snapshot or transaction behind this handle has ended."""


class InvalidInputError(Error, ValueError):
    """An argument has the right type, but a value that cannot be accepted. Nothing was changed."""

    # The column that the value was meant for, if any.
    column: str | None = None


class QuotaExceededError(Error):
    """A write would take a tenant past its quota. `quota` names which, and `used` is the use before it."""

    quota: str | None = None
    limit: int | None = None
    used: int | None = None


class RateLimitedError(Error):
    """A tenant is past its rate; `retry_after` is the wait in seconds."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class StorageError(Error, OSError):
    """The file system refused or failed, or a file has a format newer than this release."""


class UnavailableError(Error):
    """No answer came in time: from a shard, or before a search's timeout."""

    # True if the call gave up waiting for another thread or process on this machine. The message may then name the
    # store's files, so the service does not pass it on.
    contended = False


class TimedOutError(UnavailableError):
    """A search was stopped at its own `timeout`."""

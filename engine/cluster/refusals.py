"""An error on its way from a replica to its client."""

from keyrange import errors
from keyrange.records import wire

# The errors that a client raises under the type that the replica saw. The first that fits counts.
PASSED_ON: tuple[type[Exception], ...] = (
    errors.InvalidInputError,
    errors.NotFoundError,
    errors.ConflictError,
    errors.UniqueError,
    errors.RateLimitedError,
    errors.QuotaExceededError,
    errors.ReadOnlyError,
    errors.TimedOutError,
    TypeError,
    errors.Error,
)
DETAILS = "column", "quota", "limit", "used", "retry_after"


def pack_error(error: Exception) -> bytes:
    kind = next((kind for kind in PASSED_ON if isinstance(error, kind)), errors.InvalidInputError)
    details = {name: getattr(error, name) for name in DETAILS if hasattr(error, name)}
    return wire.pack([kind.__name__, str(error)[:2000], details])


def unpack_error(packed: bytes) -> Exception:
    name, message, details = wire.unpack(packed)
    error = next((kind for kind in PASSED_ON if kind.__name__ == name), errors.Error)(message)
    vars(error).update(details)
    return error

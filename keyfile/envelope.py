"""Checksummed structures, and the format version that every kind of file states."""

import errno
import struct

from xxhash import xxh3_64_intdigest

from keyrange.errors import CorruptionError, StorageError

# Files are written in this format, and read in it or any earlier one.
FORMAT_VERSION = 2
REPAIR_ADVICE = "; run `engine repair` to salvage the rest"
CHECKSUM = struct.Struct("<Q")
# The format version and flags.
FORMAT = struct.Struct("<II")


def seal(data: bytes, context: bytes = b"") -> bytes:
    """`data` and then its checksum, which also covers `context`."""
    return data + CHECKSUM.pack(xxh3_64_intdigest(context + data))


def unseal(sealed: bytes, what: str, context: bytes = b"") -> bytes:
    """The data that `seal` was given. Raises CorruptionError, naming `what`, if the checksum does not match."""
    data = sealed[: -CHECKSUM.size]
    if seal(data, context) != sealed:
        raise damage(f"{what} fails its checksum")
    return data


def seal_with_format(data: bytes, context: bytes = b"") -> bytes:
    """As `seal`, after the format version and flags."""
    return seal(FORMAT.pack(FORMAT_VERSION, 0) + data, context)


def unseal_with_format(sealed: bytes, what: str, context: bytes = b"") -> bytes:
    data = unseal(sealed.ljust(FORMAT.size + CHECKSUM.size), what, context)
    version, flags = FORMAT.unpack_from(data)
    require_known_format(version, flags, what)
    return data[FORMAT.size :]


def damage(problem: str) -> CorruptionError:
    return CorruptionError(problem + REPAIR_ADVICE)


def require_known_format(version: int, flags: int, name: str) -> None:
    if not 1 <= version <= FORMAT_VERSION or flags:
        raise StorageError(
            errno.ENOTSUP,
            f"{name} has format {version} with flags {flags}, and this release reads formats up to "
            f"{FORMAT_VERSION} without flags; upgrade keyrange",
        )

"""The prefixes that the parts of spread collections are under: a tenant's name, `~`, a random number and HIDDEN."""

import os

from keyrange.meta.names import HIDDEN


def new_parts_prefix(tenant_prefix: bytes) -> bytes:
    owner = tenant_prefix[1:] + b"~" + os.urandom(8).hex().encode() + HIDDEN
    return bytes([len(owner)]) + owner


def owner_of_parts(prefix: bytes) -> bytes | None:
    """The prefix of the tenant for which that one was made. None for any other."""
    name = prefix[1:].rpartition(b"~")[0] if prefix.endswith(HIDDEN) else b""
    return bytes([len(name)]) + name if name else None

"""A replica's answer to a save: what it is known by; each object as [name, data]; and last the SavedPart.

The replica makes the objects as a local save would, so checksums that it has computed go with them to the location.
A replica that the request does not want ends its answer after the first item.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_digest

from keyrange.backups.point import SavedPart
from keyrange.backups.saving.capture import CapturedPart
from keyrange.backups.saving.parts import PartUpload
from keyrange.backups.saving.sender import Relay
from keyrange.checks import from_later_release
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet
from keyrange.meta.generation import Pin
from keyrange.standby.identity import identity_of


class SaveRequest(NamedTuple):
    """`earlier` is an encoded SavedPart, and `unusable` names those of its objects that must be sent again.

    Only the replica that is `wanted` is to answer, or without one, any that is not `shunned`.
    """

    point: int
    earlier: bytes | None
    unusable: list[str]
    wanted: bytes | None
    shunned: list[bytes]

    @classmethod
    def decode(cls, fields: list[Any]) -> "SaveRequest":
        if len(fields) > len(cls._fields):
            raise from_later_release("this way of saving a shard")
        return cls(*fields)

    def wants(self, replica: bytes) -> bool:
        return replica not in self.shunned if self.wanted is None else replica == self.wanted


def encode_part(part: SavedPart) -> bytes:
    return msgspec.msgpack.encode(part)


def decode_part(encoded: bytes) -> SavedPart:
    return msgspec.msgpack.decode(encoded, type=SavedPart)


def _name_of(engine: Engine) -> bytes:
    """It lasts across restarts. Replicas that began from one checkpoint share an identity, but not a folder."""
    return xxh3_64_digest(identity_of(engine.folder, engine.store_id) + b"%d" % engine.folder.identity[1])


def answer_to(request: SaveRequest, engine: Engine, pin: Callable[[], tuple[FileSet, int, Pin]]) -> Iterator[Any]:
    """`pin` gives the replica's files between two messages."""
    yield (replica := _name_of(engine))
    if not request.wants(replica):
        return
    (fileset, position, held), earlier = pin(), None if request.earlier is None else decode_part(request.earlier)
    with closing(Relay(request.point)) as relay:
        part = CapturedPart(engine, fileset, held, position)
        upload = PartUpload(relay, part, earlier, set(request.unusable), rechecks_damage=True)
        yield from map(list, relay.objects())
        yield encode_part(msgspec.structs.replace(upload.saved(), replica=replica))

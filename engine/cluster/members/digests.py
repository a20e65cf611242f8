"""A digest of what a tenant holds, which is the same on all replicas that have applied the same messages.

It leaves out whatever depends on a replica's own upkeep or history: files, compression, expired rows, indexes and their
counters, the ids of tables, the numbers of columns, and the values of dropped ones. Of the engine's own tables it takes
only those that are listed here, so that a new one cannot raise a false alarm.
"""

from collections.abc import Generator, Iterator

from xxhash import xxh3_128

from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.jobs.ledger import JOBS, UPLOAD
from keyrange.meta.names import DEFINITION, LAST_KEY, RECORDS, SPREAD, STATE, VERSIONS, is_hidden, is_system
from keyrange.records.definition import Arrangement, Definition, encode_column
from keyrange.tables.rules import NO_RULES
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.access import KEY
from keyrange.tenancy.analytics import ANALYTICS

# Replicas compare only digests of one version. It must go up with any change to what is hashed.
DIGEST_VERSION = 1
SYSTEM_TABLES = KEY, JOBS, UPLOAD, ANALYTICS, SPREAD, LAST_KEY
# A step hashes about this many bytes, with the second number added for each item.
STEP_BYTES, ITEM_BYTES = 256 << 10, 256

Item = tuple[bytes, ...]


def digest_in_steps(tenant: SnapshotScope) -> Generator[None, None, bytes]:
    """Yields after every few milliseconds of work. The digest of a tenant that holds nothing is empty."""
    digest, work, is_empty = xxh3_128(), 0, True
    for item in _items(tenant):
        is_empty = False
        digest.update(len(item).to_bytes())
        for part in item:
            digest.update(len(part).to_bytes(4))
            digest.update(part)
            work += len(part)
        if (work := work + ITEM_BYTES) > STEP_BYTES:
            work = 0
            yield
    return b"" if is_empty else digest.digest()


def _items(tenant: SnapshotScope) -> Iterator[Item]:
    rules = tenant.rules()._replace(barrier=None, barred=())
    if (rules := rules._replace(quota=dict(sorted((rules.quota or {}).items())) or None)) != NO_RULES:
        yield (rules.encode(),)
    for key in sorted(tenant.table_keys()):
        if not is_hidden(key):
            yield from _table(tenant, key)
        elif is_system(key):
            if key.startswith(SYSTEM_TABLES, len(tenant.prefix)):
                yield from ((key, *row) for row in _rows(tenant, key))
        elif key.endswith(STATE):
            yield from _collection(tenant, key.removesuffix(STATE))


def _rows(tenant: SnapshotScope, key: bytes) -> Iterator[tuple[bytes, bytes]]:
    identity = tenant.identity(key)
    return iter(()) if identity is None else tenant.open_raw(key, identity).scan()


def _table(tenant: SnapshotScope, key: bytes) -> Iterator[Item]:
    if (identity := tenant.identity(key)) is None:
        return
    yield key, identity._replace(id=0).encode(), b"table", b""
    table = tenant.open_raw(key, identity)
    if identity.ttl is None:
        yield from table.scan()
    else:
        yield from ((row, value, str(table.expires(row)).encode()) for row, value in table.scan())


def _collection(tenant: SnapshotScope, start: bytes) -> Iterator[Item]:
    state = tenant.find(start + STATE)
    if state is None or (stored := state.get(DEFINITION)) is None:
        return
    definition = Definition.decode(stored)
    # Only a job's change lasts from one message to the next. Any other is what a crash has left.
    pending = _described(definition.pending) if definition.pending and definition.by_job else None
    described = [_described(definition.current), pending, list(map(list, definition.synonyms))]
    yield start, pack_value(described), b"collection", b""
    numbers, fills = list(definition.current.columns), definition.fills
    for id, record in _rows(tenant, start + RECORDS):
        values = unpack_value(record)
        values += fills[len(values) :]
        yield id, pack_value([values[number] for number in numbers])
    yield from ((VERSIONS, *row) for row in _rows(tenant, start + VERSIONS))


def _described(arrangement: Arrangement) -> list[object]:
    columns = [encode_column(column) for column in arrangement.columns.values()]
    return [columns, sorted(map(list, arrangement.compounds())), arrangement.is_published]

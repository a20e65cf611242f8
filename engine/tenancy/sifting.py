"""For an export: a table's rows without those that have expired, and with a dictionary that has no deleted ones."""

from collections.abc import Iterator

from keyrange.encoding.codec import Codec
from keyrange.layers.expired import live_totals
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import DICTIONARIES, companion_key
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.dictionaries import Training, header_size
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.training import Row, has_samples, train_on, trained_anew, training_in


def sifted_tables(now: SnapshotScope, key: bytes, identity: Identity) -> Iterator[tuple[bytes, Iterator[Row]]]:
    """The table and its dictionaries, each with its rows, unless they can be exported as they are."""
    layer, expiry_in = now.layer(key, identity.id), Codec(0, identity.value_kind).expiry_in
    count = live_totals(layer, now.clock_for(identity))[0]

    def unexpired() -> Iterator[Row]:
        return (row for row in scan_rows(layer) if (expiry := expiry_in(row[1])) is None or expiry > now.clock)

    training, has_expired = training_in(now, key), count < layer.totals()[0]
    old, header = training.dictionaries(key) if training.by_number else None, header_size(identity)
    if old is None or (
        not has_expired
        and len(training.by_number) == bool(training.current)
        and has_samples(layer, identity, training, old)
    ):
        if has_expired:
            yield key, unexpired()
        return
    training = trained_anew(Training({}), train_on(unexpired(), count, identity, old))._replace(is_settled=True)
    new = training.dictionaries(key)
    yield companion_key(key, DICTIONARIES), iter([(b"", training.encode())])
    yield key, ((row, stored[:header] + new.compressed(old.expanded(stored[header:]))) for row, stored in unexpired())

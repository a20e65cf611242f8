"""Loading a compressed table, which trains on the load's first rows if those outgrow its dictionary."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from keyrange.keyfile.writing.sorter import Sorter
from keyrange.meta.names import DICTIONARIES, companion_key, prefix_of
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.dictionaries import Training, header_size
from keyrange.tables.loads.loading import Load
from keyrange.tables.training import (
    Row,
    first_rows,
    install,
    is_outgrown,
    keep_dictionary,
    train_on,
    training_in,
)
from keyrange.tables.transaction import TransactionScope, transact_in


def add_compressed(load: Load, key: bytes, identity: Identity, rows: Iterator[Row], *, filtered: bool) -> None:
    """As `Load.add_sorted`, for rows that are encoded but not yet compressed."""
    first, prefix = first_rows(rows), prefix_of(key)
    training = training_in(load.now(prefix), key)
    if is_outgrown(training, len(first)):
        trained = train_on(iter(dict(first).items()), len(first), identity, training.dictionaries(key))
        if trained.content is not None:
            training = transact_in(load.engine, prefix, partial(install, key, identity, trained))
    compressed, header = training.dictionaries(key).compressed, header_size(identity)

    def feed(sorter: Sorter) -> None:
        for row_key, stored in chain(first, rows):
            sorter.add_row(row_key, stored[:header] + compressed(stored[header + 1 :]))

    load.add_sorted(key, identity, feed, filtered=filtered)
    if training.current:
        load.before_publishing(companion_key(key, DICTIONARIES), partial(_keep, load, key, training))


def _keep(load: Load, key: bytes, used: Training) -> None:
    def keep(scope: TransactionScope) -> None:
        scope.own_barrier = load.barrier
        keep_dictionary(scope, key, used)

    transact_in(load.engine, prefix_of(key), keep)

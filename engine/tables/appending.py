"""Giving out the keys of `append`. The last is kept in a companion table, so no delete can bring one back."""

from typing import Any

from keyrange.encoding.codec import Codec
from keyrange.meta.names import LAST_KEY
from keyrange.meta.rows import KEY_TYPES
from keyrange.tables.arguments import Ttl
from keyrange.tables.handle import table_key, table_scope

NUMBERS = Codec(KEY_TYPES.index("int"), 0)


def append_to(table: Any, value: Any, ttl: Ttl) -> int:
    """`table` is a handle of a snapshot or a transaction."""
    scope = table_scope(table)

    def append(_: object) -> int:
        name = LAST_KEY + table_key(table).removeprefix(scope.prefix)
        companion = scope.find(scope.prefix + name)
        given = None if companion is None else companion.get(b"")
        last: int = 0 if given is None else NUMBERS.decode_key(given)
        # A put may have chosen a higher key.
        last, _ = next(table.scan(last + 1, reverse=True, limit=1), (last, None))
        table.put(last + 1, value, ttl)
        if companion is None:
            companion = scope.table(name, None, None, True)
        companion.put(b"", NUMBERS.encode_key(last + 1))
        return last + 1

    return int(scope.atomic(append))

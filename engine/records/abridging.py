"""A schema without some of its columns, for an access key that may not see them.

Whatever goes by the schema then treats those columns as it does dropped ones, whose values are still in the records.
"""

from keyrange.records.definition import COMPOUND, Arrangement
from keyrange.records.schema import Schema, schema_caches


@schema_caches.cached
def abridged(schema: Schema, shown: frozenset[str]) -> Schema:
    """It is for reading only: a record that it encoded would lose the other columns."""
    current = schema.definition.current
    columns = {number: column for number, column in current.columns.items() if column.name in shown}
    indexes = []
    for plan in current.indexes:
        kept = tuple(number for number in plan.columns if number in columns)
        # A compound index is of no use without all its columns. The text index still finds the words of those left.
        if kept == plan.columns or (kept and plan.kind != COMPOUND):
            indexes.append(plan._replace(columns=kept))
    unbuilt = current.unbuilt and tuple(numbers for numbers in current.unbuilt if columns.keys() >= set(numbers))
    definition = schema.definition.without_pending()._replace(current=Arrangement(columns, tuple(indexes), unbuilt))
    return Schema(definition, unabridged=schema.definition)

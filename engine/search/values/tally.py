"""A facet of all the records, from the column's index: it leaps from value to value, and counts by the fences."""

from typing import Any

from keyrange.encoding.codec import successor
from keyrange.limits import INDEXED_SIZE
from keyrange.records.decoder import from_ordered
from keyrange.records.fields import indexed_value
from keyrange.records.reading import Reading
from keyrange.search.deadline import check_in, seconds_until
from keyrange.search.tuning import RECORDS_PER_LEAP
from keyrange.search.values.indexes import ValueIndex


def tally(reading: Reading, index: ValueIndex, deadline: float | None) -> dict[Any, int] | None:
    """None if there are so many values that a scan is quicker, or if the index has only the start of one."""
    entries, type = reading.layer(index.number), index.types[0]
    most_values = reading.count() // RECORDS_PER_LEAP
    # All the values are found first, so that nothing is counted in vain.
    values: list[bytes] = []
    start: bytes | None = b""
    while start is not None and (row := next(reading.scan(index.number, start), None)) is not None:
        check_in(seconds_until(deadline))
        values.append(value := indexed_value(type, row[0]))
        if len(values) > most_values or len(value) >= INDEXED_SIZE:
            return None
        start = successor(value)
    counts = {}
    for value in values:
        check_in(seconds_until(deadline))
        counts[from_ordered(type, value)] = entries.count(value, successor(value))
    return counts

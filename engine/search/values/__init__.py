"""Filtering and ordering by the values of columns.

kind           What contract.py asks.
clause         The clause of a `where`, which chooses among the access paths.
equalities     The same for a `where` of plain values, whose choice is remembered.
indexes        The indexes: on one column, and on several.
single         The access paths of indexes on one column, alone and intersected.
compound       The access path of an index on several.
tally          Counting all the records by their values, from an index.
where          Compiling a `where` into a filter, and into the index scans that could find its matches.
intervals      The sets of values that both are made of.
entries, walk  A record's entries, and walking them.
filters        The criteria.
"""

"""Filtering and ordering by the values of columns.

kind           The index, the clause and the access paths, as contract.py asks.
where          Compiling a `where` into a filter, and into the index scans that could find its matches.
intervals      The sets of values that both are made of.
entries, walk  A record's entries, and walking them.
filters        The criteria.
"""

"""Exact vector search.

kind        The clause, as contract.py asks. It has no index, so the planner scans or uses another clause's.
similarity  The criterion: scoring one record's vector.
"""

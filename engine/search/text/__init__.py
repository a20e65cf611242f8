"""Keyword search, scored by BM25.

kind             The index, the clause and the access path, as contract.py asks.
folding, tokens  Making spellings equal, and cutting text into terms. Records and queries go through both.
entries          A record's postings.
postings         Walking them, best first.
words            The criterion: matching and scoring one record.
"""

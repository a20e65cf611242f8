"""Keyword search, scored by BM25. Most postings are in chunks, and those of recently written records are loose.

kind             The index, the clause and the access paths, as contract.py asks.
folding, tokens  Making spellings equal, and cutting text into terms. Records and queries go through both.
words            The criterion: matching and scoring one record.
entries          A record's loose postings, and its digest.
loose, merging   Walking those: best first, a term at a time; or all the terms' together.
inverting        Writing a chunk's postings.
lists            Reading them: their layout, finding a term's list, and skipping through it.
matching         Walking the chunks.
checking         Comparing a chunk with the records, for `verify`.
"""

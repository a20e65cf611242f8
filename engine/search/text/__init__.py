"""Keyword search, scored by BM25. Most postings are in chunks, and those of recently written records are loose.

analysis/ turns text into terms. variants/ has the searches that ask for more than terms: prefixes, typos, stems,
synonyms and phrases.

kind, index, clause    The kind, the index, and the clauses with their access paths, as contract.py asks.
abridged               The same for an access key that may see only some of the searched columns.
words                  The criterion: matching and scoring one record.
entries                A record's loose postings, and its digest.
loose, merging         Walking those: best first, a term at a time; or all the terms' together.
inverting, listwriter  Writing a chunk's postings, and one term's list.
lists                  Reading them: their layout, finding a term's list, and skipping through it.
matching               Walking the chunks.
vicinity               Leaving out the records that are far from a search's place, by the chunks' points.
checking               Comparing a chunk with the records, for `verify`.
"""

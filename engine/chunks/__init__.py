"""Chunks: the compressed, numbered form of an index that is too large or too slow as a row for each entry.

A chunk covers up to a few hundred thousand records, numbered in the order of their ids, and never changes. A write
leaves a mark with the record's id, which makes the record dead in every chunk, and adds loose entries as any index has
them. One that changes only the record's point leaves a move, which says that a chunk's copy of the point is outdated.
Later, marked records go into a new chunk. All of it is rows of the index's own table. What a chunk holds beside its ids
is up to the kind of index, in search/. The work of making chunks is in indexing/.

keys      The keys of those rows, and the list of an index's chunks.
numbers   Columns of numbers, in as few bits as they need.
chunk     Reading one chunk: its ids, its other parts, and which of its records are dead.
chunkset  An index's chunks at one moment, kept up with the marks as they come.
unsorted  Reading the rows that are no entries, without sorting a memtable.
writer    The base of each kind's writer.
tuning    Their sizes and thresholds.
"""

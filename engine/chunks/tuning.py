"""Sizes and thresholds of chunks. setup.py turns them into C constants."""

# A chunk is full at this many records, or once its writer holds this many bytes.
CHUNK_RECORDS, CHUNK_MEMORY = 1 << 18, 40 << 20
# A collection with fewer records is searched faster without chunks.
LEAST_CHUNKED = 256
# Marked records go into a chunk once there are this many marks: the first number if the index is only being written
# to, and the second if it is being searched.
MARKS_FOR_WRITERS, MARKS_FOR_READERS = 4096, 512
# About one mark in this many makes its writer ask whether there are that many.
MARKS_PER_LOOK = 512
# Fewer marks go into a chunk too, once this many searches have met them with no write in between.
QUIET_SEARCHES = 256
# A chunk is written anew once more than one of its records in this many is dead.
RECORDS_PER_DEAD = 8
# A chunk is merged with all the smaller ones unless it has more than this many times their records.
MERGE_RATIO = 2
# How many marks are applied to the chunks before other threads may run.
MARKS_PER_TURN = 2048
# Passing over this many entries of a memtable, to find the new marks, costs about as much as applying one mark.
ENTRIES_PER_MARK = 64

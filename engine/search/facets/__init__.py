"""Counting a search's matches by their values in some columns, without decoding those.

counter   The criterion that counts.
distinct  Numbering the different values of a column.
recall    Remembering the values of a chunk's records, so that counting them again needs no fetch.
"""

"""`engine import` and `engine export`: files of records, as people save them. An import passes down this list:

importer, options              The steps in their order, and what the user has said about the file.
formats, delimited, documents  Reading rows: from CSV and TSV, or from JSON Lines and GeoJSON.
spool, evidence                Sorting them on disk, and noting on the way what each column's cells say of its type.
inference                      Choosing the columns from that.
conversion, spellings          Turning each row into a record, with numbers and dates as people write them.
exporter                       Writing the same formats.
"""

"""Table.meta: which extents make up each table, and how a new file becomes part of the store.

publisher           Adding a file or replacing some, in the one order that survives a crash at any step.
catalog             A generation with its files mapped, and looking up or committing the row of a table.
pages, environment  Reading Table.meta without LMDB, and writing it through LMDB.
storefile           A keyfile whose ranges are named by table. Its trailers are what Table.meta is built from and
                    checked against.
rows, names         The bytes of a row and of the manifest; the names of files, and the keys of tables.
"""

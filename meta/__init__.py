"""Table.meta: which extents make up each table, and how files become part of the store.

publisher           Committing a revision and deleting what it frees, in the one order that survives any crash.
revision            The next manifest while it is worked out: adding files, and splitting and joining regions.
catalog             Reading the manifest, and looking up or committing the row of a table.
generation          A manifest with its files, mapped when first needed.
listedrows          Building a table's row from their trailers.
pages, environment  Reading Table.meta without LMDB, and writing it through LMDB.
volumes, drafts     Writing tables into files of bounded size, and keeping sweeps away from those meanwhile.
storefile           A keyfile whose ranges are named by table.
openranges, tuning  Finding those ranges and keeping them open; and how many are kept.
manifest, rows      The regions and their files, and a table's row, with their bytes.
names               The names of files, and the keys of tables.
"""

"""Writing a collection: its records together with their entries in every index, whatever the kind.

writing              One write in a transaction.
indexchange, unique  What it does to one index, and refusing a value twice in a unique column.
bulk, newentries     A load, and its inner loop for a collection that was empty.
chunking, relisting  Which of an index's chunks to make anew, from marked records and other chunks; and doing so.
chunkloads           Making chunks from the records of a load.
chunkqueue           Having them made in the background.
compounds            The indexes of `add_index`, as users name them.
changes              Creating and dropping a collection, and the steps of a change of columns.
building             Seeing such a change through, for its caller or after that has been killed.
purging              Taking dropped columns' values out of the records.
stepsize             How many records one step of such long work takes on.
scrub, mending       Comparing records and indexes, for `verify`; and making them agree, for `repair`.
"""

"""How a collection is stored and read: a few hidden member tables, for its state, its records and each index.

Nothing here knows the kinds of index, which are in search/. Writes are in indexing/.

columns, values   The public Column, and checking a value against its type.
coercion          Values from files that no column has a type for.
definition        The columns and indexes as they are stored.
schema            A definition made ready for use.
abridging         One without the columns that an access key may not see.
encoder, decoder  A dict to a stored record, and back.
weighing          How large a stored record would be once decoded.
fields            Reading one field of a stored record in place, and its order-preserving form.
members           The keys and ids of a collection's hidden tables.
reading           One collection at one moment: its schema and the layers of its members.
wire              Arguments and results as bytes, for jobs and the cluster.
"""

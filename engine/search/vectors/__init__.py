"""Vector search: exact, by one pass over the records; or approximate, by an index of one bit for each dimension.

kind        The index, the clause and the access path, as contract.py asks.
similarity  The criterion: scoring one record's vector. Every hit's score comes from here.
codes       Making a vector's bits, and writing and checking a chunk of them.
estimating  Walking the chunks, best estimate first.
"""

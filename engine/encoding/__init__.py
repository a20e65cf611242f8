"""Users' keys and values as bytes, such that keys sort as bytes do and everything reads back as it was written.

codec   Choosing by the table's types, checking sizes, msgpack values, and the bounds of a scan.
tuples  Tuple keys.
tuning  Their thresholds.
"""

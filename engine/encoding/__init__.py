"""Users' keys and values as bytes, such that keys sort as bytes do and everything reads back as it was written.

codec        Choosing by the table's types, checking sizes, msgpack values, and the bounds of a scan.
tuples       Tuple keys.
integers     msgpack's integers, for counters.
bounds       Turning a stored bound back into a key.
expiry       The clock, and the time at which a row expires.
compression  Compressing one value with its table's dictionary.
tuning       Their thresholds.
"""

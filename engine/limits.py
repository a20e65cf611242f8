"""The limits that users can meet, each written once. Compiled code cimports the same numbers; setup.py says how.

Sizes are in bytes. Several are bounded by the width of a stored field, so read docs/format.md before raising one.
"""

# The length of a tenant's, table's, collection's or column's name.
MAX_NAME = 200
MAX_KEY = 4096
# It also bounds a stored record, which is a table's value.
MAX_VALUE = 64 << 20
MAX_BATCH = 256 << 20
# The longest that a row can be given to live, and that history can be kept, short of for ever: about 1,000 years.
MAX_SECONDS = 3.2e10
# How deep a msgpack value may nest lists and dicts.
MAX_NESTING = 100
MIN_BLOCK_SIZE, MAX_BLOCK_SIZE = 32, 32768
MIN_LOG_SIZE, MAX_LOG_SIZE = 256, 1 << 30
MIN_VOLUME_SIZE, MAX_VOLUME_SIZE = 256, 1 << 40

MAX_ID = 512
MAX_COLUMNS = 1000
# A dropped column's number is never used again, so this bounds all the columns that a collection has ever had.
MAX_COLUMN_NUMBERS = 60_000
MAX_DIMS = 16384
# The indexes that a collection can be given by `add_index`, and the columns of one, whose entries must fit into a key.
MAX_ADDED_INDEXES, MAX_INDEX_COLUMNS = 64, 8
MAX_SHARDS = 256

# A tenant with a limit of size has an allowance for what that does not count: the first number, plus max_bytes divided
# by the second; or without max_bytes, plus max_records times the third.
LEAST_ALLOWANCE, ALLOWANCE_SHARE, ALLOWANCE_PER_RECORD = 128 << 10, 4, 1024
# What a table counts against the allowance, beside its name: about what it takes on the disk while it is empty.
TABLE_COST = 256

# How many handles on tenants and tables a store keeps for looking them up by name, and how many of one tenant's. A
# collection's counts as the third number of them, and one more for each column unless another has the same columns.
CACHED_HANDLES, CACHED_PER_TENANT, COLLECTION_WEIGHT = 1 << 17, 4096, 3

# Of one search: the characters and the different words of its text, and the names in its order_by.
MAX_TEXT, MAX_TERMS, MAX_SORT_KEYS = 4096, 256, 16
# The forms that its words may take in a record, by synonyms, stems and typos; and the columns that it has facets of.
MAX_VARIANTS, MAX_FACETS = 8192, 32
# Of a collection's synonyms: those in one group, the words of one, and the characters of all.
MAX_SYNONYMS_IN_GROUP, MAX_SYNONYM_WORDS, MAX_SYNONYM_TEXT = 100, 32, 100_000
# A column's weight.
LEAST_WEIGHT, MOST_WEIGHT = 0.05, 100
# Of one `where`: its nesting, its conditions, and the values in one of its lists.
MAX_WHERE_DEPTH, MAX_CONDITIONS, MAX_LISTED_VALUES = 16, 1000, 100_000

# These decide what is stored, so changing one takes a new format.
# An integer in a tuple key, whose size must fit into one byte.
MAX_INTEGER_BYTES = 255
# An index entry keeps at most this many bytes of a value's ordered form.
INDEXED_SIZE = 256
# In an index of text or bytes, a value that fills those is followed by this many bytes of a hash of the whole.
VALUE_HASH_SIZE = 8
# A term of more than the first number of bytes is cut to the second, and then has a hash of the whole added.
MAX_TERM_SIZE, KEPT_OF_TERM = 64, 49
# A column's weight counts in steps of one in this many.
WEIGHT_STEPS = 20
# A text with more terms counts as this long.
MAX_TEXT_LENGTH = 0xFFFF
# Degrees east or west that a box's edge may lie: a thousand copies of the world, which no map is panned past.
MAX_BOX_LONGITUDE = 360_000

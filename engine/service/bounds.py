"""What the service allows one request, one tenant and one worker. docs/service.md lists the same for users."""

# Bytes of a body, unless `create_app` is given another number.
MAX_BODY = 8 << 20
# The records of a page and of a batch; the cells of a heat map; the values of one facet.
MAX_PAGE, MAX_RECORDS_IN_BODY, MAX_CELLS, MAX_FACET_VALUES = 1000, 10_000, 5000, 1000
# About the bytes of a page, which then ends early; and the characters of all the values in its facets.
PAGE_BYTES, FACET_CHARACTERS = 16 << 20, 1 << 20
# The bytes of one collection's defaults, and what they may come to in one batch. A default is copied into each record
# that lacks its column, so without these a small body could stand for gigabytes.
DEFAULTS_BYTES, FILLED_BYTES = 4 << 20, 64 << 20
# A refusal's message may quote what was sent, and is cut to this many characters.
MESSAGE_CHARACTERS = 1000

# How long a search may run, and how long a call may wait for a turn.
SEARCH_SECONDS, TURN_SECONDS = 10.0, 30.0
# A body or a reply is given up once it has not moved for the first time, or has taken the second in all.
STALL_SECONDS, TRANSFER_SECONDS = 20.0, 120.0
# After SIGTERM, calls that are under way have this long to end.
SHUTDOWN_SECONDS = 6

# The calls that one tenant may have open in a worker, and those that may wait to be started while it is paced.
OPEN_CALLS, WAITING_CALLS = 512, 4096
# Turns of a worker, in all and for one tenant. More light reads at once would only share the GIL, while light writes
# mostly wait for a sync, which they can share.
READ_TURNS, WRITE_TURNS = (16, 2), (32, 8)
# Reads in front of a cluster mostly wait for the network, and so does finding out whose a key is that is new here.
REMOTE_READ_TURNS, LOOKUP_TURNS = (64, 8), (16, 2)
# The same for heavy calls; for holding their bodies and replies; and for holding a large reply of a light call.
HEAVY_TURNS, TRANSFER_TURNS, REPLY_TURNS = (4, 2), (16, 4), (64, 16)
# A body or a reply is large above this many bytes, and is passed on in pieces of this size.
PIECE = 64 << 10
# The bytes that one helper process may allocate, unless `create_app` is given another number.
HELPER_MEMORY = 1 << 30

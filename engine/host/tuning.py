"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A fork that must wait for our threads looks again after this many seconds.
NAP_SECONDS = 0.0002
# The fork goes ahead anyway after this many naps, since the host must not hang behind a slow disk.
MOST_NAPS = 20000
# Only descriptors below this number are closed in forked children.
MOST_DESCRIPTORS = 1 << 20
# A resting background thread looks this often, in seconds, whether it has been stopped.
STOP_CHECK_SECONDS = 0.01
# How often an idle process looks at the words that it watches.
LOOKS_PER_SECOND = 4
# And how often while a reader waits for changes.
URGENT_LOOKS_PER_SECOND = 1000
# Of a background thread. It runs Python, which needs more than some C libraries give by default.
STACK_SIZE = 8 << 20

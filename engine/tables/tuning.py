"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A handle on a compressed table asks for a dictionary once it has put this many bytes, and then at each fourfold.
FIRST_TRAINING = 32 << 10
# How often an increment is tried by the handle itself, before it is left to a transaction.
DIRECT_TRIES = 4

"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A msgpack packer keeps its buffer, so one that has packed this many bytes is not used again.
REUSED_PACKER_SIZE = 1 << 16

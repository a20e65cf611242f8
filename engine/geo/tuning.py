"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# The nearest point of an edge is narrowed down in this many steps of a golden-section search.
GOLDEN_STEPS = 48

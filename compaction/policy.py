"""Which files to merge next. Always the newest few, so one number says it: the first of them."""

from collections.abc import Sequence

# Fewer files than this are cheap to read through.
MERGE_WIDTH = 4
# Everything is rewritten once segments and dead bytes reach this share of the oldest file.
FULL_SHARE = 0.5
# Dead bytes alone are worth a rewrite from here on.
MIN_GARBAGE = 1 << 20
# Beyond this, segments are merged even if their sizes are far apart.
MAX_SEGMENTS = 10
# Beyond this, whoever adds a file waits for a merge.
STALL_FILES = 32


def first_to_merge(sizes: Sequence[int], garbage: int) -> int | None:
    """`sizes` are the files', oldest first. 0 asks for a full merge, None for none."""
    if not sizes:
        return None
    threshold = FULL_SHARE * sizes[0]
    if garbage >= max(threshold, MIN_GARBAGE):
        return 0
    if len(sizes) > MERGE_WIDTH and sum(sizes[1:]) + garbage >= threshold:
        return 0
    # A segment joins the newer ones only if they are its equal together, so a byte is rewritten
    # a logarithmic number of times.
    first, newer = len(sizes) - 1, sizes[-1]
    while first > 1 and (sizes[first - 1] <= 1.5 * newer or first > MAX_SEGMENTS - MERGE_WIDTH + 1):
        first -= 1
        newer += sizes[first]
    return first if len(sizes) - first > MERGE_WIDTH else None

"""Which files to merge next. They are always the newest few, so the index of the first of them says it all."""

from collections.abc import Sequence

# No merge is started for this many files or fewer, which are cheap to read through; only dead bytes override that.
MERGE_WIDTH = 4
# Everything is rewritten once segments and dead bytes reach this share of the oldest file.
FULL_SHARE = 0.5
# Dead bytes alone cause a full merge only if there are at least this many.
MIN_GARBAGE = 1 << 20
# Beyond about this many segments, they are merged even if their sizes are far apart.
MAX_SEGMENTS = 10
# Beyond this many files, whoever adds one waits for a merge.
STALL_FILES = 32


def first_to_merge(sizes: Sequence[int], garbage: int) -> int | None:
    """The index of the first file to merge with all newer ones: 0 for a full merge, None for none.

    `sizes` are those of the files, oldest first, and `garbage` is the estimate of their dead bytes.
    """
    if not sizes:
        return None
    threshold = FULL_SHARE * sizes[0]
    if garbage >= max(threshold, MIN_GARBAGE):
        return 0
    if len(sizes) > MERGE_WIDTH and sum(sizes[1:]) + garbage >= threshold:
        return 0
    # A segment joins the newer ones only if together they are about its size or more, so a byte is rewritten a
    # logarithmic number of times.
    first, newer = len(sizes) - 1, sizes[-1]
    while first > 1 and (sizes[first - 1] <= 1.5 * newer or first > MAX_SEGMENTS - MERGE_WIDTH + 1):
        first -= 1
        newer += sizes[first]
    return first if len(sizes) - first > MERGE_WIDTH else None

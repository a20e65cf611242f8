"""The bounding box in an entry of a shape index: a byte each for its left, right, bottom and top within the cell."""

from keyrange.geo.sphere cimport FINEST, Rectangle
from keyrange.keyfile.bytes cimport u32

cdef enum:
    BOX_SIZE = 4


cdef inline int box_shift(int level) noexcept nogil:
    """How many of a coordinate's bits are too fine for the byte."""
    return max(0, FINEST - level - 8)


cdef inline Rectangle box_in(Rectangle cell, int level, u32 box) noexcept nogil:
    cdef int shift = box_shift(level)
    cdef u32 finer = (<u32>1 << shift) - 1
    return Rectangle(
        cell.left + ((box & 255) << shift),
        cell.left + ((box >> 8 & 255) << shift | finer),
        cell.bottom + ((box >> 16 & 255) << shift),
        cell.bottom + ((box >> 24) << shift | finer),
    )

"""Searching by place, in columns of points or of shapes.

kind                The indexes, the clause and the access path, as contract.py asks.
entries             A point's geohash as an entry, and a shape's cells with its bounding boxes.
cells, mindistance  Walking the index nearest cell first, and how near a cell can be.
boxes               Walking it through one box, or to the shapes around one point. Neither needs an order.
outlines            Whether a polygon holds a point, without shapely where that is plain.
place               The criteria: whether a record is in the place, and counting matches by cell.
"""

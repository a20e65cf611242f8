"""Searching by place, in columns of points or of shapes.

kind                The indexes, the clause and the access path, as contract.py asks.
entries             A point's geohash as an entry.
cells, mindistance  Walking the index nearest cell first, and how near a cell can be.
boxes               Walking it through one box, which needs no order.
place               The criteria: whether a record is in the place, and counting matches by cell.
"""

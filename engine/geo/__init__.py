"""Points, boxes and shapes, and the geohash grid. The indexes that use them are in search/geo/.

point, box     The public Point and Box.
geojson        Reading what users give as a point or a shape.
tidying        Leaving a geometry's empty parts out, and winding its rings.
wellknown      Geometries as WKT and WKB.
systems        The coordinate systems that agree with WGS 84.
sphere         Great-circle distances, and the grid of 64-bit geohashes.
shapes, edges  Exact tests of shapes through shapely, and the distance to a shape's edges.
china          The offset coordinates of maps of China.
tuning         Thresholds of the compiled code.
"""

"""Points, boxes and shapes on the Earth, and the geohash grid over it."""

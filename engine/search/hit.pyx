"""The public Hit. It is compiled because a search makes many."""

cimport cython


@cython.final
@cython.freelist(32)
cdef class Hit:
    """One result. `distance_m` is None without `near`, and `score` without text or a vector."""

    def __init__(self, str id, dict record, distance_m=None, score=None, bytes _key=b""):
        self.id, self.record, self.distance_m, self.score, self._key = id, record, distance_m, score, _key

    def __eq__(self, other):
        if type(other) is not Hit:
            return NotImplemented
        return self.__reduce__()[1][:4] == other.__reduce__()[1][:4]

    def __reduce__(self):
        return Hit, (self.id, self.record, self.distance_m, self.score, self._key)

    def __repr__(self):
        return f"Hit(id={self.id!r}, record={self.record!r}, distance_m={self.distance_m!r}, score={self.score!r})"


def sort_key(Hit hit not None):
    """Bytes that order the hits of one search, on any shard. The next page starts after those of the last hit."""
    return hit._key

"""The public Hit. It is compiled because a search makes many."""

cimport cython

from binascii import b2a_base64
from typing import Any

from keyrange.pydanticforms import object_schema, serializer_of

FIELDS = {"id": str, "record": dict[str, Any], "distance_m": float | None, "score": float | None}


@cython.final
@cython.freelist(32)
cdef class Hit:
    """One result. `distance_m` is None without `near`, and `score` without text or a vector.

    With `highlight=True`, `highlights` has the (start, stop) of the matches in each column that has any.
    """

    def __init__(self, str id, dict record, distance_m=None, score=None, bytes _key=b"", dict highlights=None):
        self.highlights = highlights
        self.id, self.record, self.distance_m, self.score, self._key = id, record, distance_m, score, _key

    @property
    def __dict__(self):
        """The fields by name, for JSON. FastAPI writes an object that it does not know as its `vars`.

        It would take bytes for UTF-8, and fail on any others, so they are in base64 as in the HTTP service.
        """
        record = {
            name: b2a_base64(value, newline=False).decode() if isinstance(value, bytes) else value
            for name, value in self.record.items()
        }
        fields = {"id": self.id, "record": record, "distance_m": self.distance_m, "score": self.score}
        return fields if self.highlights is None else fields | {"highlights": self.highlights}

    @classmethod
    def __get_pydantic_core_schema__(cls, _source, handler):
        return object_schema(cls, handler, FIELDS, optional={"highlights": dict[str, list[Any]]})

    @property
    def __pydantic_serializer__(self):
        return serializer_of(Hit)

    def __eq__(self, other):
        if type(other) is not Hit:
            return NotImplemented
        return self.__reduce__()[1][:4] == other.__reduce__()[1][:4]

    def __reduce__(self):
        return Hit, (self.id, self.record, self.distance_m, self.score, self._key, self.highlights)

    def __repr__(self):
        return f"Hit(id={self.id!r}, record={self.record!r}, distance_m={self.distance_m!r}, score={self.score!r})"


def sort_key(Hit hit not None):
    """Bytes that order the hits of one search, on any shard. The next page starts after those of the last hit."""
    return hit._key

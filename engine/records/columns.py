"""The public Column, and which options go with which types."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

from keyrange.checks import encode_name
from keyrange.encoding.codec import pack_value
from keyrange.errors import InvalidInputError
from keyrange.limits import LEAST_WEIGHT, MAX_DIMS, MOST_WEIGHT
from keyrange.records.decoder import Decoder
from keyrange.records.fields import TYPE_CODES
from keyrange.records.values import STORERS

TYPES = tuple(STORERS)
# The types whose values have an order, and so can be sorted by and compared in ranges.
ORDERED = "text", "int", "float", "bool", "timestamp", "bytes"
# The types that an index of values can have.
FILED = *ORDERED, "tags"
GEO = "point", "shape"
# No column can have this name.
SPARE_ID = "$id"
METRICS = "cosine", "dot", "l2"
# By their codes in ISO 639-1, with their names among the Snowball stemmers.
LANGUAGES = {
    "ar": "arabic",
    "ca": "catalan",
    "cs": "czech",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "eo": "esperanto",
    "es": "spanish",
    "et": "estonian",
    "eu": "basque",
    "fi": "finnish",
    "fr": "french",
    "ga": "irish",
    "hi": "hindi",
    "hu": "hungarian",
    "hy": "armenian",
    "id": "indonesian",
    "it": "italian",
    "lt": "lithuanian",
    "ne": "nepali",
    "nl": "dutch",
    "no": "norwegian",
    "pl": "polish",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sr": "serbian",
    "sv": "swedish",
    "ta": "tamil",
    "tr": "turkish",
}


# The types that each option applies to.
OPTIONS = {
    "search": ("text", "tags"),
    "language": ("text", "tags"),
    "index": (*FILED, *GEO, "vector"),
    "unique": ORDERED,
    "max_length": ("text", "bytes", "tags"),
    "dims": ("vector",),
    "metric": ("vector",),
}


@dataclass(frozen=True)
class Column:
    """One column of a collection. `default` is used when a record leaves the column out."""

    TYPES: ClassVar[tuple[str, ...]] = TYPES
    GEO_TYPES: ClassVar[tuple[str, ...]] = GEO
    METRICS: ClassVar[tuple[str, ...]] = METRICS
    LANGUAGES: ClassVar[tuple[str, ...]] = tuple(LANGUAGES)

    name: str
    type: str
    _: KW_ONLY
    search: bool = False
    index: bool = False
    unique: bool = False
    required: bool = False
    default: Any = None
    max_length: int | None = None
    dims: int | None = None
    metric: str | None = None
    weight: float = 1
    language: str | None = None

    def __post_init__(self) -> None:
        encode_name(self.name, "column")
        if self.name[0] in "$-":
            raise self._invalid("a name cannot start with $ or -, which have a meaning in queries")
        if not isinstance(self.type, str) or self.type not in TYPES:
            raise self._invalid(f"the type must be one of {', '.join(TYPES)}; not {self.type!r:.40}")
        for option in "search", "index", "unique", "required":
            if not isinstance(getattr(self, option), bool):
                raise self._invalid(f"{option} must be True or False")
        for option, types in OPTIONS.items():
            if self.type not in types and getattr(self, option) is not None and getattr(self, option) is not False:
                raise self._invalid(f"{option} is for {', '.join(types)} columns, not {self.type}")
        if self.max_length is not None and (type(self.max_length) is not int or not 0 < self.max_length < 1 << 32):
            raise self._invalid("max_length must be a positive integer")
        if type(self.weight) not in (int, float) or not LEAST_WEIGHT <= self.weight <= MOST_WEIGHT:
            raise self._invalid(f"weight must be a number from {LEAST_WEIGHT} to {MOST_WEIGHT}")
        if self.weight != 1 and self.type not in OPTIONS["search"]:
            raise self._invalid(f"weight is for text, tags columns, not {self.type}")
        if self.language not in (None, *LANGUAGES):
            raise self._invalid(f"the language must be one of {', '.join(LANGUAGES)}; not {self.language!r:.40}")
        if self.type == "vector":
            if type(self.dims) is not int or not 1 <= self.dims <= MAX_DIMS:
                raise self._invalid(f"dims must be from 1 to {MAX_DIMS}")
            if self.metric not in (None, *METRICS):
                raise self._invalid(f"the metric must be one of {', '.join(METRICS)}")
            object.__setattr__(self, "metric", self.metric or "cosine")
        if self.default is not None:
            # Kept as it would read back, so that columns compare equal however the default was spelled.
            try:
                stored = pack_value([storer(self)(self.default)])
            except InvalidInputError as error:
                raise self._invalid(f"the default does not fit: {error}") from None
            object.__setattr__(self, "default", read_back(self.type, stored))

    def check(self, value: Any) -> None:
        """Raises InvalidInputError if `value` does not fit this column's type and length. None always passes."""
        if value is not None:
            storer(self)(value)

    def _invalid(self, problem: str) -> InvalidInputError:
        return InvalidInputError(f"column {self.name!r}: {problem}")


def id_name_beside(columns: Iterable[Column]) -> str:
    """What the ids are called in a file or in Arrow, where they stand beside the columns."""
    return SPARE_ID if any(column.name.casefold() == "id" for column in columns) else "id"


def read_back(type: str, stored: bytes) -> Any:
    """The value of a stored record that has a single column of this type."""
    return Decoder([(0, "", TYPE_CODES[type])], stored)(stored)[""]


def storer(column: Column, *, limited: bool = True) -> Callable[[Any], Any]:
    """A function that checks a value other than None and gives its stored form. `limited` applies `max_length`."""
    store, most = STORERS[column.type], column.max_length
    if column.type == "vector":
        return partial(store, dims=column.dims)
    if most is None or not limited:
        return store

    def store_short(value: Any) -> Any:
        stored = store(value)
        if len(stored) > most:
            raise InvalidInputError(f"its length is limited to {most}, and this value's is {len(stored)}")
        return stored

    return store_short

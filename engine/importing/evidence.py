"""What the cells of one column say about its type, in constant memory."""

import json
import re
from collections import Counter
from datetime import datetime
from decimal import Decimal
from typing import Any

from keyrange import Point
from keyrange.geo.geojson import READERS
from keyrange.geo.wellknown import WKT
from keyrange.importing import spellings
from keyrange.importing.digits import Numerals, Readings, Sighting
from keyrange.importing.formats import Texts
from keyrange.importing.spellings import ORDERS

# The first cells are kept, up to this many, or this many characters.
SAMPLE_CELLS, SAMPLE_SIZE = 20, 20_000
SAMPLE_REPEATS = 5
# The kinds of cell that are no type: a "code" is digits that must stay text, an "amount" has a unit, a "short year" is
# a date without a century, and "nothing" is a word for an empty cell.
UNTYPED = "code", "amount", "short year", "nothing"
LONGEST_WORD = max(map(len, (*spellings.NOTHING, *spellings.TRUTHS)))
# The start of most texts, and of no date or WKT: a letter that does not begin a month or a type of geometry.
PLAIN_WORDS = re.compile(
    rf"(?!{'|'.join(month[:3] for month in spellings.MONTHS)}|point|line|poly|multi|geom|srid)[^\W\d_Ａ-ｚ]",
    re.IGNORECASE,
)


class Evidence:
    """`kinds` has the first cell of each kind, and `counts` how many there were."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self.kinds: dict[str, Sighting] = {}
        self.counts: dict[str, int] = {}
        self.numbers, self.times = Numerals(), Readings(ORDERS)
        self.truths: set[str] = set()
        self.lacks_zone = False
        self.sample: list[Any] = []
        self._sample_room = SAMPLE_SIZE
        self._sampled_forms: Counter[object] = Counter()
        self._kind_of_text = {
            Texts.SPELLED: self._kind_of_spelled,
            Texts.JSON: self._kind_of_json_text,
            Texts.QUOTED: self._kind_of_quoted,
        }[texts]

    def see(self, number: int, value: Any) -> None:
        if value is None:
            return
        kind = self._kind_of_text(number, value) if type(value) is str else self._kind_of_value(number, value)
        if kind in self.counts:
            self.counts[kind] += 1
        else:
            self.kinds[kind], self.counts[kind] = Sighting(number, value), 1
        if self._sample_room > 0 and kind != "nothing":
            self._add_to_sample(value)

    def _add_to_sample(self, value: Any) -> None:
        """Few of one text or of objects with the same keys are kept, or a run of "unknown" would fill the sample."""
        form = frozenset(key for key, each in value.items() if each is not None) if isinstance(value, dict) else value
        if isinstance(form, str | frozenset):
            self._sampled_forms[form] += 1
            if self._sampled_forms[form] > SAMPLE_REPEATS:
                self._sample_room -= 1
                return
        self.sample.append(value)
        self._sample_room -= max(SAMPLE_SIZE // SAMPLE_CELLS, len(value) if isinstance(value, str | bytes) else 0)

    @property
    def filled_kinds(self) -> set[str]:
        return set(self.kinds) - {"nothing"}

    def type(self, decimal: str) -> str:
        """The type that holds every cell as it is."""
        kinds = self.filled_kinds
        if kinds in ({"point", "shape"}, {"geojson", "shape"}):
            return "shape"
        if kinds == {"number"} and self.numbers.fits:
            if self.numbers.too_long(decimal):
                return "text"
            if found := self.numbers.type(decimal):
                return found
        elif len(kinds) == 1 and not kinds & {*UNTYPED, "number", "geojson"} and self.times.fits:
            return kinds.pop()
        if self._texts is Texts.QUOTED:
            return "json" if kinds and kinds <= {"json", "geojson", "tags", "number", "bool"} else "text"
        return "text" if self._texts is Texts.SPELLED or kinds <= {"text", "timestamp"} else "json"

    def _kind_of_value(self, number: int, value: Any) -> str:
        if isinstance(value, bool):
            self.truths.add("true")
            return "bool"
        if isinstance(value, int | float | Decimal):
            if value != value:
                return "nothing"
            self.numbers.see_value(number, value)
            return "number"
        if isinstance(value, datetime):
            self.lacks_zone |= value.tzinfo is None
            return "timestamp"
        if isinstance(value, Point):
            return "point"
        return "bytes" if isinstance(value, bytes) else _kind_of_structure(value)

    def _kind_of_json_text(self, _number: int, text: str) -> str:
        time = spellings.moment(text, "dmy") if text[:4].isdigit() else None
        return "timestamp" if time is not None and time.tzinfo else _kind_of_wkt(text)

    def _kind_of_quoted(self, _number: int, text: str) -> str:
        """JSON counts only as an export spells it. A point is not quoted, so one in WKT is from a column of shapes."""
        if not text.startswith(("{", "[", '"')):
            return "text" if _kind_of_wkt(text) == "text" else "shape"
        try:
            value = json.loads(text)
            if json.dumps(value, ensure_ascii=False, allow_nan=False) != text:
                return "text"
        except (ValueError, RecursionError):
            return "text"
        kind = _kind_of_structure(value)
        return "geojson" if kind in ("point", "shape") else kind

    def _kind_of_spelled(self, number: int, text: str) -> str:
        if text.isdigit() and text.isascii() and len(text) < 19 and (text[0] != "0" or text == "0"):
            self.numbers.see_digits(number, text)
            return "number"
        if len(text) > LONGEST_WORD and PLAIN_WORDS.match(text):
            return "text"
        if len(text) <= LONGEST_WORD:
            if (word := text.lower()) in spellings.NOTHING:
                return "nothing"
            if word in spellings.TRUTHS:
                self.truths.add(word)
                return "bool"
        if len(text) >= spellings.LONGEST:
            return _kind_of_wkt(text)
        if (time := spellings.iso_moment(text)) is not None:
            self.lacks_zone |= time.tzinfo is None
            return "timestamp"
        is_word = text[0].isalpha()
        if not is_word and (values := self.numbers.values_of(text)):
            if spellings.CODE.fullmatch(text):
                return "code"
            self.numbers.see_text(number, text, values)
            return "number"
        if self._is_time(number, text):
            return "timestamp"
        if is_word:
            return _kind_of_wkt(text)
        if spellings.AMOUNT.fullmatch(text):
            return "amount"
        return "short year" if spellings.SHORT_YEAR.fullmatch(text) else "text"

    def _is_time(self, number: int, text: str) -> bool:
        if text.isascii() and not spellings.DATE.fullmatch(text):
            return False
        if times := {way: time for way in ORDERS if (time := spellings.moment(text, way)) is not None}:
            self.times.narrow(times, Sighting(number, text))
        for time in times.values():
            self.lacks_zone |= time.tzinfo is None
        return bool(times)


def _kind_of_structure(value: Any) -> str:
    if isinstance(value, list):
        return "tags" if all(isinstance(each, str) for each in value) and len({*value}) == len(value) else "json"
    if not isinstance(value, dict):
        return "json"
    shape = value.get("type")
    if value.keys() == {"lat", "lon"} or (shape == "Point" and "coordinates" in value):
        return "point"
    is_shape = isinstance(shape, str) and shape in READERS and "coordinates" in value
    return "shape" if is_shape or shape == "GeometryCollection" else "json"


def _kind_of_wkt(text: str) -> str:
    """A column with other forms of WKT stays text, as programs expect it to, and gets its position beside it."""
    found = WKT.match(text)
    if found is None or found["body"] != "(" or text[: found.start("kind")].upper() not in ("", "SRID=4326;"):
        return "text"
    return "point" if found["kind"].upper() == "POINT" else "shape"

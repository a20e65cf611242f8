"""A JSON document as its parser's events, from which one value at a time is built or skipped."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import ijson

from keyrange import InvalidInputError
from keyrange.importing.formats import Notes
from keyrange.importing.readers.streams import CHUNK, MAX_LINE, UNDECODED, not_in_encoding, zero_byte
from keyrange.records.coercion import narrowed

OPENING, CLOSING = ("start_map", "start_array"), ("end_map", "end_array")
# What the parser raises, the last two for numbers and escapes that Python cannot take.
MALFORMED = ijson.JSONError, ValueError, ArithmeticError
# The escape of a high surrogate with no low one after it. The parser makes something else of it, and does not say so.
HALF_CHARACTER = re.compile(r"(\\ud[89ab]\w\w)(?:[^\\]|\\[^u]|\\u[^d]|\\ud[^c-f])", re.IGNORECASE)

Event = tuple[str, Any]


def note_repeated_key(notes: Notes, key: str) -> None:
    notes.add(f"an object has the key {key!r:.60} twice, and the last value was kept", "repeated key")


class JsonEvents:
    """It reads the text from its start. Each method goes on from where the one before has stopped."""

    def __init__(self, text: io.TextIOWrapper, notes: Notes, by_line: bool = False) -> None:
        text.seek(0)
        self._text, self._notes, self._read = text, notes, text.readline if by_line else text.read
        # The line on which the latest chunk starts, and that on which it ends.
        self.line = self._last_line = 1
        # The characters read since the start of the value that is being built, or since the last one skipped.
        self._held = 0
        # ijson's compiled parser crashes the process at an integer that Python refuses for its length.
        self._most_digits, self._tail = sys.get_int_max_str_digits() or sys.int_info.default_max_str_digits, " "
        self._endless = re.compile(rf"[\s,:\[-][0-9]{{{self._most_digits + 1}}}")
        self._events: Iterator[Event] = ijson.basic_parse(self, buf_size=CHUNK // 4)

    def read(self, size: int) -> bytes:
        """For ijson, which takes only UTF-8."""
        chunk = self._read(size).removeprefix("\ufeff" if self._last_line == 1 and not self._held else "")
        self.line = self._last_line if chunk else self.line
        if (place := chunk.find(UNDECODED)) >= 0:
            raise not_in_encoding(self._text.encoding, "line {}: ".format(self.line + chunk.count("\n", 0, place)))
        if (place := chunk.find("\0")) >= 0:
            raise zero_byte(self.line + chunk.count("\n", 0, place))
        if self._endless.search(ends := self._tail + chunk):
            raise InvalidInputError(f"line {self.line} or later: a number is limited to {self._most_digits:,} digits")
        if half := HALF_CHARACTER.search(ends):
            self._notes.add(f"a text has {half[1]}, which is half a character, and is not stored as it is", "half")
        self._tail = ends[-self._most_digits - 1 :]
        self._last_line += chunk.count("\n")
        self._held += len(chunk)
        if self._held > MAX_LINE:
            raise InvalidInputError(f"a record is limited to {MAX_LINE >> 20} MiB")
        return chunk.encode()

    def next(self) -> Event:
        self._held = 0
        return next(self._events)

    def keys(self) -> Iterator[str]:
        """Those of the object that has just started. Each one's value must be taken before the next."""
        while (event := self.next())[0] != "end_map":
            yield event[1]

    def items(self) -> Iterator[Event]:
        """The same for the first event of each item of an array."""
        while (event := self.next())[0] != "end_array":
            yield event

    def skip(self, first: Event) -> None:
        depth = int(first[0] in OPENING)
        while depth:
            kind, self._held = next(self._events)[0], 0
            depth += (kind in OPENING) - (kind in CLOSING)

    def build(self, first: Event, is_coordinates: bool = False) -> Any:
        """The value that starts with this event. A number whose digits no float holds stays a Decimal."""
        kind, value = first
        if kind == "start_map":
            members: dict[str, Any] = {}
            for kind, key in self._events:
                if kind == "end_map":
                    return members
                if key in members:
                    note_repeated_key(self._notes, key)
                event = next(self._events)
                members[key] = self.build(event, key == "coordinates" and event[0] == "start_array")
        elif kind == "start_array":
            items: list[Any] = []
            for event in self._events:
                if event[0] == "end_array":
                    return items
                items.append(self.build(event, is_coordinates))
        elif type(value) is Decimal:
            return float(value) if is_coordinates else narrowed(value)
        return value

    def finish(self) -> None:
        """Has the parser refuse whatever follows the document."""
        next(self._events, None)


def line_of_error(text: io.TextIOWrapper) -> int:
    """The parser does not tell, so the text is parsed again, a line at a time."""
    events = JsonEvents(text, Notes(), by_line=True)
    with suppress(*MALFORMED):
        events.skip(events.next())
        events.finish()
    return events.line

"""Reading JSON Lines and whole JSON documents, a record at a time."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import ijson

from keyrange import InvalidInputError
from keyrange.geo.systems import require_degrees_if_system
from keyrange.importing.formats import FEATURE_ID, GEOJSON_MEMBER, JSONL_MARK, FileRow, Traits
from keyrange.importing.readers.events import MALFORMED, Event, JsonEvents, line_of_error, note_repeated_key
from keyrange.importing.readers.features import row_of
from keyrange.importing.readers.streams import zero_byte
from keyrange.importing.readers.wrappers import FEATURES, WHOLE, holders_in, listed_paths, only_holder, path_to
from keyrange.records.coercion import json_number


def json_lines(lines: Iterable[str], traits: Traits) -> Iterator[FileRow]:
    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            note_repeated_key(traits.notes, Counter(key for key, _ in pairs).most_common(1)[0][0])
        return members

    decode = json.JSONDecoder(parse_float=json_number, object_pairs_hook=as_dict).decode
    for number, line in enumerate(lines, 1):
        if number == 1:
            traits.is_export = line.startswith(('{"id": "', '{"$id": "')) and line.endswith("}" + JSONL_MARK)
        if "\0" in line:
            raise zero_byte(number)
        if not line.strip():
            continue
        try:
            document = decode(line.lstrip("\x1e"))
        except (ValueError, ArithmeticError, RecursionError) as error:
            hint = "; for one JSON document, give --format json" * (line.strip() in "[{")
            yield FileRow(
                number, {}, f"{line.strip()!r:.30} is not one JSON object ({getattr(error, 'msg', error)}){hint}"
            )
            continue
        if isinstance(document, list):
            yield FileRow(number, {}, "this is a list, and not one object; for a JSON list, give --format json")
        elif traits.is_export and isinstance(document, dict):
            yield FileRow(number, document)
        else:
            yield row_of(number, document, traits.notes)


class DocumentReader:
    """Goes through a document to the records under one path. `count` is how many it has given."""

    def __init__(self, traits: Traits) -> None:
        self._traits = traits
        self.count, self.has_found = 0, False

    def row(self, document: Any, id: str | None = None) -> FileRow:
        self.count += 1
        if id is not None and not isinstance(document, dict):
            document = {"value": document}
        row = row_of(self.count, document, self._traits.notes)
        return row if id is None else row._replace(cells={FEATURE_ID: id} | row.cells)

    def rows(self, events: JsonEvents, first: Event, path: str, wanted: str) -> Iterator[FileRow]:
        """Those in the value at `path`, which starts with `first`."""
        if path == wanted and first[0] == "start_array":
            self.has_found = True
            for item in events.items():
                yield self.row(events.build(item))
        elif path == wanted and first[0] == "start_map":
            self.has_found = True
            for key in events.keys():  # noqa: SIM118
                if (document := events.build(events.next())) is not None:
                    yield self.row(document, key)
        elif first[0] == "start_map" and (path == WHOLE or wanted.startswith(f"{path}.")):
            for key in events.keys():  # noqa: SIM118
                if key == "crs" and path_to(path, key) != wanted:
                    require_degrees_if_system(events.build(events.next()))
                elif key == GEOJSON_MEMBER and wanted == FEATURES and not self.has_found:
                    self._take_columns(events.build(events.next()))
                else:
                    yield from self.rows(events, events.next(), path_to(path, key), wanted)
        else:
            events.skip(first)

    def _take_columns(self, stated: Any) -> None:
        if isinstance(stated, dict) and isinstance(types := stated.get("columns"), dict):
            self._traits.is_export = True
            self._traits.types = {name: str(kind) for name, kind in types.items()}
            self._traits.geometry_name = name if isinstance(name := stated.get("geometry"), str) else None


def _rows(text: io.TextIOWrapper, wanted: str | None, traits: Traits, reader: DocumentReader) -> Iterator[FileRow]:
    events, is_single = JsonEvents(text, traits.notes), False
    if (first := events.next())[0] == "start_map" and wanted is None:
        holders = holders_in(events)
        is_single = holders.is_single_record
        if holders.paths != [FEATURES]:
            events.finish()
        wanted = WHOLE if is_single else only_holder(holders)
        if wanted != FEATURES and not is_single:
            which = "the document's objects, and their keys the ids" if wanted == WHOLE else f"those under {wanted!r}"
            traits.notes.add(f"the records are {which}; --records names another key")
        first = (events := JsonEvents(text, traits.notes)).next()
    if not is_single and wanted not in (None, FEATURES):
        traits.unit = "record"
    if is_single:
        document = events.build(first)
        is_geometry = "coordinates" in document or "geometries" in document
        yield reader.row({"type": "Feature", "geometry": document} if is_geometry else document)
    else:
        yield from reader.rows(events, first, WHOLE, wanted or WHOLE)
    events.finish()
    if not reader.has_found and not is_single and wanted is not None:
        is_object = (events := JsonEvents(text, traits.notes)).next()[0] == "start_map"
        others = f"give one of {listed_paths(holders_in(events))}" if is_object else "the JSON is no object"
        raise InvalidInputError(f"--records: there are no records under {wanted!r}; {others}")


def _cause_of(error: Exception) -> str:
    """The parser's second line has the text around the fault, which helps in a document that is all one line."""
    if not isinstance(error, ijson.JSONError):
        return "a number or an escape is bad"
    message = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    cause, around, *_ = *message.split("\n"), ""
    return f"{cause.rstrip('.')}, near {around.strip()!r}" if around.strip() else cause


def document_rows(text: io.TextIOWrapper, wanted: str | None, traits: Traits) -> Iterator[FileRow]:
    """An object is read twice unless the key is `wanted` or is "features": first to find where the records are."""
    traits.unit, reader = "feature", DocumentReader(traits)
    try:
        yield from _rows(text, wanted, traits, reader)
    except InvalidInputError:
        raise
    except RecursionError:
        raise InvalidInputError(f"{traits.unit} {reader.count + 1}: the JSON is nested too deeply") from None
    except MALFORMED as error:
        cause = _cause_of(error)
        hint = "; for an object on each line, give --format jsonl" * ("trailing garbage" in cause)
        raise InvalidInputError(f"line {line_of_error(text)}: this is not JSON ({cause}){hint}") from None

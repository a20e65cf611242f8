"""From the evidence of a whole file and the user's options: each column's type, and how to read its cells."""

from keyrange import Column, InvalidInputError
from keyrange.importing import headings
from keyrange.importing.digits import Readings, Sighting
from keyrange.importing.evidence import Evidence
from keyrange.importing.formats import Texts, Traits
from keyrange.importing.options import ImportOptions
from keyrange.importing.spellings import CODE, DECIMALS, IP_ADDRESS, ORDERS, PLAIN_NUMBERS

WAYS = {"number": (DECIMALS, "--decimal"), "timestamp": (ORDERS, "--dates")}


def _readings(evidence: Evidence, kind: str) -> Readings:
    return evidence.numbers if kind == "number" else evidence.times


def _is_number(text: str) -> bool:
    return PLAIN_NUMBERS["point"].fullmatch(text) is not None and not CODE.fullmatch(text)


def _of_only_no(name: str, word: str) -> tuple[str, str]:
    """With no "yes" beside it, the word may be the code of Norway or of its language."""
    if word.isupper() or headings.is_code(name) or headings.is_country(name):
        return "text", f"because {word!r} with no 'yes' may be a code; --type '{name}=bool' overrides that"
    return "bool", f"though it has nothing but {word!r}; if that is a code, give --type '{name}=text'"


class Inference:
    def __init__(self, evidence: dict[str, Evidence], options: ImportOptions, traits: Traits) -> None:
        self._evidence, self._options, self._traits = evidence, options, traits

    def column(self, name: str, stored_name: str, given: str | None, search: bool, index: bool) -> Column:
        """`given` is from `--type`."""
        evidence = self._evidence[name]
        if given in Column.GEO_TYPES:
            self._require_no_postcodes(name)
        if not given and search:
            given = "tags" if evidence.type("point") == "tags" else "text"
        kind, _, dims = (given or self._stated(name, stored_name) or self._inferred(name, stored_name)).partition(":")
        return Column(stored_name, kind, dims=int(dims) if dims.isdecimal() else None, search=search, index=index)

    def _stated(self, name: str, stored_name: str) -> str | None:
        return self._traits.types.get(name) or self._traits.types.get(stored_name)

    def _require_no_postcodes(self, name: str) -> None:
        """Few geohashes are all digits, and nearly all postcodes are."""
        evidence = self._evidence[name]
        figures = sum(str(cell).isdigit() for cell in evidence.sample)
        if figures and 2 * figures >= len(evidence.sample):
            example = next(cell for cell in evidence.sample if str(cell).isdigit())
            raise InvalidInputError(
                f"column {name!r}: {example!r:.40} is a number, and neither a position nor likely to be a geohash; "
                "postcodes and names of places are not looked up"
            )

    def _inferred(self, name: str, stored_name: str) -> str:
        evidence = self._evidence[name]
        if evidence.filled_kinds == {"short year"}:
            raise self._doubt(name, evidence.kinds["short year"], "has no century; write four digits")
        is_numbers = evidence.filled_kinds == {"number"}
        if is_numbers and self._traits.has_number_cells and evidence.numbers.spelled == evidence.counts["number"]:
            kind, remark = "text", "because the sheet has its numbers as text; --type overrides that"
        elif evidence.filled_kinds == {"text"} and not self._traits.is_export and all(map(_is_number, evidence.sample)):
            kind, remark = "text", "because the file has its numbers in quotes; --type overrides that"
        elif is_numbers and evidence.numbers.fits:
            kind, remark = self._of_numbers(name)
        elif evidence.filled_kinds == {"bool"} and evidence.truths == {"no"}:
            kind, remark = _of_only_no(name, evidence.kinds["bool"].value)
        else:
            remark = self._remark_on_strays(evidence, kind := evidence.type("point"))
        if remark:
            self._traits.notes.add(f"{stored_name} is {kind}, {remark}")
        return kind

    def _of_numbers(self, name: str) -> tuple[str, str]:
        """The type, and a remark if the cells have more to them than their values."""
        evidence, way = self._evidence[name], self.way(name, "number")
        numbers, kind = evidence.numbers, evidence.type(way)
        if long := numbers.too_long(way):
            return kind, f"because {self._place(long)} has {long.value!s:.60}, whose digits no number would keep"
        if kind not in ("int", "float"):
            return kind, "because a float would round its largest integers; --type overrides that"
        twins, is_signed = numbers.twins(way), numbers.signed == evidence.counts["number"]
        are_addresses = all(IP_ADDRESS.fullmatch(str(cell)) for cell in evidence.sample)
        # Portals write even an id as 1,234. With spaces it is rather a postcode, and among "ids" a list of two.
        is_split = are_addresses or name.lower().endswith("s") or len(str(numbers.grouped).split()) > 1
        shaped = numbers.fractions[way].padded or (is_split and numbers.grouped) or (is_signed and evidence.sample[0])
        if (headings.is_code(name) or are_addresses) and (twins or shaped):
            cause = "{!r} and {!r} would be one number".format(*twins) if twins else f"{shaped!r} looks like a code"
            return "text", f"because {cause}; --type overrides that"
        if twins or is_signed:
            one, other = twins or (evidence.sample[0], evidence.sample[0][1:])
            return kind, f"so {one!r} and {other!r} are one number; if they are codes, give --type '{name}=text'"
        if kind == "int" and numbers.could_be_serial_dates and self._traits.texts is Texts.SPELLED:
            return kind, "but if these are a spreadsheet's day numbers, format them as dates there"
        return kind, ""

    def note_codes(self, name: str, column: Column, way: str) -> None:
        """For a column that holds numbers whatever its cells look like."""
        evidence, start = self._evidence[name], f"{column.name} is {column.type}, so"
        if code := evidence.kinds.get("code"):
            self._traits.notes.add(f"{start} {code.value!r:.40} in {self._place(code)} is a number, and not a code")
        elif twins := evidence.numbers.twins(way):
            self._traits.notes.add(f"{start} {twins[0]!r} and {twins[1]!r} are one number")

    def _remark_on_strays(self, evidence: Evidence, chosen: str) -> str:
        """For a type that may surprise, as when a few stray cells make a column of numbers text."""
        kinds = evidence.filled_kinds
        usual = max(
            (kind for kind in evidence.counts if kind in kinds), key=evidence.counts.__getitem__, default="text"
        )
        if usual == "amount":
            return f"because its numbers have a unit, as in {evidence.kinds[usual].value!r:.40}"
        if chosen not in ("text", "json") or usual not in ("number", "timestamp", "bool", "point", "shape"):
            return ""
        stray = min((evidence.kinds[kind] for kind in kinds - {usual}), default=None)
        cause = "spellings differ" if stray is None else f"{self._place(stray)} has {stray.value!r:.40}"
        return f"because {cause}; --type overrides that"

    def way(self, name: str, kind: str) -> str:
        """How a column writes its numbers or dates: as told, as its cells show, or as the other columns do."""
        (ways, option), readings = WAYS[kind], _readings(self._evidence[name], kind)
        if given := self._options.decimal if kind == "number" else self._options.dates:
            return given
        if len(readings.fits) == 1:
            return next(iter(readings.fits))
        if (doubt := readings.doubt) is None:
            return ways[0]
        pure = (_readings(other, kind) for other in self._evidence.values() if other.filled_kinds == {kind})
        shown = {way for other in pure if len(other.fits) == 1 for way in other.fits}
        if len(shown) == 1 and readings.fits:
            return shown.pop()
        if kind == "number" and readings.fits:
            # Spreadsheets that write a decimal comma do not separate cells with one.
            if self._traits.separator == "," and "." in doubt.value:
                return "point"
            # No coordinate reaches a thousand. A length may, but the languages that confuse the two group with a point.
            for pair in headings.named_pairs(self._evidence):
                if name in pair[:2] and not (pair.is_ambiguous and "." in doubt.value):
                    return "point" if "." in doubt.value else "comma"
        raise self._doubt(name, doubt, f"can be read in two ways; give {option} {' or '.join(ways)}")

    def _place(self, seen: Sighting) -> str:
        return f"{self._traits.unit} {seen.number}"

    def _doubt(self, name: str, seen: Sighting, problem: str) -> InvalidInputError:
        place = f"{self._place(seen)}, column {name!r}"
        return InvalidInputError(f"{place}: {seen.value!r} {problem}, or keep it with --type '{name}=text'")

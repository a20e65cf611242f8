"""What the numbers of one column say: how they are written, and what storing them as numbers would lose."""

from decimal import Decimal
from math import isclose
from typing import Any, NamedTuple

from keyrange.importing import spellings
from keyrange.importing.spellings import DECIMALS, MARKS
from keyrange.records.coercion import LARGEST_EXACT

# The years 1990 to 2049, as spreadsheets count days.
SERIAL_DATES = range(32874, 54789)
# How many different numbers are remembered, to find one that is written in two ways.
REMEMBERED = 1000

Number = int | float | Decimal


class Sighting(NamedTuple):
    """A cell as an example for messages, with the number of its row."""

    number: int
    value: Any


class Readings:
    """`fits` has the ways of writing that all cells fit, and `doubt` the first cell that two read differently."""

    def __init__(self, ways: tuple[str, ...]) -> None:
        self.fits = set(ways)
        self.doubt: Sighting | None = None

    def narrow(self, values: dict[str, Any], seen: Sighting) -> None:
        self.fits.intersection_update(values)
        if self.doubt is None and len(set(values.values())) > 1:
            self.doubt = seen


class Fractions:
    """The numbers that are no integers, when read with one decimal mark."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self.sum, self.are_there = 0.0, False
        # The first that no float holds, and the first that end in a zero: as 3.10 does, and as 14.0 does.
        self.long: Sighting | None = None
        self.padded: str | None = None
        self.whole: str | None = None
        self.widths: set[int] = set()
        self.spellings: dict[Number, str] = {}
        self.twins: tuple[str, str] | None = None

    def see(self, number: int, cell: Any, value: float | Decimal) -> None:
        self.are_there = True
        self.sum += float(value)
        if type(value) is Decimal:
            self.long = self.long or Sighting(number, str(cell))
        elif type(cell) is str and (fraction := cell.rpartition(self._mark)[2]).isdigit():
            self.widths.add(len(fraction))
            if fraction == "0":
                self.whole = self.whole or cell
            elif fraction[-1] == "0":
                self.padded = self.padded or cell
            first = self.spellings.setdefault(value, cell) if len(self.spellings) < REMEMBERED else cell
            if first is not cell and len(first.rpartition(self._mark)[2]) != len(fraction):
                self.twins = self.twins or (first, cell)


class Numerals(Readings):
    """`spelled` counts the numbers that came as text, and `signed` those with a plus.

    `grouped` is the first integer with a mark between its thousands.
    """

    def __init__(self) -> None:
        super().__init__(DECIMALS)
        self.fractions = {way: Fractions(mark) for way, mark in MARKS.items()}
        self._wholes: dict[Number, str] = {}
        self._sum, self._grouped_sums = 0, dict.fromkeys(DECIMALS, 0)
        self._least, self._most = 1 << 64, -(1 << 64)
        self._huge: Sighting | None = None
        self.spelled = self.signed = 0
        self.grouped: str | None = None

    def see_value(self, number: int, value: Number) -> None:
        if isinstance(value, int):
            self._sum += value
            self._see_size(number, value, value)
        else:
            for fractions in self.fractions.values():
                fractions.see(number, value, value)

    def _see_size(self, number: int, cell: Any, value: int) -> None:
        self._least, self._most = min(self._least, value), max(self._most, value)
        if not -(1 << 63) <= value < 1 << 63:
            self._huge = self._huge or Sighting(number, cell)

    def see_digits(self, number: int, text: str) -> None:
        """For nothing but digits, which every way reads alike."""
        self.spelled += 1
        self._sum += (value := int(text))
        if not self._least <= value <= self._most:
            self._see_size(number, text, value)
        if len(self._wholes) < REMEMBERED:
            self._wholes[value] = text

    def see_text(self, number: int, text: str, values: dict[str, Number]) -> None:
        self.spelled += 1
        if len(self.fits) > 1 or values.keys() != self.fits:
            self.narrow(values, Sighting(number, text))
        for way, value in values.items():
            if not isinstance(value, int):
                self.fractions[way].see(number, text, value)
                continue
            self._grouped_sums[way] += value
            self._see_size(number, text, value)
            self.signed += text[0] == "+" and way == next(iter(values))
            self.grouped = self.grouped or (None if text.lstrip("+-−").isdigit() else text)
            if len(values) == 1 and len(self._wholes) < REMEMBERED:
                self._wholes[value] = text

    def values_of(self, text: str) -> dict[str, Number]:
        """By way. One that other cells have ruled out is tried only if the remaining one fails."""
        if len(self.fits) == 1:
            (way,) = self.fits
            if (value := spellings.number(text, way)) is not None:
                return {way: value}
        return {way: value for way in DECIMALS if (value := spellings.number(text, way)) is not None}

    @property
    def could_be_serial_dates(self) -> bool:
        return self._least in SERIAL_DATES and self._most in SERIAL_DATES

    def too_long(self, way: str) -> Sighting | None:
        """A number that neither an int column nor a float column would keep."""
        return self.fractions[way].long or self._huge

    def type(self, way: str) -> str | None:
        """None for integers and fractions that no one type holds."""
        if not self.fractions[way].are_there:
            return "int"
        return "float" if max(-self._least, self._most) <= LARGEST_EXACT else None

    def is_sum(self, cell: Any) -> bool:
        """Whether it is the sum of those seen, but for the rounding of what a spreadsheet shows."""
        for way in self.fits:
            value = spellings.number(cell, way) if isinstance(cell, str) else cell
            if isinstance(value, Number) and -1e300 < value < 1e300 and self._huge is None:
                total = self._sum + self._grouped_sums[way] + self.fractions[way].sum
                if isclose(value, total, abs_tol=0.05 * self.fractions[way].are_there):
                    return True
        return False

    def twins(self, way: str) -> tuple[str, str] | None:
        """Two spellings of one number, if the column has no one way to end its numbers in zeros.

        A program writes all with the same number of decimals, or each with as few as it needs. Codes follow no rule.
        """
        fractions = self.fractions[way]
        both = ((text, self._wholes[value]) for value, text in fractions.spellings.items() if value in self._wholes)
        if found := fractions.twins or next(both, None):
            return found
        is_mixed = len(fractions.widths) + bool(self._wholes) > 1
        padded = (fractions.padded if is_mixed else None) or (fractions.whole if self._wholes else None)
        return None if padded is None else (padded, padded.rstrip("0").rstrip(MARKS[way]) or "0")

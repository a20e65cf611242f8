"""Numbers, dates, truth values and positions as people write them. Each reader returns None for anything else."""

import re
from datetime import datetime, time, tzinfo
from math import isfinite
from typing import Any

from keyrange import InvalidInputError
from keyrange.extras import require

# What stands for "no value" in a column that is not text.
NOTHING = frozenset({"na", "n/a", "#n/a", "null", "none", "nan", "nil", "-", "--", "–", "—", "\\n"})
TRUTHS = {"true": True, "false": False, "yes": True, "no": False}
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905

# For each decimal mark, the characters that may separate thousands.
GROUPS = {"point": ",'’ \xa0\u202f", "comma": ".'’ \xa0\u202f"}
NUMBERS = {
    name: re.compile(
        rf"([-+−]?)([1-9]\d{{0,2}}(?:[{GROUPS[name]}]\d{{3}})+|\d*)(?:[{mark}](\d+))?([eE][-+]?\d{{1,3}})?", re.ASCII
    )
    for name, mark in (("point", "."), ("comma", ","))
}
# Postcodes, phone numbers, part numbers such as 12E3, and serial numbers too long for an integer.
CODE = re.compile(r"-?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|-?\d{19,}")
AMOUNT = re.compile(r"-?[$€£¥₹] ?-?\d[\d.,]*|-?\d[\d.,]*\s?(?:[$€£¥₹%元]|[A-Za-z]{1,3})")
# Translates the full-width forms of ASCII characters to ASCII.
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
DEGREES = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*°?\s*([NSEWnsew]?)")
CLOCK = r"(?:(?:T|,? +)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.年] ?| )"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.月,] ?| )(\d{1,4})日?" + CLOCK,
    re.IGNORECASE | re.ASCII,
)
SHORT_YEAR = re.compile(r"(\d\d?/\d\d?/|[0-3]\d\.[01]\d\.|\d\d?-[a-z]{3}-)\d\d" + CLOCK, re.IGNORECASE)
WKT = re.compile(
    r"(?:SRID=4326;)?((?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)\s*Z?M?\s*\(", re.IGNORECASE
)
WKT_POINT = re.compile(r"(?:SRID=4326;)?POINT\s*Z?\s*\(\s*(\S+)\s+([^\s)]+)(?:\s+[^\s)]+)?\s*\)", re.IGNORECASE)


def _narrow(text: str) -> str:
    return text if text.isascii() else text.translate(FULL_WIDTH)


def number(text: str, decimal: str) -> int | float | None:
    found = NUMBERS[decimal].fullmatch(_narrow(text)) if len(text) < 400 else None
    if found is None or not (found[2] or found[3]):
        return None
    sign, whole, fraction, exponent = found.groups()
    digits = ("-" if sign in ("-", "−") else "") + (whole if whole.isdigit() else re.sub(r"\D", "", whole) or "0")
    if fraction is None and exponent is None:
        return int(digits)
    value = float(f"{digits}.{fraction or 0}{exponent or ''}")
    return value if isfinite(value) else None


def degrees(text: str, hemispheres: str) -> float | None:
    """No coordinate reaches a thousand, so either mark is the decimal one. `hemispheres` is "NS" or "EW"."""
    found = DEGREES.fullmatch(_narrow(text))
    value = None if found is None else number(found[1].replace(",", "."), "point")
    if found is None or value is None or not (side := found[2].upper()):
        return value
    return None if side not in hemispheres or value < 0 else -value if side == hemispheres[1] else value


def _month(word: str) -> int:
    return int(word) if word.isdigit() else 1 + [name.startswith(word.lower()) for name in MONTHS].index(True)


def moment(text: str, order: str) -> datetime | None:
    """`order`, "dmy" or "mdy", matters only where the spelling leaves it open. The result may have no zone."""
    found = DATE.fullmatch(text := _narrow(text))
    if found is None:
        return None
    first, second, third, hour, minutes, half, zone = found.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and second.isdigit() and text[len(first)] != "."):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    try:
        clock = time()
        if hour is not None:
            hours = int(hour) if half is None else int(hour) % 12 + 12 * (half.upper() == "PM")
            clock = time.fromisoformat(f"{hours:02}{minutes}{'Z' if zone and zone.isalpha() else zone or ''}")
        return datetime.combine(datetime(int(year), _month(month), int(day)), clock) if len(year) == 4 else None
    except ValueError:
        return None


def in_zone(value: datetime, zone: tzinfo) -> datetime:
    return value if value.tzinfo else value.replace(tzinfo=zone)


def geometry(text: str) -> dict[str, Any] | None:
    """The GeoJSON geometry of well-known text (WKT)."""
    if point := WKT_POINT.fullmatch(text):
        lon, lat = number(point[1], "point"), number(point[2], "point")
        return None if lon is None or lat is None else {"type": "Point", "coordinates": [lon, lat]}
    if not (start := WKT.match(text)):
        return None
    require("shapely", "shapes")
    import shapely

    try:
        return dict(shapely.from_wkt(text[start.start(1) :]).__geo_interface__)
    except shapely.errors.ShapelyError as error:
        raise InvalidInputError(f"the well-known text is malformed: {error}") from None

"""Numbers, dates, truth values and angles as people write them. Each reader returns None for anything else."""

import re
from datetime import datetime, time
from decimal import Decimal
from math import isfinite

from keyrange.records.coercion import FLOAT_DIGITS, json_number

DECIMALS, ORDERS = ("point", "comma"), ("dmy", "mdy")
MARKS = {"point": ".", "comma": ","}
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
    for name, mark in MARKS.items()
}
PLAIN_NUMBERS = {name: re.compile(rf"-?\d{{1,15}}(?:[{mark}]\d{{1,30}})?", re.ASCII) for name, mark in MARKS.items()}
OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IP_ADDRESS = re.compile(rf"{OCTET}(?:\.{OCTET}){{3}}")
# Postcodes, phone numbers, part numbers such as 12E3, and serial numbers too long for an integer.
CODE = re.compile(r"-?[0０]\d.*|\+[\d ]{7,}|\d+[eE]\d+|-?\d{19,}")
AMOUNT = re.compile(r"-?[$€£¥₹] ?-?\d[\d.,]*|-?\d[\d.,]*\s?(?:[$€£¥₹%元]|[A-Za-z]{1,3})")
# Translates the full-width forms of ASCII characters to ASCII.
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
ANGLE = re.compile(
    r"(?P<before>[NSEW]?)\s*+(?P<sign>[-+−]?)(?P<degrees>[\d.,]+(?:E[-+]?\d+)?)\s*+"
    r"(?:[°º]\s*+(?:(?P<minutes>[\d.,]+)\s*+"
    r"(?:['′’]\s*+(?:(?P<seconds>[\d.,]+)\s*+(?:[\"″”]|['′’]{2})?\s*+)?)?)?)?"
    r"(?P<after>[NSEW]?)",
    re.IGNORECASE,
)
CLOCK = r"(?:(?:T|,? +)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.年] ?| )"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.月,] ?| )(\d{1,4})日?" + CLOCK,
    re.IGNORECASE | re.ASCII,
)
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][012]\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
SHORT_YEAR = re.compile(r"(\d\d?/\d\d?/|[0-3]\d\.[01]\d\.|\d\d?-[a-z]{3}-)\d\d" + CLOCK, re.IGNORECASE)
# No number, date or angle is spelled with more characters.
LONGEST = 400


def _narrow(text: str) -> str:
    return text if text.isascii() else text.translate(FULL_WIDTH)


def plain_digits(text: str, decimal: str) -> str | None:
    """The number as Python spells it."""
    if PLAIN_NUMBERS[decimal].fullmatch(text):
        return text.replace(",", ".")
    found = NUMBERS[decimal].fullmatch(_narrow(text)) if len(text) < LONGEST else None
    if found is None or not (found[2] or found[3]):
        return None
    sign, whole, fraction, exponent = found.groups()
    digits = ("-" if sign in ("-", "−") else "") + (whole if whole.isdigit() else re.sub(r"\D", "", whole) or "0")
    return digits if fraction is None and exponent is None else f"{digits}.{fraction or 0}{exponent or ''}"


def number(text: str, decimal: str) -> int | float | Decimal | None:
    if len(text) <= FLOAT_DIGITS and PLAIN_NUMBERS[decimal].fullmatch(text):
        return float(text.replace(",", ".")) if MARKS[decimal] in text else int(text)
    if (digits := plain_digits(text, decimal)) is None:
        return None
    return json_number(digits) if "." in digits else int(digits)


def angle(text: str) -> tuple[float, str] | None:
    """Degrees, negative to the south and west, and the letter of the hemisphere if there is one.

    No coordinate reaches a thousand, so either mark is the decimal one.
    """
    if PLAIN_NUMBERS["point"].fullmatch(text):
        return float(text), ""
    found = ANGLE.fullmatch(_narrow(text)) if len(text) < LONGEST else None
    if found is None:
        return None
    side = (found["before"] + found["after"]).upper()
    parts = [
        plain_digits((found[part] or "0").replace(",", "."), "point") for part in ("degrees", "minutes", "seconds")
    ]
    whole, minutes, seconds = (float(part or "nan") for part in parts)
    is_negative = found["sign"] in ("-", "−")
    if not (isfinite(whole) and minutes < 60 and seconds < 60) or len(side) > 1 or (side and is_negative):
        return None
    value = whole + minutes / 60 + seconds / 3600
    return -value if is_negative or side in ("S", "W") else value, side


def _month(word: str) -> int:
    return int(word) if word.isdigit() else 1 + [name.startswith(word.lower()) for name in MONTHS].index(True)


def iso_moment(text: str) -> datetime | None:
    """The commonest spelling, which is many times quicker to read than the others."""
    try:
        return datetime.fromisoformat(text) if ISO_TIME.fullmatch(text) else None
    except ValueError:
        return None


def moment(text: str, order: str) -> datetime | None:
    """`order`, "dmy" or "mdy", matters only where the spelling leaves it open. The result may have no zone."""
    if (iso := iso_moment(text)) is not None:
        return iso
    found = DATE.fullmatch(text := _narrow(text)) if len(text) < LONGEST else None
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
        # With a longer day or month it is some serial number, such as 2024-01-0015.
        is_date = len(year) == 4 and len(day) <= 2 and (len(month) <= 2 or month.isalpha())
        return datetime.combine(datetime(int(year), _month(month), int(day)), clock) if is_date else None
    except ValueError:
        return None

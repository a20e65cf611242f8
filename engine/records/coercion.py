"""Values from files and from Arrow that no column has a type for: decimals, and what JSON lacks inside a structure."""

import base64
import json
from datetime import date, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from keyrange.checks import misfit

# A float holds any number of this many digits, and every integer up to the second.
FLOAT_DIGITS, LARGEST_EXACT = 15, 1 << 53
# Amounts and measurements have fewer decimals than this.
NOISE_FROM = 7


def fits_float(number: Decimal) -> bool:
    """Whether the nearest float has the same digits.

    Programs print the float 0.1 as 0.10000000000000001. Such digits count as held, since the float gives them again.
    """
    if not isfinite(value := float(number)):
        return False
    if Decimal(repr(value)) == number:
        return True
    digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0"))
    is_printed_float = Decimal(f"{value:.{digits - 1}e}") == number
    return is_printed_float and not 0 < digits - 1 - number.adjusted() < NOISE_FROM


def narrowed(number: Decimal) -> float | Decimal:
    """As a float, unless that would lose digits."""
    return float(number) if fits_float(number) else number


def json_number(digits: str) -> float | Decimal:
    """For a number with a fraction or an exponent. It stays a Decimal if a float would lose some of its digits."""
    if len(digits) <= FLOAT_DIGITS and "e" not in digits and "E" not in digits:
        return float(digits)
    return value if repr(value := float(digits)) == digits else narrowed(Decimal(digits))


def parse_json(text: str, expected: str = "JSON") -> Any:
    """With its numbers as `json_number` gives them. `expected` is for the message."""
    try:
        return json.loads(text, parse_float=json_number)
    except (ValueError, ArithmeticError, RecursionError):
        raise misfit(text, expected) from None


def digits_of(number: Decimal) -> str:
    return f"{number:f}" if abs(number.adjusted()) < 100 else str(number)


def as_json(value: Any, keeps_digits: bool = True) -> Any:
    """Bytes become base64 and times ISO 8601. A decimal that no float holds becomes text, if it `keeps_digits`."""
    if isinstance(value, dict):
        return {str(as_json(key)): as_json(each, keeps_digits) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each, keeps_digits) for each in value]
    if isinstance(value, Decimal):
        return digits_of(value) if keeps_digits and not fits_float(value) else float(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID | timedelta) else value

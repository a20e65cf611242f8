"""Lengths of time and moments of expiry, as they are typed and shown."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import inf

import typer

from keyrange import InvalidInputError
from keyrange.limits import MAX_SECONDS

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?) ?([dhms]?)")
A_DURATION = "seconds, or a length of time such as 15m, 12h or 7d"
A_MOMENT = "a time with its zone such as 2030-01-31T12:00:00Z, or `never`"
# Taken for seconds from now, a Unix time would keep a row for decades.
LEAST_UNIX_TIME = 10**9


def _seconds(text: str) -> float | None:
    if text == "inf":
        return inf
    match = DURATION.fullmatch(text)
    seconds = float(match[1]) * UNITS[match[2] or "s"] if match else 0
    return seconds if 0 < seconds <= MAX_SECONDS else None


def parse_duration(text: str, name: str, choices: str = "or `inf`") -> float:
    """`name` is the flag's or the argument's, and `choices` are what else it takes."""
    if (seconds := _seconds(text)) is None:
        raise typer.BadParameter(f"{name} takes {A_DURATION}, above 0 and up to 1,000 years, {choices}; not {text!r}")
    return seconds


def show_duration(seconds: float) -> str:
    if seconds == inf:
        return "inf"
    unit = next((unit for unit, length in UNITS.items() if seconds % length == 0), "s")
    return f"{seconds / UNITS[unit]!r}".removesuffix(".0") + unit


def parse_moment(text: str) -> datetime | float:
    """Returns a `ttl` for a write, which is infinite for `never`."""
    if text == "never":
        return inf
    try:
        if (moment := datetime.fromisoformat(text)).tzinfo is not None:
            return moment
    except ValueError:
        pass
    raise InvalidInputError(f"the expiry {text[:40]!r} is not {A_MOMENT}")


def show_moment(moment: datetime | None) -> str:
    return "never" if moment is None else moment.isoformat()


def parse_expires(text: str | None) -> datetime | float | None:
    """The `ttl` for a write that was given `--expires`."""
    if text is None:
        return None
    if text.isdecimal() and float(text) >= LEAST_UNIX_TIME:
        raise typer.BadParameter(f"--expires counts seconds from now, and {text} looks like a Unix time")
    try:
        return _seconds(text) or parse_moment(text)
    except InvalidInputError:
        raise typer.BadParameter(f"--expires takes {A_DURATION}; {A_MOMENT}; not {text!r}") from None


def parse_point(text: str) -> int | datetime:
    """What `--at` names: a point by its id, or the last up to a time or an age."""
    if text.isascii() and text.isdecimal():
        return int(text)
    if text[-1:] in UNITS and (seconds := _seconds(text)) is not None:
        return datetime.now(UTC) - timedelta(seconds=seconds)
    with suppress(InvalidInputError):
        if isinstance(moment := parse_moment(text), datetime):
            return moment
    choices = "a point's id, a time with its zone such as 2030-01-31T12:00:00Z, or an age such as 24h"
    raise typer.BadParameter(f"--at takes {choices}; not {text!r}")

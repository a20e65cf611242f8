"""The number formats of spreadsheets that make a code of a number, such as 00000 and 0#" "##" "##."""

import re
from functools import lru_cache

# Two formats, for the numbers up to a bound and for the rest, as for postcodes of five digits or nine.
CONDITIONAL = re.compile(r"\[<=(\d{1,20})\]([^;]*);([^;]*)")
# A digit, a text in quotes or after a backslash, a plain sign, what shows nothing, or anything else.
TOKEN = re.compile(r'(?P<digit>[0#])|"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<sign>[-/() ])|\[[^]]*\]|_.|(?P<other>.)')


@lru_cache(maxsize=256)
def _places(format: str) -> list[str | None]:
    """Its texts, with None for each digit. It is empty unless the format pads with zeros and ends with a digit."""
    tokens = [token for token in TOKEN.finditer(format) if token.lastgroup]
    while tokens and not tokens[-1][0].strip('"\\ '):
        tokens.pop()
    digits = "".join(token["digit"] or "" for token in tokens)
    if len(digits) < 2 or digits[0] != "0" or not tokens[-1]["digit"] or any(token["other"] for token in tokens):
        return []
    return [None if token["digit"] else token[token.lastgroup or 0] for token in tokens]


def as_code(number: int, format: str) -> str | None:
    """The number as the sheet shows it, or None if the format makes no code of it."""
    if found := CONDITIONAL.match(format):
        format = found[2] if number <= int(found[1]) else found[3]
    if number < 0 or not (places := _places(format.partition(";")[0])):
        return None
    digits = str(number).zfill(places.count(None))
    # The first place takes whatever digits the format has no room for.
    spare = len(digits) - places.count(None)
    parts = iter([digits[: spare + 1], *digits[spare + 1 :]])
    return "".join(next(parts) if place is None else place for place in places)

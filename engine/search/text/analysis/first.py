"""The first analyzer's folding, which version 0.1.0 had: compatibility forms, case and accents.

An index must come out the same under every Python, so this goes by the Unicode 3.2 tables, which Python keeps for
good. Later characters are letters, or separators if they are in a block of symbols.
"""

import re
from functools import partial
from unicodedata import normalize, ucd_3_2_0

from keyrange.search.text.analysis.folding import SYLLABLES, TextFolding, within

# The marks that folding drops: accents, Hebrew points, Arabic vowel signs and variation selectors. Other marks are part
# of their script's spelling.
DROPPED = (
    (0x0300, 0x036F),
    (0x0591, 0x05BD),
    (0x05BF, 0x05C7),
    (0x0640, 0x0640),
    (0x064B, 0x065F),
    (0x0670, 0x0670),
    (0x00AD, 0x00AD),
    (0x1AB0, 0x1AFF),
    (0x1DC0, 0x1DFF),
    (0x200C, 0x200D),
    (0x20D0, 0x20FF),
    (0xFE00, 0xFE0F),
    (0xFE20, 0xFE2F),
    (0xE0100, 0xE01EF),
)
SYMBOL_BLOCKS = (0x2000, 0x2BFF), (0x2E00, 0x2E7F), (0xFE10, 0xFE6F), (0x1F000, 0x1FBFF)
# These blocks were full before Python 3.11, so their later letters fold alike everywhere too.
FULL_BLOCKS = (0x0000, 0x02FF), (0x0400, 0x052F), (0x1E00, 0x1EFF)
# Letters whose stroke or ligature is no accent to Unicode, but is to someone typing them without it.
PLAIN = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "ı": "i", "ə": "e"}
APOSTROPHES = "'`´‘’ʻʼʾʿ"


def _plain(character: str) -> str:
    if within(ord(character), DROPPED):
        return ""
    if character in APOSTROPHES:
        return "'"
    category = ucd_3_2_0.category(character)
    is_letter = not within(ord(character), SYMBOL_BLOCKS) if category == "Cn" else category[0] in "LMN"
    return PLAIN.get(character, character) if is_letter else " "


def _fold_one(code: int) -> str:
    folded = chr(code)
    if folded not in APOSTROPHES and (ucd_3_2_0.category(folded) != "Cn" or within(code, FULL_BLOCKS)):
        folded = ucd_3_2_0.normalize("NFKD", ucd_3_2_0.normalize("NFKD", folded).casefold())
    return "".join(map(_plain, folded))


# It leaves letters and digits in their plain forms, apostrophes, and a space for everything else.
FIRST = TextFolding(_fold_one, re.compile(f"{SYLLABLES}|[\u0590-\u109f]+"), partial(normalize, "NFC"))

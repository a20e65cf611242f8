"""The second analyzer's folding: the first one's, and the variants that people type in place of one another.

It leaves letters, digits, accents, apostrophes, "-" for whatever may join the parts of a word, "+", "#", and a space
for everything else. The tokenizer drops the accents, once it has seen which can be written out, as in "ue" for "ü".

An index must come out the same under every Python. So this goes by the Unicode 3.2 tables, which Python keeps for
good, and by its current ones only for LATER_BLOCKS. Other later characters are letters as they stand.
"""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import normalize, ucd_3_2_0

from keyrange.extras import require_release
from keyrange.host.forks import Unforkable
from keyrange.search.text.analysis.first import APOSTROPHES, DROPPED, SYMBOL_BLOCKS
from keyrange.search.text.analysis.folding import SYLLABLES, TextFolding, within

# All of these were assigned by Unicode 14, which Python 3.11 has, and Unicode never changes how a character folds. They
# have the later letters with a case or a compatibility form, and the punctuation of widely used scripts.
LATER_BLOCKS = (
    *((0x0220, 0x0377), (0x037A, 0x037F), (0x03CF, 0x052F), (0x058D, 0x058F), (0x0600, 0x061F), (0x09FB, 0x09FD)),
    *((0x0AF0, 0x0AF1), (0x0BF3, 0x0BFA), (0x10C7, 0x10C7), (0x10CD, 0x10CD), (0x10FC, 0x10FC), (0x13F8, 0x13FD)),
    *((0x1C80, 0x1C88), (0x1C90, 0x1CBA), (0x1CBD, 0x1CBF), (0x1D2C, 0x1EFF), (0x2090, 0x209C), (0x2150, 0x2152)),
    *((0x2C00, 0x2CF3), (0x321D, 0x321E), (0x3244, 0x33FF), (0xA640, 0xA6F7), (0xA700, 0xA7CA), (0xA7F2, 0xA7FF)),
    *((0xAB70, 0xABBF), (0xFA2E, 0xFA6D), (0xFA70, 0xFAD9), (0x10426, 0x10427), (0x104B0, 0x104D3)),
    *((0x10C80, 0x10CB2), (0x118A0, 0x118BF), (0x16E40, 0x16E5F), (0x1D4C1, 0x1D4C1), (0x1D6A4, 0x1D6A5)),
    *((0x1E900, 0x1E921), (0x1F130, 0x1F149)),
)
# The zeros of the digits that came after Unicode 3.2, up to 14. Each has 1 to 9 after it.
LATER_ZEROS = (
    *(0x07C0, 0x0BE6, 0x0DE6, 0x1090, 0x1946, 0x19D0, 0x1A80, 0x1A90, 0x1B50, 0x1BB0, 0x1C40, 0x1C50, 0xA620, 0xA8D0),
    *(0xA900, 0xA9D0, 0xA9F0, 0xAA50, 0xABF0, 0x104A0, 0x10D30, 0x11066, 0x110F0, 0x11136, 0x111D0, 0x112F0, 0x11450),
    *(0x114D0, 0x11650, 0x116C0, 0x11730, 0x118E0, 0x11950, 0x11C50, 0x11D50, 0x11DA0, 0x16A60, 0x16AC0, 0x16B50),
    *(0x1E140, 0x1E2F0, 0x1E950, 0x1FBF0),
)
DIGITS = {chr(zero + digit): str(digit) for zero in LATER_ZEROS for digit in range(10)}
ACCENTS = ((0x0300, 0x036F),)
KATAKANA, TO_HIRAGANA = ((0x30A1, 0x30F6), (0x30FD, 0x30FE)), -0x60
HANGUL = ((0xAC00, 0xD7A3),)
HAN = (0x3400, 0x9FFF), (0x20000, 0x3FFFF)

# Letters with a stroke, and ligatures that count as one letter, become plain letters with this accent.
STROKE = "\u0338"
STROKED = {"æ": "ae", "ø": "o", "ł": "l", "đ": "d", "ı": "i"}
NUMERO = "№"
# These do not go through Unicode's compatibility forms, by which "Nike™" would be "niketm".
WHOLE = {"™": " ", "℠": " ", NUMERO: " no-", "º": "-o-", "ª": "-a-"} | dict.fromkeys(APOSTROPHES, "'")
VARIANTS = {
    **{letter: plain + STROKE for letter, plain in STROKED.items()},
    "œ": "oe",
    "ð": "d",
    "þ": "th",
    "ħ": "h",
    "ə": "e",
    "ŧ": "t",
    "ŋ": "n",
    **dict.fromkeys(APOSTROPHES + "\u05f3\u05f4", "'"),
    # With the dashes, the Hebrew maqaf, and the non-joiner that Persian has where others type a space or nothing.
    **dict.fromkeys("-.&_·\u2010\u2012\u2013\u2212\u05be\u200c", "-"),
    "+": "+",
    "#": "#",
    "♯": "#",
    # Arabic, Persian and Urdu forms of alef, heh, yeh and kaf.
    "\u0671": "\u0627",
    **dict.fromkeys("\u0629\u06be\u06c1\u06c3\u06d5", "\u0647"),
    **dict.fromkeys("\u0649\u06cc\u06d2", "\u064a"),
    **dict.fromkeys("\u06a9\u06aa", "\u0643"),
    # In Indic scripts the nukta is often left out, and the candrabindu written as an anusvara.
    **dict.fromkeys("\u093c\u09bc\u0a3c\u0abc\u0b3c\u0c3c\u0cbc", ""),
    **{candrabindu: chr(ord(candrabindu) + 1) for candrabindu in "\u0901\u0981\u0a01\u0a81\u0b01\u0c01"},
    # Devanagari's vowels for English words, and the older spellings of Bengali's khanda ta and Malayalam's chillus.
    "\u0949": "\u093e",
    "\u0911": "\u0906",
    "\u0945": "\u0947",
    "\u09ce": "\u09a4\u09cd",
    **{chr(0x0D7A + at): consonant + "\u0d4d" for at, consonant in enumerate("\u0d23\u0d28\u0d30\u0d32\u0d33\u0d15")},
    # The small ka and ke of Japanese place names, and the forms that some family names have.
    **dict(zip("ヵヶ髙﨑𠮷", "かけ高崎吉", strict=True)),
    # Marks of direction and the word joiner, which nobody sees.
    **dict.fromkeys("\u200e\u200f\u061c\u2060\ufeff", ""),
}
# A Devanagari nasal before a consonant of its own class, which is as often written as an anusvara.
NASAL_LETTERS, VIRAMA, ANUSVARA = "ङञणनम", "\u094d", "\u0902"
NASALS = "|".join(f"{chr(code)}{VIRAMA}[{chr(code - 4)}-{chr(code - 1)}]" for code in map(ord, NASAL_LETTERS))
# Thai and Lao marks can be typed in either order.
CLUSTERS = re.compile(f"({NASALS})|{SYLLABLES}|[\u0e38-\u0e39\u0e48-\u0e4b\u0eb8\u0eb9\u0ec8-\u0ecb]{{2,}}")


@cache
def _to_simplified() -> Any:
    with Unforkable():
        import opencc

        require_release("OpenCC", opencc.__version__, "1.4.2")
        # By its path, or a file of this name in the working directory would be taken. False leaves out rare forms.
        return opencc.OpenCC(str(Path(opencc.__file__).parent / "clib/share/opencc/t2s.json"), False)


def _category(character: str) -> str:
    code = ord(character)
    if (category := ucd_3_2_0.category(character)) != "Cn":
        return category
    if within(code, LATER_BLOCKS):
        return unicodedata.category(character)
    return "So" if within(code, SYMBOL_BLOCKS) else "Lo"


def _plain(character: str) -> str:
    code = ord(character)
    if character in VARIANTS:
        return VARIANTS[character]
    if within(code, ACCENTS):
        return character
    if within(code, DROPPED):
        return ""
    if within(code, KATAKANA):
        return chr(code + TO_HIRAGANA)
    if within(code, HAN):
        # One character at a time, so that a word folds alike whatever stands beside it.
        return str(_to_simplified().convert(character))
    if character in DIGITS or _category(character) == "Nd":
        return DIGITS.get(character) or str(ucd_3_2_0.decimal(character, 0))
    return character if _category(character)[0] in "LMN" else " "


def _fold_one(code: int) -> str:
    character = chr(code)
    if character in WHOLE or within(code, HANGUL):
        return WHOLE.get(character, character)
    is_later = ucd_3_2_0.category(character) == "Cn"
    if is_later and not within(code, LATER_BLOCKS):
        return _plain(character)
    decompose = normalize if is_later else ucd_3_2_0.normalize
    folded = _composed("".join(map(_plain, decompose("NFKD", decompose("NFKD", character).casefold()))))
    category = _category(character)
    if category == "No" and folded.isdigit():
        # A raised or circled digit may be part of the word, as in "m²", or a note on it.
        return f"-{folded}"
    # A fraction, or a symbol such as ㎏, is no part of the word or the number beside it.
    return f" {folded} " if (category[0] == "S" and len(folded) > 1) or category == "No" else folded


def _composed(text: str) -> str:
    return CLUSTERS.sub(lambda cluster: ANUSVARA + cluster[0][2] if cluster[1] else normalize("NFC", cluster[0]), text)


SECOND = TextFolding(_fold_one, CLUSTERS, _composed)

"""Stems, by the Snowball algorithms. An index has them beside the words, which prefixes and typos go by."""

import re
from functools import cache
from unicodedata import normalize

from keyrange.caches import remember
from keyrange.extras import require_release
from keyrange.host.forks import Unforkable
from keyrange.records.columns import LANGUAGES
from keyrange.search.text.analysis.second import SECOND, STROKE, STROKED

KEPT_STEMS = 1 << 16
ACCENT = re.compile("[\u0300-\u036f]")
# A letter with its accents, or a Tamil vowel in its two parts.
ACCENTED = re.compile(".[\u0300-\u036f]+|[\u0b92\u0bc6\u0bc7][\u0bbe\u0bd7]")
# The capital İ folds to an i with a second dot.
AS_WRITTEN = {plain + STROKE: letter for letter, plain in STROKED.items()} | {"i\u0307": "i"}
HEH, TEH_MARBUTA = "\u0647", "\u0629"


class Stems:
    """`known` has the terms that `term_for` has given lately, by word."""

    def __init__(self, language: str) -> None:
        with Unforkable():
            import Stemmer

        require_release("PyStemmer", Stemmer.version(), "3.1")
        # Without a cache of its own it runs no Python code, and so threads can share it.
        self._stem = Stemmer.Stemmer(LANGUAGES[language], 0).stemWord
        self._tag = language.upper()
        self.known: dict[bytes, bytes] = {}

    def term_for(self, word: bytes) -> bytes:
        """The language in capitals, which no word has, and the stem. `word` is folded, but still has its accents.

        The algorithms need those: without them, Russian and French lose many of their endings.
        """
        written = word.decode()
        for folded, letter in AS_WRITTEN.items() if not word.isascii() else ():
            written = written.replace(folded, letter)
        # Folding has made the Arabic feminine ending a heh, which the algorithm would take for a pronoun.
        written = written[:-1] + TEH_MARBUTA if written.endswith(HEH) else written
        stem = self._stem(ACCENTED.sub(lambda letter: normalize("NFC", letter[0]), written))
        return remember(self.known, word, (self._tag + ACCENT.sub("", SECOND.fold(stem))).encode(), KEPT_STEMS)


stems_of = cache(Stems)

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
    """`known` has the terms that `terms_for` has given lately, by word."""

    def __init__(self, language: str) -> None:
        with Unforkable():
            import Stemmer

        require_release("PyStemmer", Stemmer.version(), "3.1")
        # Without a cache of its own it runs no Python code, and so threads can share it.
        self._stem = Stemmer.Stemmer(LANGUAGES[language], 0).stemWord
        self._tag = language.upper()
        self.known: dict[bytes, tuple[bytes, ...]] = {}

    def terms_for(self, word: bytes) -> tuple[bytes, ...]:
        """The term of the word's stem; and that of the word without its accents, if that has another.

        `word` is folded, but still has its accents. Without them, Russian and French would lose many of their endings.
        """
        forms = [word.decode()] if word.isascii() else [word.decode(), ACCENT.sub("", word.decode())]
        return remember(self.known, word, tuple(dict.fromkeys(map(self._term_for, forms))), KEPT_STEMS)

    def _term_for(self, word: str) -> bytes:
        """The language in capitals, which no word has, and the stem."""
        for folded, letter in AS_WRITTEN.items() if not word.isascii() else ():
            word = word.replace(folded, letter)
        # Folding has made the Arabic feminine ending a heh, which the algorithm would take for a pronoun.
        word = word[:-1] + TEH_MARBUTA if word.endswith(HEH) else word
        stem = self._stem(ACCENTED.sub(lambda letter: normalize("NFC", letter[0]), word))
        return (self._tag + ACCENT.sub("", SECOND.fold(stem))).encode()


stems_of = cache(Stems)

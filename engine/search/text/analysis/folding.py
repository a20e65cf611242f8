"""Making the spellings of a word equal: each character is replaced, and then some neighbours are put together."""

import re
from collections.abc import Callable

# Folded text never has this character, since control characters become spaces.
UNSEEN = "\0"
# Scripts that are written without spaces: Thai and Lao, Myanmar, jamo, Khmer, kana and Han, Hangul, and more Han. All
# characters from U+20000 to U+3FFFF, which are Han too, count as well.
UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1100, 0x11FF),
    (0x1780, 0x17FF),
    (0x2E80, 0x9FFF),
    (0xAC00, 0xD7FF),
    (0xF900, 0xFAFF),
)
# The parts of a Hangul syllable, and a kana with its voicing mark.
SYLLABLES = (
    "[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?|[\uac00-\ud7a3][\u11a8-\u11c2]|[\u3041-\u30fd][\u3099\u309a]"
)

Blocks = tuple[tuple[int, int], ...]
# The start and the stop of some characters in a text.
Span = tuple[int, int]


def within(code: int, blocks: Blocks) -> bool:
    return any(first <= code <= last for first, last in blocks)


class _Table(dict[int, str]):
    """What each character seen so far folds to, and UNSEEN for the others.

    No Python code may run inside `str.translate`. A signal handler could raise a LookupError there, which `translate`
    would take to mean that the character stays as it is. So a built-in method, which ignores the code, gives UNSEEN.
    """

    __missing__ = UNSEEN.format


class TextFolding:
    """`compose` puts neighbours together in text that has been through `fold_one`. It changes only `clusters`."""

    def __init__(
        self, fold_one: Callable[[int], str], clusters: re.Pattern[str], compose: Callable[[str], str]
    ) -> None:
        self._fold_one, self._clusters, self._compose, self._table = fold_one, clusters, compose, _Table()

    def fold(self, text: str) -> str:
        plain = text.translate(self._table)
        if UNSEEN in plain:
            for code in map(ord, set(text)):
                if code not in self._table:
                    self._table[code] = self._fold_one(code)
            plain = text.translate(self._table)
        return self._compose(plain)

    def fold_with_origins(self, text: str) -> tuple[bytes, list[Span]]:
        """The folded text as UTF-8, and for each of its bytes the characters of `text` that it came from."""
        self.fold(text)
        origins: list[Span] = []
        for at, character in enumerate(text):
            if size := len(self._table[ord(character)]):
                origins += [(at, at + 1)] * size
            elif origins:
                # A mark that folds to nothing belongs to the letter before it.
                origins[-1] = origins[-1][0], at + 1
        pieces = list(text.translate(self._table))
        for cluster in self._clusters.finditer("".join(pieces)):
            (start, stop), composed = cluster.span(), self._compose(cluster[0])
            if len(composed) == stop - start:
                pieces[start:stop] = composed
            else:
                pieces[start:stop] = [composed, *[""] * (stop - start - 1)]
                origins[start] = origins[start][0], origins[stop - 1][1]
        encoded = [piece.encode() for piece in pieces]
        return b"".join(encoded), [origin for piece, origin in zip(encoded, origins, strict=True) for _ in piece]

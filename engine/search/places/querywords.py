"""Cutting a query into words, and putting together those that are left once its place is taken out."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from keyrange.extras import require
from keyrange.host.forks import Unforkable
from keyrange.search.text.analysis.first import FIRST
from keyrange.search.text.analysis.tokens import Analyzer

HAN = re.compile("([\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+)")
ANALYZER = Analyzer(2, [], 1, b"")
COMMAS = ",，、;；،"


class TextSpan(NamedTuple):
    start: int
    end: int

    def overlaps(self, other: "TextSpan") -> bool:
        return self.start < other.end and other.start < self.end

    def holds(self, other: "TextSpan") -> bool:
        return self.start <= other.start and other.end <= self.end


def plain(text: str) -> str:
    """The form in which phrases are compared: folded, with one space between words."""
    return " ".join(FIRST.fold(text).replace("'", "").split())


def spelling(name: str) -> str:
    """The form in which names are compared, so that "D.C." is "DC", and 臺北 is 台北."""
    return spellings(name)[0]


def spellings(name: str) -> tuple[str, str]:
    """That form, and the one with umlauts written out, as in "Muenchen"."""
    words: list[bytes] = []
    written_out: list[bytes] = []
    for role, term, place, next_place in ANALYZER.tokens(name.encode(errors="ignore")):
        if role == "word" or role == "character":
            words.append(term)
            written_out.append(term)
        elif role == "spelled" and next_place == place + 1:
            written_out[-1] = term
    return b"".join(words).decode(errors="ignore"), b"".join(written_out).decode(errors="ignore")


def phrases(listed: str) -> frozenset[str]:
    """Reads a list whose entries are parted by commas or lines."""
    return frozenset(filter(None, map(plain, re.split("[,\n]", listed))))


class QueryWords:
    """A query's `words`, which follow one another, and the `inner` ones inside long Chinese words."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[TextSpan] = []
        self.inner: list[TextSpan] = []
        for token in re.finditer(rf"[^\s{COMMAS}]+", text):
            at = token.start()
            for piece in filter(None, HAN.split(token[0])):
                if HAN.match(piece):
                    require("rjieba", "zh")
                    with Unforkable():
                        import rjieba

                    self.words += [TextSpan(at + start, at + end) for _, start, end in rjieba.tokenize(piece)]
                    self.inner += [TextSpan(at + start, at + end) for _, start, end in rjieba.tokenize(piece, "search")]
                else:
                    self.words.append(TextSpan(at, at + len(piece)))
                at += len(piece)

    def __getitem__(self, span: TextSpan) -> str:
        return self.text[span.start : span.end]

    def runs_from(self, at: int, most: int) -> list[TextSpan]:
        """The runs of up to `most` words that begin with the first word from `at` on, longest first."""
        words = [word for word in self.words if word.start >= at][:most]
        return [TextSpan(words[0].start, word.end) for word in reversed(words)]

    def runs_to(self, at: int, most: int) -> list[TextSpan]:
        """The runs of up to `most` words that end with the last word before `at`, longest first."""
        words = [word for word in self.words if word.end <= at][-most:]
        return [TextSpan(word.start, words[-1].end) for word in words]

    def has_comma(self, start: int, end: int) -> bool:
        return any(character in COMMAS for character in self.text[start:end])

    def ends_clause(self, span: TextSpan) -> bool:
        following = self.runs_from(span.end, 1)
        return not following or self.has_comma(span.end, following[0].start)

    def without(self, taken: Iterable[TextSpan]) -> str:
        left = list(self.text)
        for start, end in taken:
            left[start:end] = " " * (end - start)
        return " ".join(piece for start, end in self.words for piece in "".join(left[start:end]).split())

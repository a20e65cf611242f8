"""A search's text, or a synonym, as the words that were typed. A run of a script without spaces is one word here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from keyrange.search.text.analysis.stemming import stems_of
from keyrange.search.text.index import TextIndex

Terms = tuple[bytes, ...]


@dataclass(slots=True)
class TypedWord:
    """`terms` has the word's one term, or each character of a run. `stems` has one for each language."""

    terms: list[bytes]
    is_run: bool
    stems: list[bytes] = field(default_factory=list)


class Spelling(NamedTuple):
    """Another term for the words from `first` up to `stop`: joined, with an accent written out, or a further stem."""

    first: int
    stop: int
    term: bytes
    is_stem: bool


class TypedText:
    __slots__ = "spellings", "words"

    def __init__(self, index: TextIndex, text: bytes) -> None:
        self.words: list[TypedWord] = []
        self.spellings: list[Spelling] = []
        # By place, the number of the word there.
        numbers: list[int] = []
        for turn, language in enumerate(index.languages or [""]):
            tokens = index.analyzer.tokens(text, stems_of(language) if language else None)
            if turn == 0:
                numbers = self._read_words(tokens)
            for role, term, place, next_place in tokens:
                if role == "stem" and next_place == place + 1:
                    self.words[numbers[place]].stems.append(term)
                elif (is_stem := role.endswith("stem")) or (turn == 0 and role in ("joined", "spelled")):
                    self.spellings.append(Spelling(numbers[place], numbers[next_place - 1] + 1, term, is_stem))
            for role, term, place, _ in tokens:
                if role == "signed":
                    self.words[numbers[place]] = TypedWord([term], False)

    def _read_words(self, tokens: Iterable[tuple[str, bytes, int, int]]) -> list[int]:
        words, numbers = self.words, list[int]()
        for role, term, _, _ in tokens:
            if role == "word" or role == "character":
                numbers.append(len(words))
                words.append(TypedWord([term], role == "character"))
            elif role == "pair":
                # Its second character has just been taken for a word of its own.
                character = words.pop()
                words[-1].terms += character.terms
                numbers[-1] -= 1
        return numbers

    def forms(self, first: int, stop: int) -> list[Terms]:
        """The sequences of terms that stand for these words: as typed, as stems, and in other spellings."""
        words = self.words[first:stop]
        forms = [tuple(term for word in words for term in word.terms)]
        if any(word.stems for word in words):
            for turn in range(max(len(word.stems) for word in words)):
                forms.append(tuple(term for word in words for term in word.stems[turn : turn + 1] or word.terms))
        return forms + [(each.term,) for each in self.spellings if each.first == first and each.stop == stop]

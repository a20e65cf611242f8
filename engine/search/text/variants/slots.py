"""Working out what a record must have to match a search's text. docs/words.md gives these rules in words."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from keyrange.errors import InvalidInputError
from keyrange.limits import KEPT_OF_TERM, MAX_TERMS, MAX_VARIANTS
from keyrange.records.definition import SynonymGroups
from keyrange.search.arguments import Conditions
from keyrange.search.text.analysis.stopwords import STOP_WORDS
from keyrange.search.text.index import TextIndex
from keyrange.search.text.variants.synonyms import Synonyms
from keyrange.search.text.variants.typed import Terms, TypedText, TypedWord
from keyrange.search.tuning import (
    EXACT_POINTS,
    KINDRED_SHARE,
    LONGEST_WITH_TYPOS,
    NEAR_POINTS,
    ONE_TYPO_FROM,
    TWO_TYPOS_FROM,
    TYPO_POINTS,
)

DIGITS = b"0123456789"


class Variant(NamedTuple):
    """Terms that follow one another in a record. wording.pyx takes the fields by position.

    With `is_start`, the last need only start a word. With `edits`, the one term must have that many typos or fewer, but
    some. A variant for several words is in each of their slots. In a phrase it `covers` them from the first, and is 0
    in the others.
    """

    terms: Terms
    points: int = EXACT_POINTS
    share: float = 1.0
    is_start: bool = False
    edits: int = 0
    covers: int = 1


class Slot(NamedTuple):
    """The first variant is the word as it was typed. The slot's score counts `repeats` times."""

    variants: tuple[Variant, ...]
    is_required: bool
    repeats: int = 1

    @property
    def is_open(self) -> bool:
        """Whether the start of a word will do."""
        return any(each.is_start for each in self.variants)

    def rarity_terms(self) -> list[bytes]:
        """The commonest of these gives the slot its weight, so that a rare misspelling does not outweigh the word."""
        whole = [each.terms[0] for each in self.variants if len(each.terms) == 1 and not (each.is_start or each.edits)]
        return whole or list(self.variants[0].terms)


class Interpretation(NamedTuple):
    """`runs` are texts without spaces that a match must have; see `Wording.has_run`.

    If it `is_graded`, records rank by their variants' points before all else.
    """

    slots: list[Slot]
    runs: list[bytes]
    is_phrase: bool
    is_graded: bool

    def plain_terms(self) -> list[bytes] | None:
        """Its terms, if it asks for no more than those."""
        if self.runs or self.is_graded or (self.is_phrase and len(self.slots) > 1):
            return None
        if any(len(slot.variants) > 1 or slot.repeats > 1 for slot in self.slots):
            return None
        return [slot.variants[0].terms[0] for slot in self.slots]


def too_many_words() -> InvalidInputError:
    return InvalidInputError(f"the text of a search is limited to {MAX_TERMS} different words, or so many in a phrase")


def _edits_for(term: bytes) -> int:
    """Digits do not count, since a number with a typo is just another number."""
    letters = len(term.translate(None, DIGITS).decode()) if ONE_TYPO_FROM <= len(term) <= LONGEST_WITH_TYPOS else 0
    return (letters >= ONE_TYPO_FROM) + (letters >= TWO_TYPOS_FROM)


def _start(term: bytes, points: int) -> Variant:
    return Variant((term[:KEPT_OF_TERM],), points, 1.0, True)


class Interpreter:
    def __init__(self, index: TextIndex, synonyms: SynonymGroups) -> None:
        self._index, self._synonyms = index, Synonyms(index, synonyms)

    @cached_property
    def _stop_words(self) -> frozenset[bytes]:
        listed = " ".join(STOP_WORDS.get(language, "") for language in self._index.languages)
        return frozenset(term for role, term, _, _ in self._index.analyzer.tokens(listed.encode()) if role == "word")

    def interpret(self, text: bytes, conditions: Conditions) -> Interpretation:
        typed, is_phrase, needs_all = (
            TypedText(self._index, text),
            conditions.match == "phrase",
            conditions.match != "any",
        )
        if len(typed.words) > MAX_TERMS and len({tuple(word.terms) for word in typed.words}) > MAX_TERMS:
            raise too_many_words()
        variants, count = [[Variant(tuple(word.terms))] for word in typed.words], 0
        for first, stop, variant in self._other_variants(typed, conditions.prefix, conditions.typos):
            if (count := count + stop - first) > MAX_VARIANTS:
                raise InvalidInputError(f"the words of a search are limited to {MAX_VARIANTS:,} synonyms and spellings")
            for number in range(first, stop):
                is_long = is_phrase and stop > first + 1
                variants[number].append(
                    variant._replace(covers=(stop - first) * (number == first)) if is_long else variant
                )
        ignored = [False] * len(variants) if is_phrase else self._ignored(typed.words)
        slots: list[Slot] = []
        runs = []
        for word, own, is_ignored in zip(typed.words, variants, ignored, strict=True):
            if word.is_run and len(own) == 1:
                slots += self._slots_of_run(word.terms, is_phrase, needs_all)
                if needs_all and not is_phrase and len(word.terms) > 2 and self._index.version > 1:
                    runs.append(b"".join(word.terms))
            elif not is_ignored or (conditions.prefix and word is typed.words[-1]):
                # What looks like a stop word may be the start of another word, or may not.
                slots.append(Slot(tuple(own), needs_all and not is_ignored))
        slots = slots if is_phrase or len(slots) < 2 else self._merged(slots)
        if len(slots) > MAX_TERMS:
            raise too_many_words()
        return Interpretation(slots, list(dict.fromkeys(runs)), is_phrase, conditions.prefix or conditions.typos)

    def _other_variants(self, typed: TypedText, prefix: bool, typos: bool) -> Iterator[tuple[int, int, Variant]]:
        """Each with the words that it stands for, from `first` up to `stop`."""
        words = typed.words
        for number, word in enumerate(words):
            is_open = prefix and number == len(words) - 1
            for stem in word.stems:
                yield number, number + 1, Variant((stem,), NEAR_POINTS, KINDRED_SHARE)
            if is_open and not word.is_run:
                yield number, number + 1, _start(word.terms[0], NEAR_POINTS)
            if typos and not word.is_run:
                yield from _with_typos(words, number, is_open)
        for first, stop, term, is_stem in typed.spellings:
            yield first, stop, Variant((term,), NEAR_POINTS, KINDRED_SHARE) if is_stem else Variant((term,))
            if prefix and stop == len(words) and not is_stem:
                yield first, stop, _start(term, NEAR_POINTS)
        for first, stop, forms in self._synonyms.of(typed):
            for form in forms:
                yield first, stop, Variant(form, NEAR_POINTS, KINDRED_SHARE)

    def _ignored(self, words: list[TypedWord]) -> list[bool]:
        """The stop words, unless there are no others: "The Who" must still be found."""
        stop_words = self._stop_words
        ignored = [word.terms[0] in stop_words for word in words]
        return [False] * len(words) if all(ignored) else ignored

    def _slots_of_run(self, characters: list[bytes], is_phrase: bool, needs_all: bool) -> list[Slot]:
        if is_phrase or len(characters) == 1:
            return [Slot((Variant((each,)),), needs_all) for each in characters]
        # Where a record has the run in pieces, it lacks the pairs across the cuts, but never the first or the last.
        pairs, has_pieces = [one + other for one, other in pairwise(characters)], self._index.version > 1
        return [
            Slot((Variant((pair,)),), needs_all and not (has_pieces and 0 < at < len(pairs) - 1))
            for at, pair in enumerate(pairs)
        ]

    def _merged(self, slots: list[Slot]) -> list[Slot]:
        """Each once, and sorted, so that scores are summed in one order however the text was worded."""
        merged: dict[tuple[Variant, ...], Slot] = {}
        for slot in slots:
            if (same := merged.get(slot.variants)) is not None:
                # Without a language, "the" and "of" would be the words that a question repeats.
                repeats = same.repeats + bool(self._index.languages)
                slot = Slot(slot.variants, slot.is_required or same.is_required, repeats)
            merged[slot.variants] = slot
        return sorted(merged.values())


def _with_typos(words: list[TypedWord], number: int, is_open: bool) -> Iterator[tuple[int, int, Variant]]:
    term = words[number].terms[0]
    if edits := _edits_for(term):
        yield number, number + 1, Variant((term,), TYPO_POINTS, 1.0, is_open, edits)
        # A space may be missing between any two of its letters.
        for at in range(1, len(term)):
            if term[at] & 0xC0 != 0x80:
                yield number, number + 1, Variant((term[:at], term[at:]), TYPO_POINTS)
                if is_open:
                    yield number, number + 1, Variant((term[:at], term[at:]), TYPO_POINTS - 1, 1.0, True)
    # Or the space before it may be one too many. That typo is shared by two slots, which each lose half of its cost.
    if number and not words[number - 1].is_run and _edits_for(joined := words[number - 1].terms[0] + term):
        yield number - 1, number + 1, Variant((joined,), NEAR_POINTS)
        if is_open:
            yield number - 1, number + 1, _start(joined, NEAR_POINTS - 1)

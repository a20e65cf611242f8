"""Working out what a record must have to match a search's text. docs/words.md gives these rules in words."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from unicodedata import category

from keyrange.errors import InvalidInputError
from keyrange.limits import KEPT_OF_TERM, MAX_TERMS, MAX_VARIANTS
from keyrange.records.definition import SynonymGroups
from keyrange.search.arguments import Conditions
from keyrange.search.text.analysis.second import NUMERO
from keyrange.search.text.analysis.stopwords import STOP_WORDS
from keyrange.search.text.index import TextIndex
from keyrange.search.text.variants.synonyms import Synonyms
from keyrange.search.text.variants.typed import Terms, TypedText, TypedWord
from keyrange.search.text.variants.unfinished import other_syllables, starts_of
from keyrange.search.tuning import (
    EXACT_POINTS,
    KINDRED_SHARE,
    LONGEST_WITH_TYPOS,
    NEAR_POINTS,
    ONE_TYPO_FROM,
    RARITY_TERMS,
    TWO_TYPOS_FROM,
    TYPO_POINTS,
)

DIGITS = b"0123456789"
PUNCTUATION = re.compile("[-.\u2013]\\s")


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
        # A cursor carries a weight for each.
        return whole[:RARITY_TERMS]


# A text without spaces, and the other characters that may stand for its last.
Run = tuple[bytes, bytes]


class Draft(NamedTuple):
    """A slot in the making. The first of a run's has the `run`, if records must be checked for that."""

    variants: list[Variant]
    is_required: bool
    run: Run | None = None


# A variant with the words that it stands for: those from the first number up to the second.
Covering = tuple[int, int, Variant]


class Interpretation(NamedTuple):
    """`runs` are texts without spaces that a match must have; see `Wording.has_run`. Each comes with the number of its
    first slot, and a record that fills that with a synonym need not have it.

    If it `is_graded`, records rank by their variants' points before all else.
    """

    slots: list[Slot]
    runs: list[tuple[Run, int]]
    is_phrase: bool
    is_graded: bool

    def plain_terms(self) -> list[bytes] | None:
        """Its terms, if it asks for no more than those."""
        if self.runs or self.is_graded or (self.is_phrase and len(self.slots) > 1):
            return None
        if any(len(slot.variants) > 1 or slot.repeats > 1 for slot in self.slots):
            return None
        if len({slot.is_required for slot in self.slots}) > 1:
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
        typed, match = TypedText(self._index, text), conditions.match
        if len(typed.words) > MAX_TERMS and len({tuple(word.terms) for word in typed.words}) > MAX_TERMS:
            raise too_many_words()
        stop_words = set() if match == "phrase" else self._stop_words_in(typed, conditions)
        drafts: list[Draft] = []
        # For each word, the number of its first slot.
        starts = [0]
        for number, word in enumerate(typed.words):
            is_open = conditions.prefix and number == len(typed.words) - 1
            if word.is_run:
                drafts += self._drafts_of_run(word.terms, match, is_open)
            # A stop word only helps to rank, as in "Vitamin A". Where any word will do, it would bring every record.
            elif number not in stop_words or match != "any":
                drafts.append(Draft([Variant((word.terms[0],))], match != "any" and number not in stop_words))
            starts.append(len(drafts))
        others = self._other_variants(typed, conditions.prefix, conditions.typos)
        _add_variants(drafts, ((starts[first], starts[stop], each) for first, stop, each in others), match == "phrase")
        slots = [Slot(tuple(each.variants), each.is_required) for each in drafts]
        slots = slots if match == "phrase" or len(slots) < 2 else self._merged(slots)
        if len(slots) > MAX_TERMS:
            raise too_many_words()
        runs = {(each.run, _place_of(each, slots)) for each in drafts if each.run}
        return Interpretation(slots, sorted(runs), match == "phrase", conditions.prefix or conditions.typos)

    def _other_variants(self, typed: TypedText, prefix: bool, typos: bool) -> Iterator[Covering]:
        words = typed.words
        for number, word in enumerate(words):
            is_open = prefix and number == len(words) - 1
            for stem in word.stems:
                yield number, number + 1, Variant((stem,), NEAR_POINTS, KINDRED_SHARE)
            for start in starts_of(word.terms[0]) if is_open and not word.is_run else ():
                yield number, number + 1, _start(start, NEAR_POINTS)
            if typos and not word.is_run:
                yield from _with_typos(words, number, is_open)
        for first, stop, term, is_stem in typed.spellings:
            yield first, stop, Variant((term,), NEAR_POINTS, KINDRED_SHARE) if is_stem else Variant((term,))
            if prefix and stop == len(words) and not is_stem:
                yield first, stop, _start(term, NEAR_POINTS)
        for first, stop, forms in self._synonyms.of(typed):
            for form in forms:
                yield first, stop, Variant(form, NEAR_POINTS, KINDRED_SHARE)

    def _stop_words_in(self, typed: TypedText, conditions: Conditions) -> set[int]:
        """Their numbers. A half of "AT&T" is none, nor is one with a synonym, nor any of "The Who"."""
        text, words = conditions.text or "", typed.words
        found = {number for number, word in enumerate(words) if word.terms[0] in self._stop_words}
        if found:
            # "Plan B. A house" may be initials, but its "a" is no half of a word.
            apart, changes = PUNCTUATION.subn(" ", text)
            spellings = (TypedText(self._index, apart.encode()) if changes else typed).spellings
            joined = [range(each.first, each.stop) for each in spellings if each.stop > each.first + 1]
            halves = set[int]().union(*joined).difference(*(each for each in joined if len(each) > 2))
            found = found.difference(halves, *(range(*each[:2]) for each in self._synonyms.of(typed)))
        # A № is the word "no", so that typing that finds it. But "№5" should find a plain 5 as well.
        if NUMERO in text and self._index.version > 1:
            found.update(number for number, word in enumerate(words) if word.terms == [b"no"])
        # Until something follows it, the "to" of "cafe to" may be the start of Toronto.
        if conditions.prefix and next((each for each in text[::-1] if category(each)[0] != "M"), "").isalnum():
            found.discard(len(words) - 1)
        return found if len(found) < len(words) else set()

    def _drafts_of_run(self, characters: list[bytes], match: str, is_open: bool) -> list[Draft]:
        by_pairs = match != "phrase" and len(characters) > 1
        terms = [one + other for one, other in pairwise(characters)] if by_pairs else characters
        drafts = [Draft([Variant((term,))], match != "any") for term in terms]
        endings = other_syllables(characters[-1]) if is_open else []
        before = characters[-2] if by_pairs else b""
        drafts[-1].variants.extend(Variant((before + each,), NEAR_POINTS) for each in endings)
        if match == "all" and len(characters) > 2 and self._index.version > 1:
            # Where a record has the run in pieces, it lacks the pairs across the cuts, but never the first or the last.
            drafts[1:-1] = [each._replace(is_required=False) for each in drafts[1:-1]]
            drafts[0] = drafts[0]._replace(run=(b"".join(characters), b"".join(endings)))
        return drafts

    def _merged(self, slots: list[Slot]) -> list[Slot]:
        """Each once, and sorted, so that scores are summed in one order however the text was worded."""
        merged: dict[frozenset[Variant], Slot] = {}
        for slot in slots:
            if (same := merged.get(key := frozenset(slot.variants))) is not None:
                # Without a language, "the" and "of" would be the words that a question repeats.
                repeats = same.repeats + bool(self._index.languages)
                slot = Slot(slot.variants, slot.is_required or same.is_required, repeats)
            merged[key] = slot
        return sorted(merged.values())


def _place_of(draft: Draft, slots: list[Slot]) -> int:
    """That of the slot which it has become, or has been merged into."""
    variants = set(draft.variants)
    return next(place for place, slot in enumerate(slots) if variants == set(slot.variants))


def _add_variants(drafts: list[Draft], variants: Iterable[Covering], is_phrase: bool) -> None:
    """These cover slots, not words."""
    count = 0
    for first, stop, variant in variants:
        if (count := count + stop - first) > MAX_VARIANTS:
            raise InvalidInputError(f"the words of a search are limited to {MAX_VARIANTS:,} synonyms and spellings")
        for number in range(first, stop):
            if is_phrase and stop > first + 1:
                variant = variant._replace(covers=stop - first if number == first else 0)
            drafts[number].variants.append(variant)


def _with_typos(words: list[TypedWord], number: int, is_open: bool) -> Iterator[Covering]:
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

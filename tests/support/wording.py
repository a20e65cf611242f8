"""What docs/words.md says that a search's words find, worked out from every record with none of the engine's logic.

It knows lower-case ASCII, ü, hyphens, spaces and Chinese, and English as the only language.
"""

import re
from collections import Counter, namedtuple
from functools import cache
from itertools import pairwise
from math import log

import Stemmer

from keyrange.search.text.analysis import stopwords

HAN = "[\u4e00-\u9fff]"
STOP_WORDS = set(stopwords.STOP_WORDS["en"].split())
# A term of a text: the places that it covers, and the characters.
Term = namedtuple("Term", "text first stop start end")
# One way to have some of a search's words. `count` is how many, from this one on, or 0 if it began at an earlier one.
Way = namedtuple("Way", "texts points share is_start edits count", defaults=[1, False, 0, 1])
english = cache(Stemmer.Stemmer("english").stemWord)


@cache
def distance(one, other):
    if not one or not other:
        return len(one + other)
    options = [distance(one[1:], other) + 1, distance(one, other[1:]) + 1]
    options.append(distance(one[1:], other[1:]) + (one[0] != other[0]))
    if len(one) > 1 and one[:2] == other[1::-1]:
        options.append(distance(one[2:], other[2:]) + 1)
    return min(options)


def spellings(word, stems):
    bare = word.replace("ü", "u")
    stemmed = ["~" + english(word).replace("ü", "u"), "~" + english(bare)] * stems
    return [*dict.fromkeys([bare, word.replace("ü", "ue"), *stemmed])]


def joins_of(parts):
    """(first, stop) of the parts that are joined: all, and single letters in a row, and any other two neighbours."""
    neighbours = [(at, at + 2) for at in range(len(parts) - 1) if len((parts[at] + parts[at + 1]).encode()) > 2]
    sizes = "".join("1" if len(part.encode()) == 1 else "-" for part in parts)
    neighbours += [initials.span() for initials in re.finditer("11+", sizes)]
    return [*dict.fromkeys([*neighbours, (0, len(parts))])] if len(parts) > 1 else []


@cache
def read(text, stems):
    """The terms of one value, and its length."""
    terms, place, length, before = [], 0, 0, None
    for found in re.finditer(f"{HAN}|[a-zü0-9]+(-[a-zü0-9]+)*", text):
        if re.match(HAN, found[0]):
            terms.append(Term(found[0], place, place + 1, *found.span()))
            if before:
                terms.append(Term(before[0] + found[0], place - 1, place + 1, before.start(), found.end()))
            place, length, before = place + 1, length + 1 + bool(before and before.end() == found.start()), found
            continue
        first, before = place, None
        parts = list(re.finditer("[^-]+", found[0]))
        for part in parts:
            span = found.start() + part.start(), found.start() + part.end()
            terms += [Term(each, place, place + 1, *span) for each in spellings(part[0], stems)]
            place, length = place + 1, length + 1
        for start, stop in joins_of([part[0] for part in parts]):
            span = found.start() + parts[start].start(), found.start() + parts[stop - 1].end()
            joined = spellings("".join(part[0] for part in parts[start:stop]), stems)
            terms += [Term(each, first + start, first + stop, *span) for each in joined]
    return terms, length


def allowed_edits(word):
    letters = len(re.sub("[0-9]", "", word))
    return (letters >= 5) + (letters >= 9)


@cache
def points_with_typos(word, term, edits, is_start):
    whole = distance(word, term)
    start = min(distance(word, term[:size]) for size in range(len(term) + 1)) if is_start else 9
    if term[0] == "~" or 0 in (whole, start):
        return 0
    return max((6 - 2 * whole) * (whole <= edits), (5 - 2 * start) * (start <= edits))


def occurrences(way, terms):
    """(points, first term, last term) for each place where one value has it."""
    if way.edits:
        graded = ((points_with_typos(way.texts[0], each.text, way.edits, way.is_start), each) for each in terms)
        return [(points, each, each) for points, each in graded if points]
    chains = [(None, None)]
    for number, text in enumerate(way.texts, 1):
        is_open = way.is_start and number == len(way.texts)
        fitting = [each for each in terms if (each.text.startswith(text) if is_open else each.text == text)]
        # Of the terms that could come next, the longest does.
        following = [
            (first or each, each)
            for first, last in chains
            for each in ([each for each in fitting if each.first == last.stop][-1:] if last else fitting)
        ]
        chains = following
    return [(way.points, first, last) for first, last in chains]


def has_in_pieces(run, texts, may_start_inside=True):
    for text in texts:
        for size in range(2, len(run) + 1):
            for found in re.finditer(f"(?=({' *'.join(run[:size])}))", text):
                starts = not re.match(HAN, text[found.start() - 1 : found.start()] if found.start() else "")
                ends = not re.match(HAN, text[found.end(1) :])
                if (starts or may_start_inside) and (size == len(run) or has_in_pieces(run[size:], texts, ends)):
                    return True
    return False


class Question:
    """`columns` has (weight, whether it is English) by name."""

    def __init__(self, columns, synonyms, text, match, prefix, typos):
        self.columns, self.match, self.is_graded = columns, match, prefix or typos
        self.stems = stems = any(is_english for _, is_english in columns.values())
        words, joins = self.words_of(text)
        others = []

        def add(first, stop, way):
            others.append((first, stop, way))

        for first, stop, word in [*((at, at + 1, word) for at, word in enumerate(words)), *joins]:
            for number, term in enumerate([] if re.match(HAN, word) else spellings(word, stems)):
                if number or stop > first + 1:
                    add(first, stop, Way((term,), 5, 0.9) if term[0] == "~" else Way((term,), 6))
                if prefix and stop == len(words) and term[0] != "~":
                    add(first, stop, Way((term,), 5, is_start=True))
        plain = [word.replace("ü", "u") for word in words]
        for at, word in enumerate(plain if typos else ()):
            is_open = prefix and at == len(words) - 1
            if not re.match(HAN, word) and allowed_edits(word):
                add(at, at + 1, Way((word,), 4, is_start=is_open, edits=allowed_edits(word)))
                for cut in range(1, len(word)):
                    for is_start in {False, is_open}:
                        add(at, at + 1, Way((word[:cut], word[cut:]), 4 - is_start, is_start=is_start))
            if at and not re.search(HAN, joined := plain[at - 1] + word) and allowed_edits(joined):
                for is_start in {False, is_open}:
                    add(at - 1, at + 1, Way((joined,), 5 - is_start, is_start=is_start))
        kept = {at for first, stop, _ in joins for at in range(first, stop)}
        kept -= {at for first, stop, _ in joins for at in range(first, stop) if stop > first + 2}
        kept |= {len(words) - 1} if prefix and text[-1].isalnum() else set()
        for first in range(len(words)):
            for stop in range(first + 1, len(words) + 1):
                own = self.forms(words[first:stop], [word for *span, word in joins if span == [first, stop]])
                groups = [{form for each in group for form in self.synonym_forms(each)} for group in synonyms]
                for form in set().union(*(group for group in groups if group & set(own))) - set(own):
                    add(first, stop, Way(form, 5, 0.9))
                    kept |= set(range(first, stop))
        optional = {at for at, word in enumerate(words) if stems and match != "phrase" and word in STOP_WORDS} - kept
        self.make_slots(words, others, optional if len(optional) < len(words) else set())

    @staticmethod
    def words_of(text):
        """The words, and (first, stop, joined) for those that hyphens join."""
        words, joins = [], []
        for found in re.finditer(f"{HAN}+|[a-zü0-9]+(-[a-zü0-9]+)*", text):
            parts = found[0].split("-")
            joins += [(len(words) + at, len(words) + to, "".join(parts[at:to])) for at, to in joins_of(parts)]
            words += parts
        return words, joins

    def forms(self, words, joined):
        as_typed, as_stems = [], []
        for word in words:
            as_typed += list(word) if re.match(HAN, word) else [word.replace("ü", "u")]
            as_stems += list(word) if re.match(HAN, word) else ["~" + english(word).replace("ü", "u")]
        whole = joined or (words if len(words) == 1 and not re.match(HAN, words[0]) else [])
        others = [(term,) for word in whole for term in spellings(word, self.stems)]
        return [tuple(as_typed), *[tuple(as_stems)] * self.stems, *others]

    def synonym_forms(self, text):
        words, joins = self.words_of(text)
        return self.forms(words, [word for *span, word in joins if span == [0, len(words)]])

    def make_slots(self, words, others, stop_words):
        """Each is (ways, whether it is required, how often it counts)."""
        needs_all, slots, starts, runs = self.match != "any", [], [0], []
        for at, word in enumerate(words):
            if re.match(HAN, word):
                parts = list(word) if self.match == "phrase" or len(word) == 1 else [*map("".join, pairwise(word))]
                runs += [(word, len(slots))] * (self.match == "all" and len(word) > 2)
                for place, part in enumerate(parts):
                    is_outer = self.match == "phrase" or place in (0, len(parts) - 1)
                    slots.append(([Way((part,), 6)], needs_all and is_outer))
            elif needs_all or at not in stop_words:
                slots.append(([Way((word.replace("ü", "u"),), 6)], needs_all and at not in stop_words))
            starts.append(len(slots))
        for first, stop, way in others:
            for at in range(starts[first], starts[stop]):
                count = (starts[stop] - starts[first]) * (at == starts[first])
                slots[at][0].append(way._replace(count=count) if self.match == "phrase" else way)
        # Each with the synonyms that can stand in for it.
        self.runs = [(run, slots[at][0][1:]) for run, at in runs]
        self.slots = [(own, required, 1) for own, required in slots]
        if self.match != "phrase":
            repeats = Counter(frozenset(own) for own, _ in slots)
            required = {frozenset(own) for own, is_required in slots if is_required}
            distinct = {frozenset(own): own for own, _ in slots}
            self.slots = [(own, key in required, repeats[key] if self.stems else 1) for key, own in distinct.items()]

    def values(self, record):
        """(column, weight, text, terms, length) for each text and tag."""
        for name, (weight, is_english) in self.columns.items():
            for text in record[name] if isinstance(record[name], list) else [record[name] or ""]:
                yield name, weight, text, *read(text, is_english)

    def phrases(self, terms):
        """Each as its (slot, first term, last term)."""
        chains = [(0, [])]
        for slot, (ways, _, _) in enumerate(self.slots):
            chains = [chain for chain in chains if chain[0] > slot] + [
                (slot + way.count, [*parts, (slot, first, last)])
                for reached, parts in chains
                if reached == slot
                for way in ways
                if way.count
                for _, first, last in occurrences(way, terms)
                if not parts or parts[-1][2].stop == first.first
            ]
        return [parts for _, parts in chains if parts]

    def scores(self, records):
        texts = {id: list(self.values(record)) for id, record in records.items()}
        lengths = {id: length for id, values in texts.items() if (length := sum(each[4] for each in values))}
        counts = Counter(term for values in texts.values() for term in {t.text for each in values for t in each[3]})
        average, found = max(1, sum(lengths.values())) / max(1, len(lengths)), {}
        for id, length in lengths.items():
            earned = [self.earned(slot, texts[id], counts, len(lengths), length / average) for slot in self.slots]
            if not any(earned) or any(slot[1] and not each for slot, each in zip(self.slots, earned, strict=True)):
                continue
            if not all(self.has_run(run, synonyms, texts[id]) for run, synonyms in self.runs):
                continue
            if self.match != "phrase" or any(self.phrases(each[3]) for each in texts[id]):
                points, relevance = map(sum, zip(*filter(None, earned), strict=True))
                found[id] = points + relevance / (1 + relevance) if self.is_graded else relevance
        return found

    @staticmethod
    def has_run(run, synonyms, values):
        is_replaced = any(occurrences(way, each[3]) for way in synonyms for each in values)
        return is_replaced or has_in_pieces(run, [each[2] for each in values])

    def earned(self, slot, values, counts, total, relative_length):
        """The best (points, part of the score) of the slot's ways, or None."""
        ways, _, repeats = slot
        whole = [way.texts[0] for way in ways if len(way.texts) == 1 and not way.is_start and not way.edits]
        commonest = max(counts[term] for term in whole)
        weight, options = log(1 + (total - commonest + 0.5) / (commonest + 0.5)) * repeats, []
        for way in ways:
            frequencies = Counter()
            for _, column_weight, _, terms, _ in values:
                for points, first, _ in occurrences(way, terms):
                    frequencies[points, first.text] += column_weight
            for (points, _), frequency in frequencies.items():
                part = weight * 2.2 * frequency / (frequency + 1.2 * (0.25 + 0.75 * relative_length))
                options.append((points if self.is_graded else 1, way.share * part))
        return max(options, default=None)

    def highlights(self, record):
        found = {}
        for name, _, _, terms, _ in self.values(record):
            matches = [
                (slot, first, last)
                for slot, (ways, _, _) in enumerate(self.slots)
                for way in ways
                for _, first, last in occurrences(way, terms)
            ]
            if self.match == "phrase":
                matches = [part for parts in self.phrases(terms) for part in parts]
            ends = {}
            for slot, first, last in matches:
                ends[slot, first.start] = min(last.end, ends.get((slot, first.start), last.end))
            marked = {at for (_, start), end in ends.items() for at in range(start, end)}
            starts, stops = (sorted(at for at in marked if at + step not in marked) for step in (-1, 1))
            found.setdefault(name, []).append([(start, stop + 1) for start, stop in zip(starts, stops, strict=True)])
        return {
            name: spans if isinstance(record[name], list) else spans[0] for name, spans in found.items() if any(spans)
        }

"""The spans of a query that could name a place, and how firmly the words around each say that it does."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from keyrange.search.places import markers
from keyrange.search.places.everyday import EVERYDAY, SMALL_WORDS, SURROUNDINGS
from keyrange.search.places.querywords import HAN, QueryWords, TextSpan, plain

MAX_NAME_WORDS = 6
HIRAGANA = re.compile("[\u3041-\u309f]+")


class Tie(IntEnum):
    NONE = 0
    # By something that often has another meaning, such as "a" or a qualifier without a comma.
    DOUBTFUL = 1
    CLEAR = 2


class Marker(NamedTuple):
    """What stands on one side of a name. `edge` is its far end, which is the name's own if there is nothing."""

    edge: int
    tie: Tie = Tie.NONE
    inflects: bool = False


class Mention(NamedTuple):
    name: TextSpan
    before: Marker
    # The name lies inside a longer Chinese word.
    is_inner: bool


def own_position(query: QueryWords) -> list[TextSpan]:
    """The phrases that mean "near me"."""
    found = [TextSpan(*match.span()) for match in markers.JOINED_NEAR_ME.finditer(query.text)]
    for word in query.words:
        found += [run for run in query.runs_from(word.start, markers.LONGEST) if _is_own_position(query, run)]
    return found


def _is_own_position(query: QueryWords, run: TextSpan) -> bool:
    if plain(query[run]) not in markers.NEAR_ME:
        return plain(query[run]) in markers.LAST_NEAR_ME and run.start > 0 and not plain(query.text[run.end :])
    # "In der Nähe" means nearby, but not as the start of "in der Nähe von".
    longer = (each for each in query.runs_from(run.start, markers.LONGEST) if each.end > run.end)
    return not any(plain(query[each]) in markers.PREPOSITIONS for each in longer)


def mentions(query: QueryWords) -> Iterator[Mention]:
    text = query.text
    words = [word for word in query.words if plain(query[word])]
    starts = {word.start for word in words} | {match.end() for match in markers.JOINED_PREPOSITION.finditer(text)}
    joined = {at for at in range(1, len(text)) if markers.JOINED_POSTPOSITION.match(text, at) and text[at - 1].strip()}
    ends = sorted({word.end for word in words} | joined)
    names = set()
    for start in starts:
        if text[start : start + 1].strip():
            leading = before(query, start)
            for end in [end for end in ends if end > start][:MAX_NAME_WORDS]:
                names.add(name := TextSpan(start, end))
                if end in joined and TextSpan(start, end) not in words and _splits_word(query, name):
                    continue
                yield Mention(name, leading, is_inner=False)
    yield from (Mention(name, Marker(name.start), is_inner=True) for name in query.inner if name not in names)


def before(query: QueryWords, start: int) -> Marker:
    """The preposition that leads up to a name."""
    fillers = [run for run in query.runs_to(start, markers.LONGEST) if plain(query[run]) in markers.FILLERS]
    if fillers and (marker := before(query, fillers[0].start)).tie:
        return marker
    for run in query.runs_to(start, markers.LONGEST):
        phrase = plain(query[run])
        if query.has_comma(run.start, start) or query.text[run.end : start].strip():
            continue
        if phrase in markers.PREPOSITIONS or query[run].lower() in markers.ACCENTED_PREPOSITIONS:
            tie = Tie.CLEAR
        elif phrase in markers.DOUBTFUL_PREPOSITIONS:
            tie = Tie.DOUBTFUL
        elif phrase in markers.LINKS:
            return Marker(run.start)
        else:
            continue
        head = "".join(plain(query[word]) for word in query.runs_to(run.start, 1))
        if head in markers.COMPOUND_HEADS.get(query[run].lower(), ()) or (tie == Tie.DOUBTFUL and not head):
            tie = Tie(tie - 1)
        return Marker(run.start if tie else start, tie, phrase in markers.INFLECTING)
    joined = (match for match in markers.JOINED_PREPOSITION.finditer(query.text) if match.end() == start)
    for match in joined:
        # The 在 of 现在 (now) is no preposition.
        if not HAN.match(match[0]) or any(word.start == match.start() for word in query.words):
            return Marker(match.start(), Tie.CLEAR)
    return Marker(start)


def _splits_word(query: QueryWords, name: TextSpan) -> bool:
    """Whether what looks like a Japanese particle after `name` is part of a word, as in きのこ and 竹の子."""
    particle = markers.JOINED_POSTPOSITION.match(query.text, name.end)
    if particle is None or particle[0] not in ("の", "で"):
        return False
    rest, length = query.text[particle.end() :].partition(" ")[0], name.end - name.start
    if len(rest) == 1 and (length == 1 or HIRAGANA.match(rest)):
        return True
    return length < 3 and bool(HIRAGANA.fullmatch(query[name])) and (length == 1 or bool(HIRAGANA.match(rest)))


def after(query: QueryWords, name: TextSpan) -> Marker:
    """The postposition that follows a name, or a name and its qualifiers."""
    joined = markers.JOINED_POSTPOSITION.match(query.text, name.end)
    if joined and not _splits_word(query, name):
        return Marker(joined.end(), Tie.CLEAR)
    for run in query.runs_from(name.end, markers.LONGEST):
        if plain(query[run]) in markers.POSTPOSITIONS:
            return Marker(run.end, Tie.CLEAR)
    return Marker(name.end)


def has_rank(name: str) -> bool:
    """A word of two characters that ends in one, such as 超市 (supermarket), is not taken for a name with a rank."""
    return len(name) > 2 and name[-1] in markers.RANKS


def tie_of(query: QueryWords, mention: Mention) -> Tie:
    """How firmly a name without a qualifier is marked as a place."""
    name = query[mention.name]
    tie = max(mention.before.tie, after(query, mention.name).tie)
    if has_rank(name) and not mention.is_inner:
        return Tie.CLEAR
    following = query.runs_from(mention.name.end, 1)
    is_complete = (
        not following
        or query.has_comma(mention.name.end, following[0].start)
        or plain(query[following[0]]) in markers.NEXT_CLAUSE
        or not plain(query[following[0]])
        or tie > mention.before.tie
    )
    word = plain(name)
    if word not in EVERYDAY:
        return tie if tie == Tie.CLEAR or is_complete else Tie.NONE
    if tie != Tie.CLEAR or (word in SMALL_WORDS and not query.ends_clause(mention.name)):
        return Tie.NONE
    # A capital letter sets a name apart only if the preposition has none, as it has in "Tuna In Olive Oil".
    is_capital = name.istitle() and not query.text[mention.before.edge : mention.name.start].istitle()
    if word in SURROUNDINGS:
        return Tie.DOUBTFUL if is_capital and is_complete else Tie.NONE
    if is_complete:
        return Tie.CLEAR
    # In "parking near Best Buy" the name goes on.
    return Tie.DOUBTFUL if is_capital and query[following[0]].islower() else Tie.NONE

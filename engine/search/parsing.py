"""Splitting a typed query into what is wanted and where. The modules of places/ do the reading; this one decides."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from keyrange.errors import InvalidInputError
from keyrange.geo.point import Point
from keyrange.search.hit import Hit
from keyrange.search.places.everyday import EVERYDAY, SMALL_WORDS
from keyrange.search.places.markers import PREPOSITIONS
from keyrange.search.places.mentions import Tie, after, before, mentions, own_position, tie_of
from keyrange.search.places.namesakes import Gazetteer, Searchable, middle, population
from keyrange.search.places.qualifiers import qualified
from keyrange.search.places.querywords import QueryWords, TextSpan, plain

MAX_QUERY = 200


class ParsedQuery(NamedTuple):
    """`what` is text for `search`. `where` is the gazetteer's hit, or None if the query names no place."""

    what: str
    where: Hit | None


class NamedPlace(NamedTuple):
    """One way to read a query. `name` includes any qualifiers, and `taken` the markers on both sides as well."""

    place: Hit
    name: TextSpan
    taken: TextSpan
    tie: Tie
    is_inner: bool


def _known_without_mark(name: str, namesakes: list[Hit], places: Gazetteer) -> list[Hit]:
    """The namesakes that a name can stand for when nothing marks it as a place."""
    word = plain(name)
    if word in EVERYDAY or word.isdigit() or len(word) <= (2 if word.isascii() else 1):
        return []
    return [hit for hit in namesakes if name.isupper() or not places.is_obscure_code(name, hit)]


def _named_places(
    query: QueryWords, own: list[TextSpan], places: Gazetteer, origin: Point | None
) -> Iterator[NamedPlace]:
    for mention in mentions(query):
        name = query[mention.name]
        word = plain(name)
        tie, is_small = tie_of(query, mention), word in SMALL_WORDS or word in PREPOSITIONS
        # Van and LA are places only where nothing else can be meant.
        if (is_small and not (tie == Tie.CLEAR and query.ends_clause(mention.name))) or any(
            mention.name.overlaps(phrase) for phrase in own
        ):
            continue
        namesakes = places.called_by_small_word(name) if is_small else places.named(name)
        if tie and mention.before.inflects:
            namesakes = namesakes + places.uninflected(name)
        if not namesakes:
            continue
        namesakes, span, by_qualifier = qualified(query, mention.name, namesakes, places, bool(tie))
        if any(span.overlaps(phrase) for phrase in own):
            continue
        leading, following = before(query, span.start), after(query, span)
        if span != mention.name:
            tie = max(tie, by_qualifier, leading.tie, following.tie)
        else:
            namesakes = namesakes if tie else _known_without_mark(name, namesakes, places)
            if not (namesakes := places.without_towns_named_after(name, namesakes, origin)):
                continue
        taken = TextSpan(leading.edge, following.edge)
        yield NamedPlace(places.meant(namesakes, origin), span, taken, tie, mention.is_inner)


def _likeliest(readings: list[NamedPlace]) -> NamedPlace | None:
    """The most firmly marked. Of equals, whole words that are no part of a longer name, then the most populous."""

    def rank(reading: NamedPlace) -> tuple[Tie, bool, bool, float, int]:
        is_part = any(
            other.name != reading.name and other.name.holds(reading.name) and other.tie >= reading.tie
            for other in readings
        )
        return reading.tie, not reading.is_inner, not is_part, population(reading.place), reading.name.start

    return max(readings, key=rank, default=None)


def _finds_records(collection: Searchable | None, text: str) -> bool:
    if collection is None or not any(column.search for column in collection.columns):
        return False
    return bool(collection.search(text, limit=1))


def parse_query(
    text: str, gazetteer: Searchable, *, near: Any = None, collection: Searchable | None = None
) -> ParsedQuery:
    """Splits "coffee in Berlin" or "海淀区咖啡". The gazetteer is a collection whose searchable columns name places.

    `near` is the user's position, as a point in any form or as an area. With it, only a place that the text clearly
    names is taken. The same goes if the whole text finds records in `collection`, the one that will be searched.
    It costs a search of the gazetteer for each run of up to six words. docs/places.md has the rules.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be str, not {type(text).__name__}")
    if len(text) > MAX_QUERY:
        raise InvalidInputError(f"a query to parse is limited to {MAX_QUERY} characters")
    origin = None if near is None else middle(near)
    query = QueryWords(text)
    own = own_position(query)
    whole = query.without(own)
    best = _likeliest(list(_named_places(query, own, Gazetteer(gazetteer), origin)))
    if best is None or (not best.tie and (origin is not None or own)):
        return ParsedQuery(whole, None)
    if best.tie != Tie.CLEAR and _finds_records(collection, whole):
        return ParsedQuery(whole, None)
    return ParsedQuery(query.without([*own, best.taken]), best.place)

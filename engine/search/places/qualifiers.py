"""Narrowing the namesakes of a name by a larger place beside it, as in "Paris, Texas" and 北京朝阳区."""

from typing import NamedTuple

from keyrange.geo.point import Point
from keyrange.host.forks import Unforkable
from keyrange.search.hit import Hit
from keyrange.search.places.everyday import EVERYDAY, SMALL_WORDS
from keyrange.search.places.mentions import Tie
from keyrange.search.places.namesakes import Gazetteer, population, texts
from keyrange.search.places.querywords import HAN, QueryWords, TextSpan, plain, spelling
from keyrange.search.places.regions import REGIONS

MAX_QUALIFIER_WORDS, MAX_QUALIFIERS = 4, 3
# How far a town may be from the point of what qualifies it: a region, or else a city with or without a comma between.
REGION_M, CITY_M, DISTRICT_M = 1_000_000, 200_000, 50_000
# A record with more people, or with no figure, may be a region.
REGION_POPULATION = 5_000_000


class Qualified(NamedTuple):
    namesakes: list[Hit]
    # The name together with its qualifiers.
    span: TextSpan
    # How firmly the qualifiers alone show that this is a place.
    tie: Tie


def qualified(
    query: QueryWords, name: TextSpan, namesakes: list[Hit], gazetteer: Gazetteer, is_tied: bool
) -> Qualified:
    """`is_tied` says that a preposition or the like marks the name as a place."""
    found = Qualified(namesakes, name, Tie.NONE)
    is_ordinary = is_tied or plain(query[name]) not in EVERYDAY
    for _ in range(MAX_QUALIFIERS):
        start, end = found.span
        # Chinese and Japanese put the larger place first.
        beside = query.runs_to if HAN.match(query[name]) else query.runs_from
        for run in beside(start if HAN.match(query[name]) else end, MAX_QUALIFIER_WORDS):
            gap = sorted([*found.span, *run])[1:3]
            is_set_off = query.has_comma(*gap) or query[run].startswith("(")
            is_last = not plain(query.text[run.end :])
            if query.has_comma(*run) or not _may_qualify(query[run], is_set_off, is_last, is_tied):
                continue
            inside = _inside(query[run], found.namesakes, gazetteer)
            tie = Tie.CLEAR if is_set_off else Tie.DOUBTFUL if inside else Tie.NONE
            if not inside and (is_ordinary or spelling(query[run]) in REGIONS):
                inside = _nearest(query[run], found.namesakes, gazetteer, is_set_off)
            if inside:
                found = Qualified(inside, TextSpan(min(start, run.start), max(end, run.end)), max(found.tie, tie))
                break
        else:
            break
    return found


def _may_qualify(qualifier: str, is_set_off: bool, is_last: bool, is_tied: bool) -> bool:
    """Codes such as IN, OR and ME are words too, and a column may hold a word such as "city"."""
    word = plain(qualifier)
    if word in SMALL_WORDS or (len(word) <= 2 and word.isascii()):
        return bool(word) and (
            (is_last and (is_set_off or is_tied))
            or (qualifier.isupper() and (is_set_off or is_last or word not in SMALL_WORDS))
            or (word not in SMALL_WORDS and word not in EVERYDAY and spelling(word) in REGIONS)
        )
    return word not in EVERYDAY or is_set_off or spelling(word) in REGIONS


def _inside(qualifier: str, namesakes: list[Hit], gazetteer: Gazetteer) -> list[Hit]:
    """The namesakes that are in the place `qualifier`: by a column, by its shape, or by the table of regions."""
    wanted = spelling(qualifier)
    regions = REGIONS.get(wanted, [])
    labelled = [(hit, set(map(spelling, texts(hit, gazetteer.text_columns)))) for hit in namesakes]
    if stated := [hit for hit, labels in labelled if wanted in labels]:
        return stated
    points = [(hit, gazetteer.point(hit)) for hit in namesakes]
    geometries = [each for hit in gazetteer.named(qualifier) for each in gazetteer.geometries(hit)]
    if areas := [each for each in geometries if type(each) is not Point]:
        with Unforkable():
            from keyrange.geo.shapes import ExactTest  # It needs an extra, as a column of shapes does.

        tests = [ExactTest(area, None) for area in areas]
        return [hit for hit, point in points if point and any(test.of_point(point.lat, point.lon) for test in tests)]
    coded, bounded = [], []
    for (hit, labels), (_, point) in zip(labelled, points, strict=True):
        for region in regions:
            # The bounds keep the CA of California from matching a town in Canada.
            if not region.spellings.isdisjoint(labels) and (point is None or region.holds(point)):
                coded.append(hit)
            elif point is not None and region.holds(point):
                bounded.append(hit)
    return coded or bounded


def _nearest(qualifier: str, namesakes: list[Hit], gazetteer: Gazetteer, is_set_off: bool) -> list[Hit]:
    """The namesake nearest to the point of a larger place called `qualifier`, if that is near enough to be in it."""
    if plain(qualifier) in EVERYDAY:
        return []
    for larger in sorted(gazetteer.named(qualifier), key=population, reverse=True):
        if any(type(each) is not Point for each in gazetteer.geometries(larger)):
            continue  # Its shape has been found to hold none of them.
        size, origin = population(larger), gazetteer.point(larger)
        may_be_region = size >= REGION_POPULATION or not size
        reach = CITY_M if is_set_off else DISTRICT_M
        if may_be_region and (is_set_off or spelling(qualifier) in REGIONS):
            reach = REGION_M
        smaller = [hit for hit in namesakes if hit.id != larger.id and (not size or population(hit) <= size)]
        distances = [(gazetteer.distance(hit, origin), hit) for hit in smaller]
        if within := [pair for pair in distances if pair[0] <= reach]:
            return [min(within, key=lambda pair: pair[0])[1]]
    return []

"""A search box on one collection of real place names: each keystroke beside tantivy, facets, and unpublished loads."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice, starmap
from pathlib import Path
from statistics import fmean
from typing import Any

import tantivy

import keyrange
from keyrange import Box, Collection, Column, Point
from keyrange.search.tuning import ONE_TYPO_FROM, TWO_TYPOS_FROM
from keyrange.tools.bench.atlas import words_of
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Figure, Race, Result, median_figure
from keyrange.tools.bench.rounds import Contest, duel
from keyrange.tools.bench.timing import DisagreementError, each_time, is_keyrange_busy, mean_time, once, p99, wait_while
from keyrange.tools.geonames import other_names, places_by_country

NAMES_PER_ROUND, TOP, CHECKED, LOADED = 300, 10, 50, 500_000
# One name in this many is typed with a mistake.
MISTYPED = 3
COLUMNS = [Column("name", "text", search=True), Column("country", "text"), Column("location", "point")]

Records = list[tuple[str, dict[str, Any]]]


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    for title, has_other_names in ("names repeated", False), ("names in all languages", True):
        say(f"{title}: building")
        records = _records(plan.rows, has_other_names)
        with keyrange.open(folder / title, sync=False) as store:
            places = store.tenant("bench").create_collection("places", COLUMNS)
            places.load(records)
            store.compact()
            typist = Typist(plan, records)
            yield from _keystrokes(plan, title, places, FuzzyTantivy(folder / f"{title} peer", records), typist)
            if not has_other_names:
                yield from _facets(plan, places, typist)
    yield from _loads(plan, records[: plan.scaled(LOADED)])


def _records(count: int, has_other_names: bool) -> Records:
    """Each place comes several times, a little moved: under its one name, or under all those in spaced scripts."""
    others, chance = other_names() if has_other_names else {}, random.Random(0)
    named = [
        (name, country, place)
        for country, places in places_by_country().items()
        for place in places
        for name in dict.fromkeys([place.name, *others.get(place.id, ())])
        if max(name) < "\u0e00" and words_of(name)
    ]
    chance.shuffle(named)
    return [
        (
            f"{id:07}",
            {"name": name, "country": country, "location": Point(lat=place.lat * moved, lon=place.lon * moved)},
        )
        for id, (name, country, place) in enumerate(islice(cycle(named), count))
        for moved in [1 - chance.random() / 1000]
    ]


class Typist:
    """`typed` is what the box holds after each keystroke. `draw` takes new names, so that no answer can be kept."""

    def __init__(self, plan: Plan, records: Records) -> None:
        self._records, self._count, self._chance = records, plan.scaled(NAMES_PER_ROUND, 10), random.Random(1)
        self.draw()

    def draw(self) -> None:
        self.typed: list[str] = []
        self.spots: list[Point] = []
        for number, (_, record) in enumerate(self._chance.sample(self._records, self._count)):
            name = record["name"] if number % MISTYPED else self._mistyped(record["name"])
            typed = [name[:size] for size in range(1, len(name) + 1) if name[size - 1].isalnum()]
            self.typed += typed
            self.spots += [record["location"]] * len(typed)

    def _mistyped(self, name: str) -> str:
        at, letter = self._chance.randrange(len(name)), self._chance.choice(name)
        swapped = name[at : at + 2][::-1] + name[at + 2 :]
        return name[:at] + self._chance.choice([name[at + 1 :], letter + name[at:], letter + name[at + 1 :], swapped])


class FuzzyTantivy:
    """One merged segment. It is given the words as keyrange folds them, and looks for no missing or extra space."""

    def __init__(self, folder: Path, records: Records) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("name", stored=True, tokenizer_name="whitespace", index_option="freq")
        self._schema = builder.build()
        folder.mkdir()
        index = tantivy.Index(self._schema, str(folder))
        writer = index.writer(2_000_000_000, 1)
        for _, record in records:
            writer.add_document(tantivy.Document(name=" ".join(words_of(record["name"]))))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()

    def _query(self, word: str, is_last: bool) -> Any:
        letters = sum(not each.isdigit() for each in word)
        edits = (letters >= ONE_TYPO_FROM) + (letters >= TWO_TYPOS_FROM)
        if edits or is_last:
            return tantivy.Query.fuzzy_term_query(self._schema, "name", word, edits, True, is_last)
        return tantivy.Query.term_query(self._schema, "name", word, "freq")

    def top(self, words: Sequence[str]) -> list[Any]:
        queries = [self._query(word, number == len(words)) for number, word in enumerate(words, 1)]
        query = (
            queries[0]
            if len(words) == 1
            else tantivy.Query.boolean_query([(tantivy.Occur.Must, each) for each in queries])
        )
        return [self._searcher.doc(at) for _, at in self._searcher.search(query, TOP, count=False).hits]


def _timed(search: Callable[..., object], *arguments: Sequence[Any]) -> tuple[float, float]:
    times = each_time([(search, each) for each in zip(*arguments, strict=True)])
    return fmean(times), p99(times)


def _keystrokes(plan: Plan, title: str, places: Collection, peer: FuzzyTantivy, typist: Typist) -> Iterator[Result]:
    say(f"{title}: keystrokes")
    search = partial(places.search, prefix=True, typos=True)
    times = each_time([(search, (text,)) for text in typist.typed])
    detail = f"the slowest took {max(times) / 1000:.0f} ms"
    yield Figure(f"{title.capitalize()}: p99 of the first {len(times):,} keystrokes", p99(times), " µs", detail)
    for text in typist.typed[:CHECKED]:
        if len(search(text)) < len(peer.top(words_of(text))):
            raise DisagreementError(f"tantivy found more for {text!r}")
    turns = {
        OURS: lambda: _timed(search, typist.typed),
        "tantivy": lambda: _timed(peer.top, list(map(words_of, typist.typed))),
    }
    means, tails = Contest(plan, turns, before_round=typist.draw).play()
    yield Race.of("A keystroke, with prefix and typos", title, means).with_tails(tails)
    nearest = []
    for _ in range(plan.rounds):
        typist.draw()
        nearest.append(_timed(lambda text, spot: search(text, near=spot), typist.typed, typist.spots)[1])
    yield median_figure(f"{title.capitalize()}: p99 of a keystroke, nearest first", nearest, " µs", "")


def _facets(plan: Plan, places: Collection, typist: Typist) -> Iterator[Result]:
    say("facets")
    spots = list(dict.fromkeys(typist.spots))
    boxes = [
        Box(south=each.lat - 0.5, west=each.lon - 0.5, north=each.lat + 0.5, east=each.lon + 0.5) for each in spots
    ]
    long_enough = [text for text in typist.typed if len(text) >= 3]
    kinds: dict[str, list[dict[str, Any]]] = {
        "keystrokes": [{"text": text, "prefix": True, "typos": True} for text in typist.typed[::4]],
        "keystrokes from the third on": [{"text": text, "prefix": True, "typos": True} for text in long_enough[::4]],
        "one word": [{"text": words_of(text)[0]} for text in typist.typed[::4]],
        "no condition": [{}],
        "50 km around a place": [{"near": spot, "radius_m": 50_000} for spot in spots],
        "a box and a filter": [{"within": box, "where": {"country": {"ne": "DE"}}} for box in boxes],
    }

    def with_facets(asked: dict[str, Any]) -> object:
        return places.search(**asked, limit=0, facets=["country"], total=True)

    def counted(asked: dict[str, Any]) -> object:
        return places.count(**asked)

    def compared(kind: str, questions: list[dict[str, Any]]) -> Result:
        one, other = (partial(mean_time, [(each, (asked,)) for asked in questions]) for each in (with_facets, counted))
        return duel(plan, f"A facet and the total ÷ the count: {kind}", one, other)

    yield from starmap(compared, kinds.items())
    places.alter_column("country", index=True)
    wait_while(is_keyrange_busy)
    yield compared("no condition, with an index", [{}])


def _loads(plan: Plan, records: Records) -> Iterator[Result]:
    say("loads")
    plain = [(id, record | {"location": [record["location"].lat, record["location"].lon]}) for id, record in records]

    def load(published: bool | None) -> float:
        with plan.scratch("load") as path, keyrange.open(path, sync=False) as store:
            tenant = store.tenant("bench")
            if published is None:
                work = partial(tenant.table("places", keys="str", values="msgpack").load, plain)
            else:
                work = partial(tenant.create_collection("places", COLUMNS, published=published).load, records)
            return (once(work) + once(partial(wait_while, is_keyrange_busy))) / len(records)

    for name, published in ("an unpublished", False), ("a published", True):
        yield duel(plan, f"Loading {name} collection ÷ a table", partial(load, published), partial(load, None))

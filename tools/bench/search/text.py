"""Several words, whole questions and their counts, beside tantivy."""

import gzip
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any

import tantivy

from keyrange import Collection, Column
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import Figure, Result, compared_once, missing
from keyrange.tools.bench.search import corpus
from keyrange.tools.bench.search.states import COMPACTED, Answer, TwoStates

DOCUMENTS, QUESTIONS, TOP = 300_000, 60, 10
# Common words are drawn from these ranks by frequency.
COMMON = slice(5, 100)

# Its text, and the words of that.
Question = tuple[str, list[str]]


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    if not corpus.is_real():
        yield missing("Real text", "made-up words stand in for Debian's dict-gcide")
    for title, words in ("short texts", corpus.SHORT_WORDS), ("200-word texts", corpus.LONG_WORDS):
        texts = corpus.passages(plan.scaled(DOCUMENTS * corpus.SHORT_WORDS // words, 300), words)
        with closing(TextRaces(plan, folder, title, texts)) as races:
            yield from races.sizes()
            yield from races.of_words()
    if plan.questions is None:
        yield missing("A collection with questions", "name one with --questions")
        return
    with gzip.open(plan.questions) as file:
        given = json.load(file)
    texts = [_plain(f"{each['title']} {each['text']}") for each in given["documents"].values()]
    questions = [_question(_plain(each).split()) for each in given["queries"].values()]
    with closing(TextRaces(plan, folder, "questions", texts)) as races:
        yield from races.top("Top 10, any word of a whole question", questions, "any")
        yield from races.counts("Count of those", questions, "any")


def _plain(text: str) -> str:
    return " ".join(re.findall("[a-z0-9]+", text.lower()))


def _question(words: Sequence[str]) -> Question:
    return " ".join(words), list(dict.fromkeys(words))


class Tantivy:
    """One merged segment, with frequencies but no positions. Ids are indexed, as rewriting a document needs."""

    def __init__(self, folder: Path, records: list[tuple[str, dict[str, str]]]) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
        builder.add_text_field("text", stored=True, index_option="freq")
        builder.add_unsigned_field("nothing", fast=True)
        self._schema = builder.build()
        folder.mkdir()
        index = tantivy.Index(self._schema, str(folder))
        writer = index.writer(1_000_000_000, 1)
        for id, record in records:
            writer.add_document(tantivy.Document(id=id, text=record["text"]))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()
        self.index_size = sum(path.stat().st_size for path in folder.iterdir() if path.suffix != ".store")

    def _query(self, occur: Any, words: list[str]) -> Any:
        term, schema = tantivy.Query.term_query, self._schema
        return tantivy.Query.boolean_query([(occur, term(schema, "text", word, "freq")) for word in words])

    def top(self, occur: Any, asked: Question) -> Any:
        searcher = self._searcher
        return [searcher.doc(at) for _, at in searcher.search(self._query(occur, asked[1]), TOP, count=False).hits]

    def count(self, occur: Any, order_by_field: str | None, asked: Question) -> Any:
        """With a field to order by, it scores nothing."""
        found: Any = self._searcher.search(self._query(occur, asked[1]), 1, True, order_by_field)
        return found.count


OCCURS = {"all": tantivy.Occur.Must, "any": tantivy.Occur.Should}


class TextRaces:
    def __init__(self, plan: Plan, folder: Path, title: str, texts: list[str]) -> None:
        records = [(f"{number:07}", {"text": text}) for number, text in enumerate(texts)]
        self._plan, self._texts, self._peer = plan, texts, Tantivy(folder / title, records)
        self._ours = TwoStates(folder, title, [Column("text", "text", search=True)], records)

    def close(self) -> None:
        self._ours.close()

    def sizes(self) -> Iterator[Figure]:
        title = self._ours.title.capitalize()
        yield Figure(f"{title}: rewriting a record, with deferred work", self._ours.rewriting, " µs", "")
        for state, store in self._ours.stores.items():
            (index,) = (table for table in store.layout() if "/index " in table.table)
            on_disk = sum(extent.length for extent in index.extents) / 1e6
            live = on_disk if state == COMPACTED else index.compacted_size / 1e6
            figure = compared_once(f"{title}, {state}: index ÷ tantivy's", live, self._peer.index_size / 1e6, "MB")
            yield figure if state == COMPACTED else figure.noting(f"{on_disk:.1f} MB of files until they are merged")

    def of_words(self) -> Iterator[Result]:
        chance, count = random.Random(0), self._plan.scaled(QUESTIONS, 4)
        frequencies = Counter(word for text in self._texts for word in text.split())
        common = [word for word, _ in frequencies.most_common(COMMON.stop)][COMMON]

        def of_one_text(size: int) -> list[str]:
            while len(words := sorted(set(chance.choice(self._texts).split()))) < size:
                pass
            return chance.sample(words, size)

        for kind, draw in ("common words", partial(chance.sample, common)), ("words of one text", of_one_text):
            by_size = {size: [_question(draw(size)) for _ in range(count)] for size in range(2, 6)}
            mixed = [each for questions in by_size.values() for each in questions[: count // 4]]
            for match in OCCURS:
                for size in 2, 5:
                    yield from self.top(f"Top 10, {match} of {size} {kind}", by_size[size], match)
                yield from self.counts(f"Count, {match} of 2 to 5 {kind}", mixed, match)

    def top(self, work: str, questions: list[Question], match: str) -> Iterator[Result]:
        def ours(collection: Collection) -> Answer:
            return lambda asked: collection.search(asked[0], match=match)

        # tantivy rounds the lengths of texts, so its ten can be others.
        peers = {"tantivy": partial(self._peer.top, OCCURS[match])}
        return self._ours.race(self._plan, work, questions, ours, peers, lambda one, other: len(one) == len(other))

    def counts(self, work: str, questions: list[Question], match: str) -> Iterator[Result]:
        def ours(collection: Collection) -> Answer:
            return lambda asked: collection.count(asked[0], match=match)

        ways = {"tantivy": None, "tantivy, unscored": "nothing"}
        peers = {name: partial(self._peer.count, OCCURS[match], field) for name, field in ways.items()}
        return self._ours.race(self._plan, work, questions, ours, peers, eq)

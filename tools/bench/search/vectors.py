"""Exact and approximate search of embeddings, beside faiss's flat search, and with usearch's graph for comparison."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import faiss
import numpy

from keyrange import Collection, Column
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, Result, missing
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.search import embeddings
from keyrange.tools.bench.search.states import COMPACTED, Answer, TwoStates, ids_of
from keyrange.tools.bench.timing import mean_time, once

VECTORS, QUESTIONS, TIMED_EXACTLY, TOP = 300_000, 200, 20, 10
WANTED_RECALL = 0.95
# Scores that differ by less are a tie, which may go either way.
TIE = 1e-5


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    if not embeddings.are_real():
        yield missing(
            "A model for real embeddings", 'made-up ones stand in for dict-gcide and pip install ".[embeddings]"'
        )
    asked = plan.scaled(QUESTIONS, 5)
    found = embeddings.vectors(plan.scaled(VECTORS, 600) + asked)
    # The questions are passages from all over the text, which are not stored.
    chosen = numpy.random.default_rng(0).choice(len(found), asked, replace=False)
    questions, vectors = list(found[chosen]), numpy.delete(found, chosen, axis=0)
    truth = Truth(vectors, questions)
    faiss.omp_set_num_threads(1)
    flat = faiss.IndexFlatIP(embeddings.DIMS)
    flat.add(vectors)
    peers = {"faiss flat": lambda question: flat.search(question[None], TOP)}
    column = Column("vector", "vector", dims=embeddings.DIMS, index=True)
    records = [(f"{number:06}", {"vector": vector}) for number, vector in enumerate(vectors)]

    def search(exact: bool, things: Collection) -> Answer:
        return lambda question: things.search(vector=question, exact=exact)

    def scores_agree(page: Any, theirs: Any) -> bool:
        return bool(numpy.allclose([hit.score for hit in page], theirs[0][0], atol=TIE))

    with closing(TwoStates(folder, "vectors", [column], records)) as stored:
        timed = questions[:TIMED_EXACTLY]
        yield from stored.race(plan, "Top 10, exact", timed, partial(search, True), peers, scores_agree)
        # Its answers are judged by their recall.
        yield from stored.race(plan, "Top 10, exact=False", questions, partial(search, False), peers, lambda *_: True)
        for state, things in stored.collections.items():
            recall = truth.recall([ids_of(search(False, things)(question)) for question in questions])
            yield Figure(f"Vectors, {state}: recall@10 with exact=False", 100 * recall, "%", f"{asked} questions")
        if find_spec("usearch") is None:
            yield missing("usearch", 'it needs pip install ".[embeddings]"')
        else:
            yield from _beside_usearch(plan, vectors, questions, truth, search(False, stored.collections[COMPACTED]))


class Truth:
    def __init__(self, vectors: Any, questions: list[Any]) -> None:
        self._vectors, self._questions = vectors, questions
        self._tenth_best = [numpy.partition(vectors @ question, -TOP)[-TOP] for question in questions]

    def recall(self, answers: list[Any]) -> float:
        """The share of the hits that belong among the ten nearest."""
        rows = zip(answers, self._questions, self._tenth_best, strict=True)
        right = sum(int((self._vectors[ids] @ question >= least - TIE).sum()) for ids, question, least in rows)
        return right / (TOP * len(answers))


def _beside_usearch(plan: Plan, vectors: Any, questions: list[Any], truth: Truth, ours: Answer) -> Iterator[Figure]:
    """Its graph is in memory, and is searched with the least effort that reaches the recall."""
    from usearch.index import Index

    say("vectors: building usearch")
    graph = Index(ndim=embeddings.DIMS, metric="cos", dtype="bf16")
    seconds = once(partial(graph.add, numpy.arange(len(vectors)), vectors)) / 1e6

    def theirs(question: Any) -> Any:
        return graph.search(question, TOP, threads=1).keys

    for graph.expansion_search in 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512:
        if (recall := truth.recall([theirs(question) for question in questions])) >= WANTED_RECALL:
            break
    one, other = (partial(mean_time, [(each, (question,)) for question in questions]) for each in (theirs, ours))
    figure = duel(plan, "Vectors: usearch ÷ keyrange with exact=False", one, other)
    yield figure.noting(f"its recall@10 is {100 * recall:.1f}%, and its graph took {seconds:.0f} s on all cores")

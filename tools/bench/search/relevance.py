"""How well questions are answered: nDCG@10 on a collection that comes with judgements of what is relevant."""

import gzip
import json
from collections.abc import Iterator, Sequence
from math import log2
from pathlib import Path
from statistics import fmean
from typing import Any

import keyrange
from keyrange import Column
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, Result, missing
from keyrange.tools.bench.search import embeddings

TOP = 10


def ndcg(found: Sequence[str], relevant: Sequence[str]) -> float:
    gains = [1 / log2(rank + 2) for rank in range(TOP)]
    return sum(gain for gain, id in zip(gains, found, strict=False) if id in relevant) / sum(gains[: len(relevant)])


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    given: dict[str, Any] = {}
    if plan.questions is not None:
        with gzip.open(plan.questions) as file:
            given = json.load(file)
    if "relevant" not in given:
        yield missing("A collection with questions and their relevant documents", "name one with --questions")
        return
    documents, questions = (
        given["documents"],
        {id: text for id, text in given["queries"].items() if given["relevant"].get(id)},
    )
    texts = [f"{each['title']} {each['text']}" for each in documents.values()]
    vectors: dict[str, Any] = {}
    meanings: list[Any] = [None] * len(texts)
    if embeddings.has_model():
        say("embedding the documents and the questions")
        meanings = list(embeddings.embedded(texts))
        vectors = dict(zip(questions, embeddings.embedded(list(questions.values())), strict=True))
    else:
        yield missing("Vectors for the questions", 'they need pip install ".[embeddings]"')
    with keyrange.open(folder / "store", sync=False) as store:
        for language in None, "en":
            columns = [Column(name, "text", search=True, language=language) for name in ("title", "text")]
            meaning = Column("meaning", "vector", dims=embeddings.DIMS)
            papers = store.tenant("bench").create_collection(f"papers {language}", [*columns, meaning])
            papers.load(
                (id, {"title": each["title"], "text": each["text"], "meaning": vector})
                for (id, each), vector in zip(documents.items(), meanings, strict=True)
            )
            ways: dict[str, dict[str, dict[str, Any]]] = {
                f"words, language={language}": {id: {"text": text, "match": "any"} for id, text in questions.items()}
            }
            if language and vectors:
                ways["vectors alone"] = {id: {"vector": vector} for id, vector in vectors.items()}
                ways["both, fused"] = {
                    id: {"text": questions[id], "vector": vectors[id], "rank": "fusion"} for id in vectors
                }
            for way, asked in ways.items():
                found = {id: [hit.id for hit in papers.search(**each)] for id, each in asked.items()}
                mean = fmean(ndcg(ids, given["relevant"][id]) for id, ids in found.items())
                yield Figure(f"nDCG@10: {way}", 100 * mean, "%", f"{len(found)} questions")

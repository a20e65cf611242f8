"""Vectors for the suite: a model's embeddings of the corpus where it can be run, and otherwise made-up ones."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy

from keyrange.tools.bench.plan import say
from keyrange.tools.bench.search import corpus

# The ONNX build of sentence-transformers/all-MiniLM-L6-v2.
MODEL, DIMS = "Xenova/all-MiniLM-L6-v2", 384
NEEDED = "huggingface_hub", "onnxruntime", "tokenizers"
# Embedding 300,000 passages takes a quarter of an hour, so they are kept between runs.
KEPT = Path.home() / ".cache" / "keyrange-bench"
# The dictionary has enough passages of about this many words.
WORDS = 12
BATCH = 64


def has_model() -> bool:
    return all(map(find_spec, NEEDED))


def are_real() -> bool:
    return corpus.is_real() and has_model()


def vectors(count: int) -> Any:
    """An array of `count` unit vectors."""
    if not are_real():
        return _made_up(count)
    path = KEPT / f"embeddings-{count}.npy"
    if not path.exists():
        say(f"embedding {count:,} passages, to be kept in {path}")
        found = embedded(corpus.passages(count, WORDS))
        KEPT.mkdir(parents=True, exist_ok=True)
        numpy.save(draft := path.with_name("draft.npy"), found)
        draft.rename(path)
    return numpy.load(path)


def embedded(texts: list[str]) -> Any:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokens = [tokenizer.encode(text) for text in texts]
    # Texts of one length need no padding, which would be most of the work.
    by_length: dict[int, list[int]] = {}
    for at, each in enumerate(tokens):
        by_length.setdefault(sum(each.attention_mask), []).append(at)
    found = numpy.empty((len(texts), DIMS), numpy.float32)
    for length, places in by_length.items():
        for start in range(0, len(places), BATCH):
            batch = places[start : start + BATCH]
            ids = numpy.array([tokens[at].ids[:length] for at in batch], numpy.int64)
            given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            found[batch] = model.run(None, given)[0].mean(axis=1)
    return _unit(found)


def _made_up(count: int) -> Any:
    """Clusters in a space of few dimensions, with noise. Pure noise would have no near neighbours to find."""
    chance, real = numpy.random.default_rng(0), numpy.float32
    centres = chance.standard_normal((1000, 48), real)
    hidden = centres[chance.integers(0, len(centres), count)] + chance.standard_normal((count, 48), real)
    return _unit(hidden @ chance.standard_normal((48, DIMS), real) + 3 * chance.standard_normal((count, DIMS), real))


def _unit(rows: Any) -> Any:
    return rows / numpy.linalg.norm(rows, axis=1, keepdims=True)

"""Where a hit's text matches a search. It needs only the hit's record, so it is the same on every kind of store."""

from collections.abc import Sequence
from typing import Any

from keyrange.search.hit import Hit
from keyrange.search.text.analysis.folding import Span, TextFolding
from keyrange.search.text.analysis.tokens import FOLDINGS
from keyrange.search.text.index import TextIndex
from keyrange.search.text.variants.slots import Interpretation
from keyrange.search.text.variants.wording import Wording


def add_highlights(
    index: TextIndex, asked: Interpretation, hits: Sequence[Hit], seconds: float | None, most: int | None
) -> None:
    wording, folding = Wording(asked, index.analyzer), FOLDINGS[index.version]
    if seconds is not None:
        wording.set_timeout(seconds)
    for hit in hits:
        found: dict[str, Any] = {}
        for position, column in enumerate(index.searched):
            value = hit.record.get(column.name)
            texts = value if isinstance(value, list) else [value]
            spans = [_spans(wording, folding, text, position) if isinstance(text, str) else [] for text in texts]
            if most is not None:
                spans = _cut(spans, most)
            if any(spans):
                found[column.name] = spans if isinstance(value, list) else spans[0]
        hit.highlights = found


def _cut(spans: list[list[Span]], most: int) -> list[list[Span]]:
    """The first `most` in all. Each of a column's tags keeps its list."""
    kept = []
    for own in spans:
        kept.append(own[:most])
        most -= len(kept[-1])
    return kept


def _spans(wording: Wording, folding: TextFolding, text: str, position: int) -> list[Span]:
    """In order, with those that touch made one."""
    folded, origins = (folding.fold(text).encode(), None) if text.isascii() else folding.fold_with_origins(text)
    spans: list[Span] = []
    for start, stop in wording.matches_in(folded, position):
        span = (start, stop) if origins is None else (origins[start][0], origins[stop - 1][1])
        if spans and span[0] <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], span[1])
        else:
            spans.append(span)
    return spans

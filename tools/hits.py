"""Printing the hits of a search as a table, with their highlights, total and facets."""

import json
from itertools import islice
from typing import Any

from keyrange import Hit, Page, Point
from keyrange.jsonform import value_to_json
from keyrange.tools.terminal import print_table, printable

SHOWN_CHARACTERS, SHOWN_VALUES = 36, 10
# How much of a long text is shown before its first match.
LEAD_IN = 10


def _shown(value: Any) -> str:
    if isinstance(value, Point):
        return f"{value.lat:.5f}, {value.lon:.5f}"
    plain = value_to_json(value)
    text = "" if plain is None else plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…"


def _marked(text: str, spans: list[tuple[int, int]]) -> str:
    for start, stop in reversed(spans):
        text = f"{text[:start]}«{text[start:stop]}»{text[stop:]}"
    is_hidden = spans and spans[0][0] > LEAD_IN and spans[0][1] + 2 >= SHOWN_CHARACTERS
    return "…" + text[spans[0][0] - LEAD_IN :] if is_hidden else text


def _cell(hit: Hit, name: str) -> str:
    value, spans = hit.record[name], (hit.highlights or {}).get(name)
    if spans is None:
        return _shown(value)
    return _shown(_marked(value, spans) if isinstance(value, str) else list(map(_marked, value, spans)))


def print_hits(hits: Page, names: list[str]) -> None:
    if hits:
        measures = [name for name in ("distance_m", "score") if getattr(hits[0], name) is not None]
        rows = (
            [hit.id]
            + [_cell(hit, name) for name in names]
            + [format(getattr(hit, name), ",.0f" if name == "distance_m" else ".3f") for name in measures]
            for hit in hits
        )
        print_table(["id", *names, *measures], rows, "<" * (1 + len(names)) + ">" * len(measures))
    elif not hits.total and not any((hits.facets or {}).values()):
        print("Nothing matches.")
        return
    if hits.total is not None:
        print(f"{hits.total:,} in all.")
    for name, counts in (hits.facets or {}).items():
        listed = [f"{_shown(value)} ({count:,})" for value, count in islice(counts.items(), SHOWN_VALUES)]
        rest = [f"and {len(counts) - SHOWN_VALUES:,} more"] * (len(counts) > SHOWN_VALUES)
        print(printable(f"By {name}: {', '.join(listed + rest) or 'no values'}"))

"""Printing the hits of a search as a table."""

import json
from collections.abc import Sequence
from typing import Any

from keyrange import Hit, Point
from keyrange.jsonform import value_to_json
from keyrange.tools.terminal import print_table

SHOWN_CHARACTERS = 36


def _shown(value: Any) -> str:
    if isinstance(value, Point):
        return f"{value.lat:.5f}, {value.lon:.5f}"
    plain = value_to_json(value)
    text = "" if plain is None else plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…"


def print_hits(hits: Sequence[Hit], names: list[str]) -> None:
    if not hits:
        print("Nothing matches.")
        return
    measures = [name for name in ("distance_m", "score") if getattr(hits[0], name) is not None]
    rows = (
        [hit.id]
        + [_shown(hit.record[name]) for name in names]
        + [format(getattr(hit, name), ",.0f" if name == "distance_m" else ".3f") for name in measures]
        for hit in hits
    )
    print_table(["id", *names, *measures], rows, "<" * (1 + len(names)) + ">" * len(measures))

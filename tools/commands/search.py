import re
from typing import Annotated, Any

import typer

from keyrange import Box, Point
from keyrange.jsonform import measures_of, record_to_json, summary_to_json
from keyrange.namedplace import with_named_place
from keyrange.tools.arguments import (
    CollectionName,
    Json,
    StorePath,
    TenantName,
    Where,
    open_store,
    parse_json,
    parse_where,
)
from keyrange.tools.hits import print_hits
from keyrange.tools.terminal import print_json

METRES = {"": 1, "m": 1, "km": 1000, "mi": 1609.344, "ft": 0.3048}
SHOWN_COLUMNS = 6


def search(
    store: StorePath,
    tenant: TenantName,
    collection: CollectionName,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Words to find.")] = None,
    near: Annotated[str | None, typer.Option(metavar="LAT,LON", help="Or a geohash.")] = None,
    radius: Annotated[str | None, typer.Option(help="Such as 500m, 5km or 3mi.")] = None,
    within: Annotated[str | None, typer.Option(help="SOUTH,WEST,NORTH,EAST, a geohash or GeoJSON.")] = None,
    gazetteer: Annotated[str | None, typer.Option(metavar="COLLECTION", help="Places that TEXT may name.")] = None,
    vector: Annotated[str | None, typer.Option(metavar="JSON", help="A list of numbers.")] = None,
    approximate: Annotated[bool, typer.Option("--approximate", help="Use the vector column's index.")] = False,
    where: Where = None,
    any_word: Annotated[bool, typer.Option("--any", help="One of the words is enough.")] = False,
    phrase: Annotated[bool, typer.Option("--phrase", help="The words must follow one another.")] = False,
    prefix: Annotated[bool, typer.Option("--prefix", help="The last word need only start a word.")] = False,
    typos: Annotated[bool, typer.Option("--typos", help="Longer words may have typos.")] = False,
    fusion: Annotated[bool, typer.Option("--fusion", help="Rank by TEXT and --vector together.")] = False,
    facets: Annotated[list[str] | None, typer.Option("--facet", metavar="COL", help="Count by it. Repeatable.")] = None,
    total: Annotated[bool, typer.Option("--total", help="Also print how many match.")] = False,
    highlight: Annotated[bool, typer.Option("--highlight", help="Mark the matches.")] = False,
    order_by: Annotated[list[str] | None, typer.Option(metavar="COL", help="-COL descends. Repeatable.")] = None,
    columns: Annotated[list[str] | None, typer.Option("--column", help="Show only this. Repeatable.")] = None,
    limit: Annotated[int, typer.Option(min=0)] = 10,
    count: Annotated[bool, typer.Option("--count", help="Print how many match.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Print the plan.")] = False,
    as_json: Json = False,
) -> None:
    """Find records by place, keyword, vector and filter."""
    if any_word and phrase:
        raise typer.BadParameter("give either --any or --phrase")
    conditions: dict[str, Any] = {
        "prefix": prefix,
        "typos": typos,
        "rank": "fusion" if fusion else None,
        "near": near if near is None or _is_geohash(near) else Point(**_numbers(near, "--near", "lat", "lon")),
        "radius_m": None if radius is None else _metres(radius),
        "within": None if within is None else _area(within),
        "vector": None if vector is None else parse_json(vector, "--vector"),
        "exact": not approximate,
        "order_by": order_by,
    }
    if any_word or phrase:
        conditions["match"] = "any" if any_word else "phrase"
    with open_store(store) as opened:
        source = opened.tenant(tenant).collection(collection)
        conditions["where"] = parse_where(where, source)
        if gazetteer is not None and text is not None:
            places = opened.tenant(tenant).collection(gazetteer)
            conditions, _ = with_named_place(conditions | {"text": text}, places, source)
            text = conditions.pop("text")
        if explain or count:
            print_json(source.explain(text, limit=limit, **conditions) if explain else source.count(text, **conditions))
            return
        hits = source.search(
            text, columns=columns, limit=limit, facets=facets, total=total, highlight=highlight, **conditions
        )
        if as_json:
            for hit in hits:
                print_json({"id": hit.id, "record": record_to_json(hit.record), **measures_of(hit)})
            if summary := summary_to_json(hits):
                print_json(summary)
        else:
            telling = sorted(source.columns, key=lambda column: (not column.search, not column.index))
            print_hits(hits, columns or [each.name for each in telling if each.type != "vector"][:SHOWN_COLUMNS])


def _is_geohash(text: str) -> bool:
    """Digits alone are far likelier to be half a position."""
    return text.isalnum() and not text.isdigit()


def _numbers(text: str, option: str, *names: str) -> dict[str, float]:
    try:
        return dict(zip(names, map(float, text.split(",")), strict=True))
    except ValueError:
        raise typer.BadParameter(f"{option} takes {','.join(names).upper()}, not {text!r}") from None


def _area(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return parse_json(text, "--within")
    return text if _is_geohash(text) else Box(**_numbers(text, "--within", "south", "west", "north", "east"))


def _metres(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", text.strip().lower())
    if found is None or found[2] not in METRES:
        raise typer.BadParameter(f"--radius takes a distance such as 500m, 2.5km or 3mi, not {text!r}")
    return float(found[1]) * METRES[found[2]]

"""What the commands have in common: their arguments, and opening what those name."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import keyrange
from keyrange.jsonform import from_json, spelled_types

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="The store's folder.")]
TenantName = Annotated[str, typer.Argument(metavar="TENANT")]
CollectionName = Annotated[str, typer.Argument(metavar="COLLECTION")]
Where = Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as {"rating": {"gte": 4}}.')]
Encoding = Annotated[str, typer.Option(help="The file's encoding.", show_default="UTF-8")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NEGATIVE_NUMBER = re.compile(r"-[0-9][0-9.eE+-]*")


class CommandWithNumbers(TyperCommand):
    """Takes `-5` for an argument, and still refuses a mistyped option, which might otherwise be stored as a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.make_parser(ctx).parse_args(["0" if NEGATIVE_NUMBER.fullmatch(each) else each for each in args])
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)


def open_store(
    path: Path,
    *,
    create: bool = False,
    readonly: bool = True,
    auto_compact: bool = True,
    run_jobs: bool = False,
    timeout: float | None = None,
) -> "keyrange.Store | keyrange.ShardedStore":
    """Opens the store at `path`, be it plain or sharded."""
    opener = keyrange.open_sharded if keyrange.is_sharded(path) else keyrange.open
    return opener(path, create=create, readonly=readonly, auto_compact=auto_compact, run_jobs=run_jobs, timeout=timeout)


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"{option} takes JSON: {error}") from None


def parse_where(text: str | None, collection: keyrange.Collection) -> Any:
    where = None if text is None else parse_json(text, "--where")
    if text is not None and not isinstance(where, dict):
        raise typer.BadParameter('--where takes a JSON object, such as {"city": "Berlin"}')
    return from_json(spelled_types(collection.columns), where)

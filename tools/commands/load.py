from pathlib import Path
from typing import Annotated

import typer

from keyrange import InvalidInputError
from keyrange.tools.arguments import Encoding, Hex, Json, Keys, StorePath, TableName, TenantName, Values, table_to_fill
from keyrange.tools.notation import Notation
from keyrange.tools.pairfiles import open_lines, open_lmdb
from keyrange.tools.terminal import counted, print_json, progress_bar


def load(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="key<TAB>value lines, or - for stdin.")],
    from_lmdb: Annotated[bool, typer.Option("--from-lmdb", help="FILE is an LMDB folder or file.")] = False,
    db: Annotated[str | None, typer.Option(help="With --from-lmdb: the named database to read.")] = None,
    keys: Keys = None,
    values: Values = None,
    separator: Annotated[str, typer.Option(help="What ends the key.", show_default="tab")] = "\t",
    skip: Annotated[int, typer.Option(min=0, help="Lines to leave out at the top.")] = 0,
    encoding: Encoding = "utf-8-sig",
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Bulk-load pairs in any order: all of them, or none."""
    if db is not None and not from_lmdb:
        raise typer.BadParameter("--db goes with --from-lmdb")
    with (
        open_lmdb(file, db) if from_lmdb else open_lines(file, encoding, separator, skip) as source,
        table_to_fill(store, tenant, table, keys, values) as opened,
        progress_bar("Loading") as report,
    ):
        if from_lmdb and (opened.key_type, opened.value_type) != ("bytes", "bytes"):
            raise InvalidInputError("LMDB holds bytes, so the table's keys and values must be bytes too")
        try:
            opened.load(source.pairs(Notation(opened, as_hex), report))
        except (InvalidInputError, TypeError) as error:
            raise InvalidInputError(f"{file}, {source.place}: {error}. Nothing was loaded") from None
    if as_json:
        print_json({"rows": source.rows})
    else:
        print(f"Loaded {counted(source.rows, 'row')}.")

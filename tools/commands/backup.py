from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath
from keyrange.tools.terminal import print_json, printable, progress_bar


def backup(
    store: StorePath,
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    as_json: Json = False,
) -> None:
    """Copy a store, live or not, as it is at this moment. The copy is a store."""
    with keyrange.open(store, readonly=True) as opened, progress_bar("Copying") as report:
        opened.backup(destination, progress=report)
    if as_json:
        print_json({"path": str(destination.resolve())})
    else:
        print(f"Copied to {printable(str(destination))} and verified.")

from pathlib import Path
from typing import Annotated

import typer

from keyrange.tools.arguments import AnyStore, Json, on_any_store, open_store
from keyrange.tools.terminal import print_json, printable, progress_bar


@on_any_store
def backup(
    store: AnyStore,
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    as_json: Json = False,
) -> None:
    """Copy a store, live or not, as it is at this moment. The copy is a store; a cluster's is a sharded one."""
    with open_store(store) as opened, progress_bar("Copying") as report:
        opened.backup(destination, progress=report)
    if as_json:
        print_json({"path": str(destination.resolve())})
    else:
        print(f"Copied to {printable(str(destination))} and verified.")

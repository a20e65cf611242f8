from pathlib import Path
from typing import Annotated

import typer

from keyrange.tools.arguments import Json, StorePath, open_store
from keyrange.tools.inspection import Inspection, print_inspection
from keyrange.tools.inspection_page import render_page
from keyrange.tools.terminal import print_json, printable, progress_bar


def inspect(
    store: StorePath,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant, with every extent.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many tables to list. --json lists all.")] = 20,
    html: Annotated[Path | None, typer.Option(help="Write a page that draws each file as its ranges.")] = None,
    as_json: Json = False,
) -> None:
    """Show the files, each table's extents, and what compaction would win; largest tenants first."""
    with open_store(store) as opened, progress_bar("Measuring"):
        if tenant is not None:
            opened.tenant(tenant, create=False)
        inspection = Inspection(opened, tenant)
    if html is not None:
        html.write_text(render_page(inspection), encoding="utf-8", errors="replace")
    if as_json:
        print_json(inspection.as_json())
    elif html is None:
        print_inspection(inspection, top)
    else:
        print(f"Wrote {printable(str(html))}.")

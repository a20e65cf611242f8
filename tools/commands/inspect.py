from pathlib import Path
from typing import Annotated

import typer

from keyrange.tools.arguments import Json, StorePath, open_store
from keyrange.tools.inspection import Inspection
from keyrange.tools.inspection_page import render_page
from keyrange.tools.inspection_text import print_inspection
from keyrange.tools.terminal import print_json, printable, progress_bar


def inspect(
    store: StorePath,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant, with every extent.")] = None,
    top: Annotated[
        int, typer.Option(min=1, help="How many tenants, collections and tables to list. --json lists all.")
    ] = 20,
    html: Annotated[Path | None, typer.Option(help="Write a page that draws each file as its ranges.")] = None,
    as_json: Json = False,
) -> None:
    """Show volumes and segments, what each tenant and collection holds, what compaction would win, and problems."""
    with open_store(store) as opened, progress_bar("Measuring"):
        inspection = Inspection(opened, tenant)
        damaged = any(problem.tenant == tenant for problem in inspection.survey.problems)
        if tenant is not None and not (inspection.tenants or inspection.survey.reclaim_wins or damaged):
            # A name that has left no trace may be mistyped, in which case this raises.
            opened.tenant(tenant, create=False)
    if html is not None:
        html.write_text(render_page(inspection), encoding="utf-8", errors="replace")
    if as_json:
        print_json(inspection.as_json())
    elif html is None:
        print_inspection(inspection, top)
    else:
        print(f"Wrote {printable(str(html))}.")

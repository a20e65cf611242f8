from typing import Annotated

import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath
from keyrange.tools.terminal import print_json, printable, progress_bar


def repair(
    store: StorePath,
    past: Annotated[bool, typer.Option("--past", help="Change nothing; show the reports of earlier repairs.")] = False,
    as_json: Json = False,
) -> None:
    """Rebuild a damaged store from what is readable. Exits 1 if anything is lost."""
    if past:
        reports = keyrange.past_repairs(store)
        for report in reports:
            _show(report, as_json)
        if not (reports or as_json):
            print("The store has no report of a repair.")
        return
    with progress_bar("Repairing"):
        report = keyrange.repair(store)
    _show(report, as_json)
    if report.lost:
        raise typer.Exit(1)


def _show(report: "keyrange.RepairReport", as_json: bool) -> None:
    found, lost, originals = report
    if as_json:
        listed = {"found": [each._asdict() for each in found], "lost": [each._asdict() for each in lost]}
        print_json({**listed, "originals": originals})
    elif not found:
        print("The store is sound; nothing was changed.")
    else:
        for label, problems in ("Found", found), ("Lost", lost):
            for problem in problems:
                print(f"{label}: {printable(problem.message)}")
        print(f"Repaired{'' if lost else ', and nothing is lost'}. The damaged files are kept in {originals}.")

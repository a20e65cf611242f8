import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath
from keyrange.tools.terminal import print_json, printable, progress_bar


def repair(store: StorePath, as_json: Json = False) -> None:
    """Rebuild a damaged store from what is readable. Exits 1 if anything is lost."""
    with progress_bar("Repairing"):
        found, lost, originals = keyrange.repair(store)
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
    if lost:
        raise typer.Exit(1)

import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath, open_store
from keyrange.tools.terminal import counted, print_json, printable, progress_bar, size


def verify(store: StorePath, as_json: Json = False) -> None:
    """Check every checksum, the order of keys, and Table.meta against the files. Exits 1 on damage."""
    try:
        with open_store(store) as opened, progress_bar("Verifying") as progress:
            report = opened.verify(progress=progress)
    except keyrange.CorruptionError as error:
        report = keyrange.VerifyReport([keyrange.Problem.from_error(error)], 0, 0, 0)
    if as_json:
        print_json({**report._asdict(), "problems": [problem._asdict() for problem in report.problems]})
    elif report.problems:
        for problem in report.problems:
            print(printable(problem.message))
        print(f"Found {counted(len(report.problems), 'problem')}. `engine repair` salvages what is readable.")
    else:
        print(f"Sound: {counted(report.ranges, 'range')}, {size(report.bytes)} in {counted(report.files, 'file')}.")
    if report.problems:
        raise typer.Exit(1)

import time
from typing import Annotated, NamedTuple

import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath, open_store
from keyrange.tools.terminal import counted, print_json, printable, progress_bar, size


class Footprint(NamedTuple):
    files: int
    file_bytes: int
    log_bytes: int

    def __str__(self) -> str:
        return f"{size(self.file_bytes)} in {counted(self.files, 'file')}, {size(self.log_bytes)} in the log"


def compact(
    store: StorePath,
    stepwise: Annotated[
        bool, typer.Option("--stepwise", help="Free dead bytes a volume at a time, which needs little spare disk.")
    ] = False,
    tenant: Annotated[
        str | None, typer.Option(help="Stepwise, and only this tenant's dead bytes. It may have been dropped.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Merge everything into one keyfile, one range per table; or stepwise, which exits 1 if anything is kept."""
    with open_store(store, readonly=False, auto_compact=False) as opened:
        if stepwise or tenant is not None:
            _reclaim_and_report(opened, tenant, as_json)
        else:
            compact_and_report(opened, as_json)


def _footprint(store: "keyrange.Store | keyrange.ShardedStore") -> Footprint:
    try:
        stats = store.stats()
    except keyrange.CorruptionError:
        # A survey takes longer, since it counts every table, but it gets past damage.
        survey = store.survey()
        return Footprint(len(survey.files), sum(file.size for file in survey.files), survey.log_bytes)
    return Footprint(len(stats.files), stats.file_bytes, stats.log_bytes)


def compact_and_report(store: "keyrange.Store | keyrange.ShardedStore", as_json: bool = False) -> None:
    before, started = _footprint(store), time.perf_counter()
    with progress_bar("Compacting") as progress:
        remains = store.compact(progress=progress)
    seconds, after = time.perf_counter() - started, _footprint(store)
    if as_json:
        problems = [problem._asdict() for problem in remains]
        print_json({"before": before._asdict(), "after": after._asdict(), "seconds": seconds, "problems": problems})
    else:
        won = before.file_bytes + before.log_bytes - after.file_bytes - after.log_bytes
        print(f"Before: {before}\nAfter:  {after}\nWon {size(max(won, 0))} in {seconds:.2f} s.")


def _reclaim_and_report(store: "keyrange.Store | keyrange.ShardedStore", tenant: str | None, as_json: bool) -> None:
    before, started = _footprint(store), time.perf_counter()
    with progress_bar("Reclaiming") as progress:
        report = store.reclaim(tenant, progress)
    seconds, after = time.perf_counter() - started, _footprint(store)
    if as_json:
        outcome = report._asdict() | {"problems": [problem._asdict() for problem in report.problems]}
        print_json({"before": before._asdict(), "after": after._asdict(), "seconds": seconds, **outcome})
    else:
        print(f"Before: {before}\nAfter:  {after}")
        print(f"Won {size(report.freed)} and wrote {size(report.written)} in {seconds:.2f} s.")
        # A mistyped name reclaims nothing, and must not be taken for a tenant that has been erased unnoticed.
        if tenant is not None and tenant not in store.tenants():
            print(printable(f"There is no tenant {tenant!r}: it has been dropped, or never existed."))
        for problem in report.problems:
            print(printable(problem.message))
        if damaged := [each for each in report.problems if each.file.endswith((".keyfile", ".segment"))]:
            print(f"Kept {counted(len(damaged), 'damaged range')}. `engine repair` salvages what is readable.")
    if report.problems:
        raise typer.Exit(1)

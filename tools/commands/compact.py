import time

from keyrange import AbstractStore
from keyrange.tools.arguments import Json, StorePath, open_store
from keyrange.tools.terminal import counted, print_json, progress_bar, size


def compact(store: StorePath, as_json: Json = False) -> None:
    """Merge everything into one keyfile, one range per table."""
    with open_store(store, readonly=False, auto_compact=False) as opened:
        compact_and_report(opened, as_json)


def compact_and_report(store: AbstractStore, as_json: bool = False) -> None:
    before, started = store.stats(), time.perf_counter()
    with progress_bar("Compacting") as report:
        store.compact(progress=report)
    seconds, after = time.perf_counter() - started, store.stats()
    states = {"before": before, "after": after}
    if as_json:
        figures = {
            name: {"files": len(stats.files), "file_bytes": stats.file_bytes, "log_bytes": stats.log_bytes}
            for name, stats in states.items()
        }
        print_json({**figures, "seconds": seconds})
        return
    for name, stats in states.items():
        files = counted(len(stats.files), "file")
        print(f"{name.title() + ':':8}{size(stats.file_bytes)} in {files}, {size(stats.log_bytes)} in the log")
    won = before.file_bytes + before.log_bytes - after.file_bytes - after.log_bytes
    print(f"Won {size(max(won, 0))} in {seconds:.2f} s.")

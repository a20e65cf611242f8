import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from keyrange import AbstractStore, is_standby
from keyrange.extras import require
from keyrange.tools.arguments import AnyStore, ClusterAddress, on_any_store, open_store
from keyrange.tools.commands.backups import ClientOptions, Interval, start_following


@on_any_store
def serve(
    store: AnyStore,
    host: Annotated[str, typer.Option(help="Anywhere but on loopback, put TLS in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256)] = min(4, os.cpu_count() or 1),
    tile_url: Annotated[str | None, typer.Option(help="Map tiles for the console, with {z}, {x} and {y}.")] = None,
    tile_credit: Annotated[str, typer.Option(help="Whom the map credits for them.")] = "",
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request, without its key.")] = False,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for a lock or a cluster, then 503.")] = 30,
    follow: Annotated[
        str | None, typer.Option(metavar="LOCATION", help="Keep STORE as a standby of the backups there.")
    ] = None,
    interval: Interval = "1s",
    option: ClientOptions = None,
    cors: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Let web pages of this origin, or * for any, call it.")
    ] = None,
    helpers: Annotated[int, typer.Option(min=0, max=64, help="Each worker's most processes for heavy calls.")] = 4,
    helper_memory: Annotated[int, typer.Option(min=256, metavar="MIB", help="What one of those may allocate.")] = 1024,
) -> None:
    """Serve a store or cluster over HTTP to holders of access keys, with a console at /. A standby is read-only."""
    require("uvicorn", "service")
    if isinstance(store, ClusterAddress) and follow is not None:
        raise typer.BadParameter("--follow keeps a folder as a standby, and cannot keep a cluster")
    options = {
        "tile_url": tile_url,
        "tile_credit": tile_credit,
        "cors": cors or (),
        "helpers": helpers,
        "helper_memory": helper_memory << 20,
    }
    with TemporaryDirectory(prefix="keyrange-metrics-") as metrics, ExitStack() as following:
        if follow is not None:
            assert isinstance(store, Path)
            # The workers only read the folder, and see each point as this process takes it.
            following.enter_context(start_following(store, follow, interval, option))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        from keyrange.service.server import run_server

        opener = partial(_open, store.resolve() if isinstance(store, Path) else store, timeout)
        try:
            run_server(opener, options, host, port, workers=workers, access_log=access_log)
        except SystemExit as failure:
            raise typer.Exit(1 if failure.code else 0) from None


def _open(store: AnyStore, timeout: float, run_jobs: bool) -> AbstractStore:
    if isinstance(store, ClusterAddress):
        return store.connect(timeout=timeout)
    return open_store(store, readonly=is_standby(store), run_jobs=run_jobs, timeout=timeout)

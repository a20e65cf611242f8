import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from keyrange import AbstractStore, is_standby
from keyrange.extras import require
from keyrange.tools.arguments import StorePath, open_store
from keyrange.tools.commands.backups import ClientOptions, Interval, start_following


def serve(
    store: StorePath,
    host: Annotated[str, typer.Option(help="Anywhere but on loopback, put TLS in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256)] = min(4, os.cpu_count() or 1),
    tile_url: Annotated[str | None, typer.Option(help="Map tiles for the console, with {z}, {x} and {y}.")] = None,
    tile_credit: Annotated[str, typer.Option(help="Whom the map credits for them.")] = "",
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request, without its key.")] = False,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds that a request may wait for a lock, then 503.")] = 30,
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
    """Serve a store over HTTP to holders of access keys, with a console at /. A standby is served read-only."""
    require("uvicorn", "service")
    options = {
        "tile_url": tile_url,
        "tile_credit": tile_credit,
        "cors": cors or (),
        "helpers": helpers,
        "helper_memory": helper_memory << 20,
    }
    with TemporaryDirectory(prefix="keyrange-metrics-") as metrics, ExitStack() as following:
        if follow is not None:
            # The workers only read the folder, and see each point as this process takes it.
            following.enter_context(start_following(store, follow, interval, option))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        from keyrange.service.server import run_server

        try:
            run_server(
                partial(_open, store.resolve(), timeout), options, host, port, workers=workers, access_log=access_log
            )
        except SystemExit as failure:
            raise typer.Exit(1 if failure.code else 0) from None


def _open(path: Path, timeout: float, run_jobs: bool) -> AbstractStore:
    return open_store(path, readonly=is_standby(path), run_jobs=run_jobs, timeout=timeout)

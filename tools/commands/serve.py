import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from keyrange import is_standby
from keyrange.extras import require
from keyrange.tools.arguments import StorePath, open_store
from keyrange.tools.commands.backups import ClientOptions, Interval, start_following

if TYPE_CHECKING:
    from fastapi import FastAPI

# Workers are new processes, and the environment is all that uvicorn passes on to them.
SETTINGS = "KEYRANGE_SERVE"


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
) -> None:
    """Serve a store over HTTP to holders of access keys, with a console at /. A standby is served read-only."""
    require("uvicorn", "service")
    with TemporaryDirectory(prefix="keyrange-metrics-") as metrics, ExitStack() as following:
        if follow is not None:
            # The workers only read the folder, and see each point as this process takes it.
            following.enter_context(start_following(store, follow, interval, option))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        os.environ[SETTINGS] = json.dumps([str(store.resolve()), tile_url, tile_credit, timeout])
        import uvicorn

        from keyrange.service import create_app

        # Once here, so that a bad option is one message and not a traceback from every worker.
        with open_store(store, timeout=timeout) as opened:
            create_app(opened, tile_url=tile_url)
        print(f"The console is at http://{f'[{host}]' if ':' in host else host}:{port}/", file=sys.stderr)
        try:
            uvicorn.run(
                f"{__name__}:worker", factory=True, host=host, port=port, workers=workers, access_log=access_log
            )
        except SystemExit as failure:
            raise typer.Exit(1 if failure.code else 0) from None


def worker() -> "FastAPI":
    from keyrange.service import create_app

    path, tile_url, tile_credit, timeout = json.loads(os.environ[SETTINGS])
    store = open_store(Path(path), readonly=is_standby(path), run_jobs=True, timeout=timeout)
    app = create_app(store, tile_url=tile_url, tile_credit=tile_credit)

    @asynccontextmanager
    async def closing_the_store(_: object) -> AsyncIterator[None]:
        with store:
            yield

    app.router.lifespan_context = closing_the_store
    return app

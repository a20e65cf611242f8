"""`engine backups ...`"""

import errno
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import keyrange
from keyrange.limits import MAX_SECONDS
from keyrange.tools.arguments import AnyStore, ClusterAddress, Json, StorePath, on_any_store, open_store
from keyrange.tools.terminal import counted, print_json, print_table, printable, progress_bar, size
from keyrange.tools.times import parse_duration, parse_point

app = typer.Typer(
    help="Incremental backups in a folder or a bucket; restoring and following them.", no_args_is_help=True
)
LocationName = Annotated[
    str, typer.Argument(metavar="LOCATION", help="A folder, or a URL such as s3://bucket/shop, gs://... or az://...")
]
ClientOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="NAME=VALUE", help="For the bucket's client, such as endpoint=https://..."),
]
Interval = Annotated[str, typer.Option(metavar="SECONDS", help="How often a standby looks for a new point.")]
# `save --every` with `--keep` prunes no more often than this, in seconds.
PRUNING_SECONDS = 3600


def _backups(location: str, options: list[str] | None) -> "keyrange.Backups":
    pairs = [each.partition("=") for each in options or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise typer.BadParameter("--option takes NAME=VALUE")
    if location.startswith("memory:"):
        raise typer.BadParameter("a location in memory would end with this command")
    return keyrange.Backups(location, **{name: value for name, _, value in pairs})


def _require_folder(store: AnyStore) -> None:
    # A Path has made one slash of a URL's two.
    if isinstance(store, Path) and store.parts and store.parts[0].endswith(":"):
        raise typer.BadParameter("the store's folder comes first, and the location second")


def _pause_of(text: str, name: str) -> float:
    if (seconds := parse_duration(text, name, "such as 0.5")) > MAX_SECONDS:
        raise typer.BadParameter(f"{name} cannot be infinite")
    return seconds


def _seconds_to_keep(text: str) -> float:
    return 0 if text == "0" else parse_duration(text, "--keep", "`inf`, or 0 for only the newest point")


def _as_json(point: "keyrange.BackupPoint") -> dict[str, Any]:
    problems = [each._asdict() for each in point.problems]
    return {"id": point.id, "time": point.time.isoformat(), "bytes_sent": point.bytes_sent, "problems": problems}


def _described(point: "keyrange.BackupPoint") -> str:
    return f"point {point.id}, of {point.time:%F %T} UTC"


@contextmanager
def _until_told_to_stop() -> Iterator[None]:
    """SIGTERM ends the block as Ctrl-C does, and either is the command's ordinary end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


@app.command()
@on_any_store
def save(
    store: AnyStore,
    location: LocationName,
    every: Annotated[str | None, typer.Option(metavar="SECONDS", help="Go on saving, this often.")] = None,
    keep: Annotated[str | None, typer.Option(metavar="DURATION", help="Then prune what is older.")] = None,
    take_over: Annotated[bool, typer.Option("--take-over", help="From the store that has saved there so far.")] = False,
    option: ClientOptions = None,
    as_json: Json = False,
) -> None:
    """Add a point, sending only what the location lacks. Exits with 1 if the store is damaged."""
    _require_folder(store)
    pause = None if every is None else _pause_of(every, "--every")
    backups, seconds = _backups(location, option), None if keep is None else _seconds_to_keep(keep)
    with open_store(store) as opened:
        if pause is not None:
            with _until_told_to_stop():
                _save_for_good(backups, opened, pause, seconds, take_over, as_json)
            return
        point = _save_once(backups, opened, seconds, take_over, as_json)
    if seconds is not None:
        with progress_bar("Pruning") as report:
            backups.prune(seconds, progress=report)
    if point.problems:
        raise typer.Exit(1)


def _save_once(
    backups: "keyrange.Backups", store: keyrange.AbstractStore, keep: float | None, take_over: bool, as_json: bool
) -> "keyrange.BackupPoint":
    with progress_bar("Saving") as report:
        try:
            point = backups.save(store, take_over=take_over, progress=report)
        except keyrange.StorageError as error:
            # Pruning usually comes after a save, but on a full disk no save succeeds without it.
            if keep is None or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            backups.prune(keep)
            point = backups.save(store, take_over=take_over, progress=report)
    if as_json:
        print_json(_as_json(point))
    else:
        damage = f" The store has {counted(len(point.problems), 'problem')}." * bool(point.problems)
        print(f"Saved {_described(point)}; sent {size(point.bytes_sent)}.{damage}")
    sys.stdout.flush()
    return point


def _save_for_good(
    backups: "keyrange.Backups",
    store: keyrange.AbstractStore,
    pause: float,
    keep: float | None,
    take_over: bool,
    as_json: bool,
) -> None:
    """What cannot be reached is tried again. A refusal, or a store that has been replaced, ends it."""
    next_prune = 0.0
    while True:
        started = time.monotonic()
        try:
            _save_once(backups, store, keep, take_over, as_json)
            # Only the first save takes over, or two savers would take the location from each other for good.
            take_over = False
            if keep is not None and started >= next_prune:
                backups.prune(keep)
                next_prune = started + min(PRUNING_SECONDS, keep / 10)
        except (keyrange.UnavailableError, keyrange.StorageError) as error:
            if isinstance(error, OSError) and error.errno == errno.ESTALE:
                raise
            print(f"warning: {printable(str(error))}; trying again", file=sys.stderr)
        time.sleep(max(0.0, started + pause - time.monotonic()))


@app.command("list")
def list_(
    location: LocationName,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")] = None,
    option: ClientOptions = None,
    as_json: Json = False,
) -> None:
    """List the points, oldest first."""
    with progress_bar("Listing"):
        points = _backups(location, option).points(last)
    if as_json:
        print_json(list(map(_as_json, points)))
    elif not points:
        print(f"There is no backup at {printable(location)}.")
    else:
        rows = (
            [str(each.id), each.time.isoformat(), size(each.bytes_sent), "damaged" * bool(each.problems)]
            for each in points
        )
        print_table(["point", "time", "sent", ""], rows, "><><")


@app.command()
@on_any_store
def restore(
    store: AnyStore,
    location: LocationName,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="A point's id, a time with its zone, or an age such as 24h. By default, now."
        ),
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this one, into the live STORE.")] = None,
    as_name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Into this tenant instead.")] = None,
    option: ClientOptions = None,
    as_json: Json = False,
) -> None:
    """Restore a point into STORE, an empty folder or cluster; or, with --tenant, replace one tenant's data in it."""
    _require_folder(store)
    backups, moment = _backups(location, option), None if at is None else parse_point(at)
    if tenant is None:
        if as_name is not None:
            raise typer.BadParameter("--as needs --tenant")
        opening = open_store(store) if isinstance(store, ClusterAddress) else nullcontext(store)
        with opening as target, progress_bar("Restoring") as report:
            point = backups.restore(target, moment, progress=report)
        # A cluster's addresses may hold a password.
        place = f"cluster {store.cluster}" if isinstance(store, ClusterAddress) else str(store)
        result, text = _as_json(point), f"Restored {_described(point)}, into {printable(place)}."
    elif isinstance(store, Path) and keyrange.is_standby(store):
        raise keyrange.InvalidInputError(f"{store} is a standby; restore the tenant in its source, or promote it first")
    else:
        with open_store(store, readonly=False) as opened, progress_bar("Restoring") as report:
            restored = backups.restore_tenant(opened, tenant, moment, as_name, progress=report)
            name, usage = restored.name, restored.usage()
        result = {"tenant": name, **usage._asdict()}
        text = f"Restored {counted(usage.records, 'record')} as tenant {printable(name)}."
    print_json(result) if as_json else print(text)


@app.command()
def verify(location: LocationName, option: ClientOptions = None, as_json: Json = False) -> None:
    """Read every byte that any point needs. Exits with 1 if there is damage."""
    with progress_bar("Verifying") as report:
        found = _backups(location, option).verify(progress=report)
    if as_json:
        print_json(
            {"problems": [each._asdict() for each in found.problems], "objects": found.files, "bytes": found.bytes}
        )
    else:
        for each in found.problems:
            print(printable(each.message))
        verdict = counted(len(found.problems), "problem") if found.problems else "no problems"
        print(f"Checked {counted(found.files, 'object')}, {size(found.bytes)}: {verdict}.")
    if found.problems:
        raise typer.Exit(1)


@app.command()
def prune(
    location: LocationName,
    keep: Annotated[str, typer.Option(metavar="DURATION", help="Such as 12h or 30d; 0 for only the newest.")] = "7d",
    option: ClientOptions = None,
    as_json: Json = False,
) -> None:
    """Delete the points that are older than --keep, and what only they need. The newest always stays."""
    backups = _backups(location, option)
    with progress_bar("Pruning") as report:
        pruned = backups.prune(_seconds_to_keep(keep), progress=report)
    if not any(pruned) and not backups.points(last=1):
        raise keyrange.NotFoundError(f"there is no backup at {backups.location}")
    if as_json:
        print_json(pruned._asdict())
    else:
        print(f"Deleted {counted(pruned.points, 'point')}, and freed {size(pruned.freed)}.")


def start_following(store: Path, location: str, interval: str, options: list[str] | None) -> keyrange.AbstractStore:
    _require_folder(store)
    with progress_bar("Fetching") as report:
        return _backups(location, options).follow(store, _pause_of(interval, "--interval"), progress=report)


@app.command()
def follow(store: StorePath, location: LocationName, interval: Interval = "1s", option: ClientOptions = None) -> None:
    """Keep STORE as a read-only standby that takes each new point, until this is stopped or STORE is promoted."""
    with _until_told_to_stop(), start_following(store, location, interval, option) as standby:
        print(f"Following {printable(location)} in {printable(str(store))}.", flush=True)
        while standby.lag is not None:
            time.sleep(0.2)
        print("It has been promoted, and takes no more points.")


@app.command()
def promote(store: StorePath) -> None:
    """Make a standby an ordinary store, at the point that it has. Opening it for writing in any way does the same."""
    if not keyrange.is_standby(store):
        raise keyrange.InvalidInputError(f"{store} is not a standby")
    open_store(store, readonly=False).close()
    print("Promoted. `engine backups save --take-over` lets it go on with the same backups.")

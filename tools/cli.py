"""The `engine` command."""

import io
import os
import sys

import typer

from keyrange import Error
from keyrange.tools.arguments import NATS_SECRET, CommandWithNumbers
from keyrange.tools.commands import (
    backup,
    backups,
    bench,
    changes,
    collection,
    compact,
    demo,
    export,
    import_,
    inspect,
    job,
    node,
    rebuild,
    repair,
    search,
    serve,
    shard,
    tenant,
    verify,
)
from keyrange.tools.commands.tables import append, delete, get, increment, load, put, scan, touch
from keyrange.tools.terminal import printable

app = typer.Typer(
    help="keyrange: an embedded multi-tenant storage engine. The store's folder comes first.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in load.load, get.get, put.put, delete.delete, scan.scan, increment.increment, append.append, touch.touch:
    app.command(cls=CommandWithNumbers)(verb)
app.command()(changes.changes)
app.command("import", cls=import_.ImportCommand)(import_.import_)
for command in (
    search.search,
    export.export,
    inspect.inspect,
    compact.compact,
    verify.verify,
    repair.repair,
    backup.backup,
    serve.serve,
    node.node,
    rebuild.rebuild,
    demo.demo,
    bench.bench,
):
    app.command()(command)
for group in tenant, collection, job, shard, backups:
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2])


def run(arguments: list[str]) -> int:
    """Returns the exit status: 0 for success, 1 for a failure or damage found, 2 for wrong usage."""
    try:
        status = app(arguments, prog_name="engine", standalone_mode=False)
        sys.stdout.flush()
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        if not arguments:
            print(error.format_message(), file=sys.stderr)
            return 2
        return _fail(f"{error.format_message()} (see --help)", 2)
    except BrokenPipeError:
        # The reader has what it wanted. Without this, Python fails again flushing stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)
    except Error as error:
        return _fail(str(error), 1)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    # An address that was given in the place of a path is quoted like one.
    message = NATS_SECRET.sub(r"\1***@", message)
    print(f"error: {printable(message)}", file=sys.stderr)
    return status


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # UTF-8 whatever the locale: a letter that the locale lacks would print as an escape that does not read back.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))

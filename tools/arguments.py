"""What the commands have in common: their arguments, and opening what those name."""

import inspect
import json
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, overload

import typer
from typer.core import TyperCommand

import keyrange
from keyrange.jsonform import from_json, spelled_types
from keyrange.tools.connecting import Authority, Certificate, Cluster, Credentials, nats_options

# It matches a Path too, which has made one slash of the two.
NATS_ADDRESS = re.compile(r"(nats|tls|wss?):/")
NATS_SECRET = re.compile(r"\b((?:nats|tls|wss?):/+)(?:(?!:/).)*@")


class ClusterAddress(NamedTuple):
    """A cluster as the command line names it. It pickles, which a TLS context would not."""

    servers: str
    cluster: str = "keyrange"
    creds: Path | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None

    def connect(self, **options: Any) -> "keyrange.ConnectedStore":
        options |= nats_options(self.creds, self.tls_ca, self.tls_cert)
        return keyrange.connect(self.servers, cluster=self.cluster, **options)


def _folder_only(path: Path) -> Path:
    if NATS_ADDRESS.match(str(path)) and not path.exists():
        raise typer.BadParameter("this command works on a store's folder, and not on a cluster")
    return path


StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="The store's folder.", callback=_folder_only)]
# The `store` of a command that is marked `on_any_store`.
AnyStore = Path | ClusterAddress
_Location = Annotated[
    str, typer.Argument(metavar="STORE", help="The store's folder, or a cluster's nats://HOST:PORT,nats://...")
]
_CLUSTER_OPTIONS = {"cluster": Cluster, "creds": Credentials, "tls_ca": Authority, "tls_cert": Certificate}
TenantName = Annotated[str, typer.Argument(metavar="TENANT")]
CollectionName = Annotated[str, typer.Argument(metavar="COLLECTION")]
Where = Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as {"rating": {"gte": 4}}.')]
Encoding = Annotated[str, typer.Option(help="The file's encoding.", show_default="UTF-8")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NEGATIVE_NUMBER = re.compile(r"-[0-9][0-9.eE+-]*")


class CommandWithNumbers(TyperCommand):
    """Takes `-5` for an argument, and still refuses a mistyped option, which might otherwise be stored as a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.make_parser(ctx).parse_args(["0" if NEGATIVE_NUMBER.fullmatch(each) else each for each in args])
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)


def on_any_store(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command's `store: AnyStore` be a cluster's addresses too, and adds the options for connecting to one."""

    @wraps(command)
    def run(store: str, **given: Any) -> None:
        address = ClusterAddress(store, **{name: given.pop(name) for name in _CLUSTER_OPTIONS})
        if not NATS_ADDRESS.match(store) or Path(store).exists():
            if address != ClusterAddress(store):
                raise typer.BadParameter("--cluster, --creds and --tls-... need NATS addresses, such as nats://a:4222")
            return command(store=Path(store), **given)
        return command(store=address, **given)

    own, defaults = inspect.signature(command).parameters.values(), ClusterAddress._field_defaults
    parameters = [each.replace(annotation=_Location) if each.name == "store" else each for each in own] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=option)
        for name, option in _CLUSTER_OPTIONS.items()
    ]
    # Typer makes the command line from these two.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


@overload
def open_store(path: Path, **options: Any) -> "keyrange.Store | keyrange.ShardedStore": ...
@overload
def open_store(path: ClusterAddress, **options: Any) -> "keyrange.ConnectedStore": ...
def open_store(path: AnyStore, **options: Any) -> keyrange.AbstractStore:
    """Opens a plain or a sharded store; or connects to a cluster, to which the options of a folder do not apply."""
    return path.connect() if isinstance(path, ClusterAddress) else _open_folder(path, **options)


def _open_folder(
    path: Path,
    *,
    create: bool = False,
    readonly: bool = True,
    auto_compact: bool = True,
    run_jobs: bool = False,
    timeout: float | None = None,
) -> "keyrange.Store | keyrange.ShardedStore":
    opener = keyrange.open_sharded if keyrange.is_sharded(path) else keyrange.open
    return opener(path, create=create, readonly=readonly, auto_compact=auto_compact, run_jobs=run_jobs, timeout=timeout)


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"{option} takes JSON: {error}") from None


def parse_where(text: str | None, collection: keyrange.Collection) -> Any:
    where = None if text is None else parse_json(text, "--where")
    if text is not None and not isinstance(where, dict):
        raise typer.BadParameter('--where takes a JSON object, such as {"city": "Berlin"}')
    return from_json(spelled_types(collection.columns), where)

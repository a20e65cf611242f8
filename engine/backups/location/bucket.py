"""A location in an object store, through obstore."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, TypeVar

from keyrange.backups.location.contract import damaged
from keyrange.backups.location.transfers import aside
from keyrange.errors import InvalidInputError, StorageError, UnavailableError
from keyrange.extras import require
from keyrange.host.forks import Unforkable, fork_depth
from keyrange.host.patience import Patience, turn

LIBRARY = "obstore"
# The library's own default is to go on trying for three minutes.
RETRYING = {"max_retries": 5, "retry_timeout": timedelta(seconds=20)}
TIMEOUTS = {"timeout": "120s", "connect_timeout": "5s", "read_timeout": "60s"}
CLIENT_OPTIONS = *TIMEOUTS, "allow_http", "allow_invalid_certificates", "proxy_url"
LISTED_AT_ONCE = 1000

Answer = TypeVar("Answer")

# By fork depth, the library as that process has imported it.
_libraries: dict[int, ModuleType] = {}
# A child must not free its parent's clients, which would wait for threads that it does not have.
_inherited: list[object] = []


def _library() -> ModuleType:
    """obstore keeps one set of threads for good, so in a forked child its calls would never return.

    A child therefore imports a copy of it, which starts threads of its own.
    """
    with turn(_libraries, f"the import of {LIBRARY}", Patience()), Unforkable():
        if (depth := fork_depth()) not in _libraries:
            _libraries[depth] = _import_copy() if depth and LIBRARY in sys.modules else import_module(LIBRARY)
    return _libraries[depth]


def _import_copy() -> ModuleType:
    (source,) = sys.modules[LIBRARY].__path__
    _inherited.extend(sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == LIBRARY)
    with TemporaryDirectory() as scratch:
        shutil.copytree(source, os.path.join(scratch, LIBRARY))
        sys.path.insert(0, scratch)
        try:
            library = import_module(LIBRARY)
        finally:
            sys.path.remove(scratch)
    # For its modules that have not been imported yet, and for the next fork.
    library.__path__ = [source]
    return library


def _cause(error: BaseException) -> str:
    """Without the library's dump of the error, and the tags of the service's answer."""
    return " ".join(re.sub(r"<[^<>]*>", " ", str(error).partition("\n\nDebug source:")[0]).split())


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    options, client = dict(options), dict[str, Any](TIMEOUTS)
    if any(str(value).startswith("http://") for name, value in options.items() if "endpoint" in name.lower()):
        client["allow_http"] = True
    # The library takes these only among the client's options, and ignores the environment's once it is given those.
    for name in CLIENT_OPTIONS:
        if (value := options.pop(name, os.environ.get(f"AWS_{name.upper()}"))) is not None:
            client[name] = value
    return options | {
        "client_options": client | dict(options.get("client_options") or {}),
        "retry_config": RETRYING | dict(options.get("retry_config") or {}),
    }


class BucketLocation:
    streams = 8

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        require(LIBRARY, "cloud")
        self.address, self._options = url, options
        self._opened: tuple[int, Any] | None = None
        self._client()

    def _client(self) -> Any:
        if (opened := self._opened) is None or opened[0] != fork_depth():
            _inherited.extend(opened or ())
            library = _library()
            try:
                client = library.store.from_url(self.address, **_with_defaults(self._options))
            except BaseException as error:
                # The library panics at some unknown keywords, and its panic is no Exception.
                if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                    raise
                raise InvalidInputError(f"{self.address} cannot be used with these options: {_cause(error)}") from None
            self._opened = opened = fork_depth(), client
        return opened[1]

    def _call(self, call: Callable[[Any], Answer]) -> Answer:
        """The library's calls cannot be interrupted, so they are made on another thread."""
        client, errors = self._client(), _libraries[fork_depth()].exceptions
        try:
            return aside(partial(call, client))
        except errors.AlreadyExistsError:
            raise FileExistsError from None
        except (errors.PermissionDeniedError, errors.UnauthenticatedError) as error:
            raise StorageError(errno.EACCES, _cause(error), self.address) from None
        except errors.BaseError as error:
            # A listing that is refused has no class of error to itself.
            if refusal := re.search(r"status code: (401|403|404)\b", str(error)):
                raise StorageError(
                    errno.ENOENT if refusal[1] == "404" else errno.EACCES, _cause(error), self.address
                ) from None
            raise UnavailableError(f"{self.address}: {_cause(error)}") from None

    def saving(self) -> AbstractContextManager[object]:
        return nullcontext()

    def without_savers(self) -> AbstractContextManager[bool]:
        return nullcontext(False)

    def put(self, name: str, data: bytes) -> None:
        self._write(name, data, "overwrite")

    def create(self, name: str, data: bytes) -> bool:
        try:
            self._write(name, data, "create")
        except FileExistsError:
            return False
        return True

    def _write(self, name: str, data: bytes, mode: str) -> None:
        try:
            self._call(lambda client: client.put(name, data, mode=mode))
        except FileNotFoundError as error:
            raise StorageError(errno.ENOENT, _cause(error), self.address) from None

    def get(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        try:
            if size is None:
                return self._call(lambda client: bytes(client.get(name).bytes()))
            return self._call(partial(_get_span, name, start, size))
        except FileNotFoundError:
            raise damaged(name, "is missing") from None

    def sizes(self, folder: str, after: str = "") -> Iterator[tuple[str, int]]:
        def listed(client: Any) -> list[tuple[str, int]]:
            pages = client.list(folder, offset=after or None, chunk_size=LISTED_AT_ONCE)
            return [(each["path"], each["size"]) for page in pages for each in page]

        return iter(self._call(listed))

    def delete(self, names: Sequence[str]) -> None:
        try:
            self._call(lambda client: client.delete(list(names)))
        except FileNotFoundError:
            # Some services stop at a name that is missing.
            for name in names if len(names) > 1 else ():
                self.delete([name])


def _get_span(name: str, start: int, size: int, client: Any) -> bytes:
    try:
        return bytes(client.get_range(name, start=start, length=size))
    except _libraries[fork_depth()].exceptions.GenericError:
        # A span that starts past the end is refused with no error of its own.
        if client.head(name)["size"] <= start:
            return b""
        raise

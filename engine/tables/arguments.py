"""What the methods of a table take, beside keys and values."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, TypeVar

Pairs = Iterable[tuple[Any, Any]] | Mapping[Any, Any]
# How long a row lives, or the moment at which it expires. None leaves it to the table.
Ttl = float | timedelta | datetime | None

if TYPE_CHECKING:
    # Type checkers know these defaults on any version of Python. With them, a bare `Table` is a `Table[Any, Any]`.
    import typing_extensions

    K = typing_extensions.TypeVar("K", default=Any)
    V = typing_extensions.TypeVar("V", default=Any)
else:
    K, V = TypeVar("K"), TypeVar("V")


class Absent(Enum):
    """The type of ABSENT, which stands for no row in `compare_and_set`."""

    ABSENT = "absent"

    def __repr__(self) -> str:
        return "keyrange.ABSENT"


ABSENT: Final = Absent.ABSENT

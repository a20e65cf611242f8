"""What the user has said about a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from keyrange import InvalidInputError


@dataclass(frozen=True)
class Options:
    id: str | None = None
    tenant_column: str | None = None
    lat: str | None = None
    lon: str | None = None
    search: Sequence[str] = ()
    index: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    dates: str | None = None
    zone: tzinfo = UTC


def _loosely(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is meant, in whatever letter case and with whatever spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _loosely(name) == _loosely(wanted) and not name.startswith("$")]
    return alike[0] if len(alike) == 1 else None


def require_name(wanted: str, names: Collection[str], option: str) -> str:
    found = match_name(wanted, names)
    if found is None:
        raise InvalidInputError(
            f"{option}: there is no column {wanted!r}; there are {', '.join(map(repr, names)):.300}"
        )
    return found

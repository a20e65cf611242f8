"""What the user has said about a file. Each option is named as its flag of `engine import` is."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from keyrange import InvalidInputError
from keyrange.importing.formats import Format
from keyrange.importing.spellings import DECIMALS, ORDERS

CHOICES = {"decimal": DECIMALS, "dates": ORDERS, "quotes": ("standard", "literal")}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """`latlon` and `lonlat` name a column, or are True for the one in which a position is found."""

    id: str | None = None
    number_rows: bool = False
    tenant_column: str | None = None
    lat: str | None = None
    lon: str | None = None
    latlon: str | bool = False
    lonlat: str | bool = False
    search: Sequence[str] = ()
    index: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    format: Format | None = None
    encoding: str = "utf-8-sig"
    separator: str | None = None
    quotes: str | None = None
    header_line: int | None = None
    records: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    zone: tzinfo = UTC
    skip_bad_rows: bool = False
    unpublished: bool = False
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        if (self.lat is None) != (self.lon is None):
            raise InvalidInputError("--lat and --lon go together")
        if sum((self.lat is not None, bool(self.latlon), bool(self.lonlat))) > 1:
            raise InvalidInputError("give only one of --lat with --lon, --latlon and --lonlat")
        if self.id is not None and self.number_rows:
            raise InvalidInputError("give either --id or --number-rows")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InvalidInputError(f"--{name} is {' or '.join(choices)}, not {getattr(self, name)!r:.40}")
        if self.header_line is not None and not 1 <= self.header_line <= 10**6:
            raise InvalidInputError("--header-line is from 1 to 1,000,000")
        if self.max_bytes is not None and self.max_bytes < 1:
            raise InvalidInputError("--max-bytes must be positive")


def zone_named(name: str | tzinfo | None) -> tzinfo:
    try:
        return ZoneInfo(name) if isinstance(name, str) else name or UTC
    except (KeyError, ValueError, OSError):
        raise InvalidInputError(f"there is no time zone {name!r}; write one like Europe/Berlin") from None


def _loosely(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is meant, in whatever letter case and with whatever spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _loosely(name) == _loosely(wanted) and not name.startswith("$")]
    return alike[0] if len(alike) == 1 else None


def listed_names(names: Iterable[str]) -> str:
    """For a message, and so cut short if they are many."""
    return f"{', '.join(map(repr, names)):.300}"


def require_name(wanted: str, names: Collection[str], option: str) -> str:
    found = match_name(wanted, names)
    if found is None:
        raise InvalidInputError(f"{option}: there is no column {wanted!r}; there are {listed_names(names)}")
    return found

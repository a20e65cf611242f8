"""The public Quota, and storing one among a tenant's rules."""

from dataclasses import asdict, dataclass

from keyrange.errors import InvalidInputError
from keyrange.meta.names import SPREAD, tenant_name
from keyrange.tables.rules import Rules
from keyrange.tables.transaction import TransactionScope

SIZES = "max_bytes", "max_records", "max_batch_records"
RATES = "writes_per_second", "searches_per_second", "requests_per_second"


@dataclass(frozen=True)
class Quota:
    """A tenant's limits; None is no limit. Writes are counted in records, and deletes always pass.

    Requests are the calls of a tenant's `count_request`, which the HTTP service makes for each of its own.
    """

    max_bytes: int | None = None
    max_records: int | None = None
    max_batch_records: int | None = None
    writes_per_second: float | None = None
    searches_per_second: float | None = None
    requests_per_second: float | None = None

    def __post_init__(self) -> None:
        for name, limit in limits_of(self).items():
            is_rate = name in RATES
            if isinstance(limit, bool) or not isinstance(limit, int | float if is_rate else int):
                raise TypeError(f"{name} must be {'a number' if is_rate else 'int'} or None, not {limit!r:.40}")
            least = 1e-6 if is_rate else 1 if name == "max_batch_records" else 0
            if not least <= limit < 1 << 63:
                raise InvalidInputError(f"{name} must be at least {least}, or None for no limit; not {limit}")


def limits_of(quota: Quota | None) -> dict[str, float]:
    if not isinstance(quota, Quota | None):
        raise TypeError(f"quota must be a Quota or None, not {type(quota).__name__}")
    return {} if quota is None else {name: limit for name, limit in asdict(quota).items() if limit is not None}


def quota_in(rules: Rules) -> Quota:
    return Quota(**rules.quota or {}, requests_per_second=rules.requests)


def impose(scope: TransactionScope, limits: dict[str, float]) -> None:
    limits = dict(limits)
    requests = limits.pop("requests_per_second", None)
    if limits and any(key.startswith(scope.prefix + SPREAD) for key in scope.table_keys()):
        name = tenant_name(scope.prefix)
        raise InvalidInputError(f"tenant {name!r} has a spread collection, which no quota can cover")
    scope.set_rules(scope.rules()._replace(quota=limits or None, requests=requests))

"""Quota."""

from dataclasses import asdict, dataclass

from keyrange.errors import InvalidInputError

RATES = "writes_per_second", "searches_per_second"


@dataclass(frozen=True)
class Quota:
    """A tenant's limits; None is no limit. Writes are counted in records, and deletes always pass."""

    max_bytes: int | None = None
    max_records: int | None = None
    max_batch_records: int | None = None
    writes_per_second: float | None = None
    searches_per_second: float | None = None

    def __post_init__(self) -> None:
        for name, limit in limits_of(self).items():
            is_rate = name in RATES
            if isinstance(limit, bool) or not isinstance(limit, int | float if is_rate else int):
                raise TypeError(f"{name} must be {'a number' if is_rate else 'int'} or None, not {limit!r:.40}")
            least = 1e-6 if is_rate else 1 if name == "max_batch_records" else 0
            if not least <= limit < 1 << 63:
                raise InvalidInputError(f"{name} must be at least {least}, or None for no limit; not {limit}")


def limits_of(quota: Quota) -> dict[str, float]:
    return {name: limit for name, limit in asdict(quota).items() if limit is not None}

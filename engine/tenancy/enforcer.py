"""Holding tenants to their quotas. The table layer asks only about tenants that have one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from keyrange.errors import RateLimitedError
from keyrange.instance.enforcement import Sizes
from keyrange.instance.engine import Engine, Home
from keyrange.meta.names import VERSIONS, holds_records, is_data, tenant_name
from keyrange.tables.rules import over_quota
from keyrange.tenancy.analytics import Recorder
from keyrange.tenancy.rates import Rates


class TenantEnforcer:
    def __init__(self, home: Home, engine: Engine) -> None:
        """`engine` has the folder that the rates are kept in."""
        self.rates, self.recorder = Rates(engine), Recorder(home)

    def admit_write(
        self, prefix: bytes, quota: Mapping[str, Any], puts: dict[bytes, int], sizes: Callable[[], tuple[Sizes, Sizes]]
    ) -> Callable[[], object]:
        # A delete may write the record's version, and must pass even so.
        if not any(count and is_data(key) and not key.endswith(VERSIONS) for key, count in puts.items()):
            return lambda: None
        records = sum(count for key, count in puts.items() if holds_records(key))
        if records > quota.get("max_batch_records", records):
            raise over_quota(prefix, "max_batch_records", quota["max_batch_records"], records, records)
        if "max_records" in quota or "max_bytes" in quota:
            for name, before, after in zip(("max_records", "max_bytes"), *sizes(), strict=True):
                # A tenant that is over a lowered quota may still write what does not add to it.
                if after > max(before, quota.get(name, after)):
                    raise over_quota(prefix, name, quota[name], before, after)
        return self._charge(prefix, quota, "writes_per_second", records)

    def admit_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None:
        self._charge(prefix, quota, "searches_per_second", 1)

    def note_search(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None:
        self.recorder.note(prefix, text, near, hits, seconds)

    def _charge(self, prefix: bytes, quota: Mapping[str, Any], name: str, count: int) -> Callable[[], object]:
        rate = quota.get(name)
        if rate is None or not count:
            return lambda: None
        # The rate is part of the name, so that a new quota starts with a full bucket.
        take = partial(self.rates.take, prefix + f"{name}={rate}".encode())
        if wait := take(count / rate):
            message = f"tenant {tenant_name(prefix)!r} is limited to {name}={rate:g}; try again in {wait:.3f} s"
            raise RateLimitedError(message, wait)
        return partial(take, -count / rate)

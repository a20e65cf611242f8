"""Holding tenants to their quotas. The table layer asks only about tenants that have one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from keyrange.errors import RateLimitedError, UnavailableError
from keyrange.host.patience import with_short_waits
from keyrange.instance.enforcement import Holdings, Proposal
from keyrange.instance.engine import Engine, Home
from keyrange.meta.names import VERSIONS, holds_records, is_data, is_system, tenant_name
from keyrange.tables.accounts import allowance_of
from keyrange.tables.rules import over_quota, quota_error
from keyrange.tenancy.analytics import Recorder, StoredTallies
from keyrange.tenancy.rates import RateKeeper, Rates


def _require_within_limits(prefix: bytes, quota: Mapping[str, Any], before: Holdings, after: Holdings) -> None:
    for name, used, wanted in ("max_records", before.records, after.records), ("max_bytes", before.bytes, after.bytes):
        # A tenant that is over a lowered quota may still write what does not add to it.
        if wanted > max(used, quota.get(name, wanted)):
            raise over_quota(prefix, name, quota[name], used, wanted)


def _uncovered_versions(quota: Mapping[str, Any], held: Holdings) -> int:
    """The bytes of source versions that no limit covers: beyond max_bytes, or without it, beyond one for a record."""
    if "max_bytes" in quota:
        return min(held.version_bytes, max(0, held.bytes - int(quota["max_bytes"])))
    return held.version_bytes * max(0, held.versions - held.records) // max(1, held.versions)


def _require_within_allowance(
    prefix: bytes, quota: Mapping[str, Any], allowance: int, before: Holdings, after: Holdings
) -> None:
    # Deleting a record always passes, and may leave a version. So a new record must be refused as a new version is.
    adds_ids = after.versions > before.versions or after.records > before.records
    if after.structure > max(before.structure, allowance):
        used, what, way_out = before.structure, "tables and columns", "it must have fewer"
    elif adds_ids and _uncovered_versions(quota, after) > allowance:
        used, what = _uncovered_versions(quota, before), "the source versions of deleted records"
        way_out = "they go with their collection"
    else:
        return
    message = (
        f"tenant {tenant_name(prefix)!r} has an allowance of {allowance:,} bytes for {what}, and this write does not "
        f"fit beside the {used:,} that it uses; {way_out}, and a larger quota has a larger allowance"
    )
    raise quota_error(message, "allowance", allowance, used)


def bucket_name(prefix: bytes, name: str, rate: float) -> bytes:
    """The rate is part of the bucket's name, so that a new quota starts with a full one."""
    return prefix + f"{name}={rate}".encode()


def charge(rates: RateKeeper, prefix: bytes, quota: Mapping[str, Any], name: str, count: int) -> Callable[[], object]:
    """Counts against the quota's rate of that name, or raises RateLimitedError. Returns what gives the count back."""
    rate = quota.get(name)
    if rate is None or not count:
        return lambda: None
    take = partial(rates.take, bucket_name(prefix, name, rate))
    if wait := take(count / rate):
        message = f"tenant {tenant_name(prefix)!r} is limited to {name}={rate:g}; try again in {wait:.3f} s"
        raise RateLimitedError(message, wait)
    return partial(take, -count / rate)


class TenantEnforcer:
    def __init__(self, home: Home, engine: Engine) -> None:
        """`engine` has the folder that the rates are kept in."""
        self.rates, self.recorder = Rates(engine), Recorder(StoredTallies(home))
        # A cluster's node replaces these two.
        self.write_rates: RateKeeper = self.rates
        self.search_rates: RateKeeper = self.rates
        # A cluster's node turns this off for the writes of clients that are older than the allowance.
        self.holds_to_allowance = True

    def admit_write(self, prefix: bytes, quota: Mapping[str, Any], write: Proposal) -> Callable[[], object]:
        own = {key: count for key, count in write.puts.items() if not is_system(key)}
        # A delete may write the record's version, and must pass even so.
        if not write.lone_versions and all(key.endswith(VERSIONS) and count for key, count in own.items()):
            return lambda: None
        records = write.lone_versions + sum(count for key, count in own.items() if holds_records(key))
        if records > quota.get("max_batch_records", records):
            raise over_quota(prefix, "max_batch_records", quota["max_batch_records"], records, records)
        if (allowance := allowance_of(quota)) is not None:
            before, after = write.holdings()
            if any(count and is_data(key) and not key.endswith(VERSIONS) for key, count in own.items()):
                _require_within_limits(prefix, quota, before, after)
            if self.holds_to_allowance:
                _require_within_allowance(prefix, quota, allowance, before, after)
        return charge(self.write_rates, prefix, quota, "writes_per_second", records)

    def admit_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None:
        charge(self.search_rates, prefix, quota, "searches_per_second", 1)

    def refund_search(self, prefix: bytes, quota: Mapping[str, Any]) -> None:
        if (rate := quota.get("searches_per_second")) is not None:
            # The caller is about to raise the search's own error, which says more than this one would.
            with suppress(UnavailableError):
                self.search_rates.take(bucket_name(prefix, "searches_per_second", rate), -1 / rate)

    def admit_request(self, prefix: bytes, rate: float) -> None:
        """It is called on event loops, so it raises if another process is using the file of rates."""
        with_short_waits(
            0, partial(charge, self.rates, prefix, {"requests_per_second": rate}, "requests_per_second", 1)
        )

    def note_search(self, prefix: bytes, text: str | None, near: Any, hits: int, seconds: float) -> None:
        self.recorder.note(prefix, text, near, hits, seconds)

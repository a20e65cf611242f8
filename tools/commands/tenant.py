"""`engine tenant ...`"""

import sys
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import Annotated, Any

import typer

import keyrange
from keyrange import AccessKey, Quota
from keyrange.tools.arguments import AnyStore, Json, StorePath, TenantName, on_any_store, open_store
from keyrange.tools.commands.changes import end_of_history
from keyrange.tools.terminal import counted, print_json, print_table, printable, size
from keyrange.tools.times import parse_duration, parse_expires, show_duration

app = typer.Typer(help="Usage, quotas, access keys, analytics, history and exports of tenants.", no_args_is_help=True)
Limit = Annotated[str | None, typer.Option(metavar="N|none")]
File = Annotated[Path, typer.Argument(metavar="FILE")]
UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
HOURS_SHOWN, BAR = 24, 40


class Switch(StrEnum):
    ON = "on"
    OFF = "off"


@app.command("list")
@on_any_store
def list_(store: AnyStore, as_json: Json = False) -> None:
    """List the tenants with their usage and quotas, largest first."""
    with open_store(store) as opened:
        tenants = [(tenant.name, tenant.usage(), tenant.quota()) for tenant in map(opened.tenant, opened.tenants())]
    tenants.sort(key=lambda each: -each[1].bytes)
    if as_json:
        print_json([{"name": name, **usage._asdict(), "quota": asdict(quota)} for name, usage, quota in tenants])
    else:
        rows = ([name, f"{usage.records:,}", size(usage.bytes), _limits(quota)] for name, usage, quota in tenants)
        print_table(["tenant", "records", "bytes", "quota"], rows, "<>><")


def _limits(quota: Quota) -> str:
    return ", ".join(f"{name}={limit:,}" for name, limit in asdict(quota).items() if limit is not None) or "none"


def _limit(name: str, text: str) -> Any:
    text = text.strip().lower()
    number = text.rstrip("kmgtib") if name == "max_bytes" else text
    try:
        if text == "none":
            return None
        if number != text:
            return int(float(number) * UNITS[text.removeprefix(number)])
        return float(text) if name.endswith("per_second") else int(text)
    except (ValueError, KeyError, OverflowError):
        raise typer.BadParameter(f"--{name.replace('_', '-')} takes a number or `none`, not {text!r}") from None


@app.command()
@on_any_store
def quota(
    store: AnyStore,
    tenant: TenantName,
    max_bytes: Annotated[str | None, typer.Option(metavar="N|none", help="Such as 500MB or 2GiB.")] = None,
    max_records: Limit = None,
    max_batch_records: Limit = None,
    writes_per_second: Limit = None,
    searches_per_second: Limit = None,
    requests_per_second: Annotated[str | None, typer.Option(metavar="N|none", help="Of the HTTP service.")] = None,
    as_json: Json = False,
) -> None:
    """Show a tenant's usage and quota, or change the limits that are named."""
    given = max_bytes, max_records, max_batch_records, writes_per_second, searches_per_second, requests_per_second
    changes = {name: _limit(name, text) for name, text in zip(asdict(Quota()), given, strict=True) if text is not None}
    with open_store(store, readonly=not changes) as opened:
        if changes:
            if isinstance(opened, keyrange.ConnectedStore):
                # The limits that stay are written again, and so must not come from a replica that lags.
                opened.catch_up_with(tenant)
            opened.set_quota(tenant, Quota(**asdict(opened.get_quota(tenant)) | changes))
        limits, usage = opened.get_quota(tenant), opened.tenant(tenant, create=bool(changes)).usage()
    if as_json:
        print_json({**usage._asdict(), "quota": asdict(limits)})
    else:
        print(f"Usage: {counted(usage.records, 'record')}, {size(usage.bytes)}\nQuota: {_limits(limits)}")


@app.command()
@on_any_store
def drop(store: AnyStore, tenant: TenantName) -> None:
    """Drop a tenant with all that it has."""
    with open_store(store, readonly=False) as opened:
        opened.drop_tenant(tenant)
    print("Dropped. `engine compact` takes its bytes off the disk." if isinstance(store, Path) else "Dropped.")


def _key_expiry(text: str | None) -> datetime | timedelta | None:
    given = parse_expires(text)
    if isinstance(given, datetime) and given <= datetime.now(UTC):
        raise typer.BadParameter(f"--expires {text} is in the past, so the key would never work")
    if given is None or isinstance(given, datetime):
        return given
    return None if given == inf else timedelta(seconds=given)


@app.command()
@on_any_store
def create_key(
    store: AnyStore,
    tenant: TenantName,
    readonly: Annotated[bool, typer.Option("--readonly")] = False,
    label: Annotated[str | None, typer.Option(help="What the key is for.")] = None,
    search_only: Annotated[bool, typer.Option("--search-only", help="It may only search and count.")] = False,
    collection: Annotated[list[str] | None, typer.Option(help="The only one that it may use. Repeat for more.")] = None,
    column: Annotated[list[str] | None, typer.Option(help="The only one that it may read. Repeat for more.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN|DURATION", help="Such as 2030-01-31T12:00:00Z or 30d.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a new access key. It cannot be shown again."""
    end = _key_expiry(expires)
    with open_store(store, readonly=False) as opened:
        secret = opened.create_access_key(
            tenant,
            readonly,
            label=label,
            search_only=search_only,
            collections=collection or None,
            columns=column or None,
            expires=end,
        )
    if as_json:
        print_json({"id": secret.rpartition(".")[0], "secret": secret})
    else:
        print(secret)


def _key_as_json(key: AccessKey) -> dict[str, Any]:
    return key._asdict() | {
        "created": key.created.isoformat(),
        "search_only": key.search_only,
        "collections": key.collections and list(key.collections),
        "columns": key.columns and list(key.columns),
        "expires": key.expires and key.expires.isoformat(),
    }


def _restrictions(key: AccessKey) -> str:
    named = {"collections": key.collections, "columns": key.columns}
    parts = [f"{what} {', '.join(names)}" for what, names in named.items() if names]
    if key.expires is not None:
        parts.append(f"{'expires' if key.expires > datetime.now(UTC) else 'expired'} {key.expires:%F %R} UTC")
    return "; ".join(parts)


@app.command()
@on_any_store
def keys(store: AnyStore, tenant: TenantName, as_json: Json = False) -> None:
    """List a tenant's access keys."""
    with open_store(store) as opened:
        listed = opened.access_keys(opened.tenant(tenant, create=False).name)
    if as_json:
        print_json(list(map(_key_as_json, listed)))
        return
    headings, rows = ["id", "may", "created (UTC)", "label"], []
    for key in listed:
        may = "search" if key.search_only else "read" if key.readonly else "write"
        rows.append([key.id, may, f"{key.created:%F %R}", key.label or "", _restrictions(key)])
    if any(row[-1] for row in rows):
        headings.append("restrictions")
    print_table(headings, (row[: len(headings)] for row in rows), "<" * len(headings))


@app.command()
@on_any_store
def revoke_key(
    store: AnyStore, key: Annotated[str, typer.Argument(metavar="KEY", help="Its id; - reads it from stdin.")]
) -> None:
    """Revoke an access key, at once in every process."""
    with open_store(store, readonly=False) as opened:
        opened.revoke_access_key(sys.stdin.readline().strip() if key == "-" else key)
    print("Revoked.")


@app.command()
@on_any_store
def analytics(store: AnyStore, tenant: TenantName, switch: Annotated[Switch, typer.Argument()]) -> None:
    """Start recording a tenant's searches; or stop, and delete the record."""
    with open_store(store, readonly=False) as opened:
        opened.set_analytics(tenant, switch == Switch.ON)
    print(f"Analytics are {switch}.")


@app.command()
def history(
    store: StorePath,
    tenant: TenantName,
    keep: Annotated[str, typer.Argument(metavar="DURATION|off", help="Such as 12h, 7d or inf.")],
) -> None:
    """Keep a tenant's changes for that long, for `engine changes`; or stop, and delete them."""
    seconds = None if keep == Switch.OFF else parse_duration(keep, "DURATION", "`inf` or `off`")
    is_on = seconds is not None
    with open_store(store, create=is_on, readonly=False) as opened:
        opened.set_history(opened.tenant(tenant, create=is_on).name, seconds)
    print("History is off." if seconds is None else f"History is on, and kept for {show_duration(seconds)}.")


@app.command()
def cursor(store: StorePath, tenant: TenantName, as_json: Json = False) -> None:
    """Print the cursor at the end of a tenant's history, for `engine changes --after`."""
    with open_store(store) as opened:
        end = end_of_history(opened.tenant(tenant, create=False))
    if as_json:
        print_json({"cursor": end})
    else:
        print(end)


@app.command()
@on_any_store
def report(
    store: AnyStore, tenant: TenantName, top: Annotated[int, typer.Option(min=1)] = 10, as_json: Json = False
) -> None:
    """Show what a tenant's users have searched for."""
    with open_store(store) as opened:
        found = opened.tenant(tenant, create=False).search_report(top)
    if as_json:
        print_json(found._asdict())
        return
    if not found.enabled:
        print("Analytics are off for this tenant; `engine tenant analytics STORE TENANT on` starts them.")
        return
    print(f"Searches: {found.searches:,}", *(f"{name} {ms:.3g} ms" for name, ms in found.latency_ms.items()), sep=", ")
    hours = [(f"{datetime.fromtimestamp(hour, UTC):%F %R}", count) for hour, count in found.by_hour.items()]
    sections = {
        "hour (UTC)": hours[-HOURS_SHOWN:],
        "query": found.top_queries,
        "query with no result": found.empty_queries,
        "geohash cell": found.top_cells,
    }
    for heading, counts in sections.items():
        if counts:
            most = max(count for _, count in counts)
            print()
            print_table([heading, "searches", ""], ([w, f"{n:,}", "█" * (BAR * n // most)] for w, n in counts), "<><")


@app.command()
@on_any_store
def export(store: AnyStore, tenant: TenantName, file: File) -> None:
    """Write a tenant's tables and collections to one checksummed file."""
    with open_store(store) as opened:
        opened.export_tenant(tenant, file)
    print(f"Wrote {size(file.stat().st_size)} to {printable(str(file))}.")


@app.command("import")
@on_any_store
def import_(
    store: AnyStore,
    file: File,
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="In the place of the tenant's data.")] = False,
) -> None:
    """Import such a file: all of it, or nothing."""
    if isinstance(store, Path) and not store.exists():
        keyrange.verify_export(file)  # So that a bad file leaves no empty store.
    with open_store(store, create=True, readonly=False) as opened:
        tenant = opened.import_tenant(file, name, replace)
        print(f"Imported {counted(tenant.usage().records, 'record')} as tenant {printable(tenant.name)}.")

import sys
from math import inf
from typing import Annotated, Any

import typer

from keyrange import Change, InvalidInputError, NotFoundError, Tenant
from keyrange.taggedjson import to_json
from keyrange.tools.arguments import StorePath, TenantName, open_store
from keyrange.tools.terminal import print_json


def changes(
    store: StorePath,
    tenant: TenantName,
    after: Annotated[
        str | None,
        typer.Option(metavar="CURSOR", help="A line's cursor, or `engine tenant cursor`'s.", show_default="the oldest"),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new changes until interrupted.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="It prints JSON either way.")] = False,
) -> None:
    """Print a tenant's changes in commit order, as JSON Lines. `engine tenant history` must have been switched on."""
    with open_store(store) as opened:
        owner = opened.tenant(tenant, create=False)
        while True:
            after = _print_changes(owner, after, inf if follow else None)
            if not follow:
                return
            sys.stdout.flush()


def end_of_history(tenant: Tenant) -> str:
    try:
        return tenant.cursor()
    except NotFoundError:
        raise NotFoundError(
            f"tenant {tenant.name!r} keeps no history; `engine tenant history STORE TENANT 7d` starts one"
        ) from None


def _print_changes(tenant: Tenant, after: str | None, wait: float | None) -> str:
    """Returns the cursor at which to go on."""
    try:
        for change in (feed := tenant.changes(after, wait)):
            print_json(_as_json(change))
    except InvalidInputError as error:
        raise typer.BadParameter(f"--after: {error}") from None
    except NotFoundError:
        end_of_history(tenant)  # If there is no history at all, this says so.
        raise NotFoundError(
            "the changes after this cursor have been deleted or lost, or it is from another history; "
            "take a new one with `engine tenant cursor`, then read the data again, and give that one to --after"
        ) from None
    return feed.cursor


def _as_json(change: Change) -> dict[str, Any]:
    """Bytes are tagged too, unlike in `scan --json`, since a reader of many tables cannot know their types."""
    return {
        "cursor": change.cursor,
        "time": change.time.isoformat(),
        "name": change.name,
        "kind": change.kind,
        "key": to_json(change.key),
        "value": to_json(change.value),
        "expires": change.expires and change.expires.isoformat(),
        "of_collection": change.of_collection,
    }

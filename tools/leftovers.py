"""Ranges that the files still hold but no table reads, by tenant. This is how a dropped tenant is found."""

import os
from collections import Counter
from contextlib import suppress

from keyrange import CorruptionError, NotFoundError, Survey
from keyrange.keyfile import Keyfile


def _tenant_in(range_name: bytes) -> str:
    """A range's name starts with its tenant's, behind a length. The parts of spread collections add 0xFF to that."""
    return range_name[1 : 1 + range_name[0]].removesuffix(b"\xff").decode(errors="replace")


def leftover_bytes(path: str, survey: Survey) -> Counter[str]:
    """Those of dropped tenants and tables, and of ranges that have been merged into another file."""
    in_use = {(extent.file, extent.offset) for table in survey.tables for extent in table.extents}
    # A table too damaged to count is missing from the survey, and must not pass for a dropped one.
    counted = {(table.tenant, table.table) for table in survey.tables}
    uncounted = {each.tenant for each in survey.problems if (each.tenant, each.table) not in counted}
    leftovers = Counter[str]()
    for file in survey.files:
        # A merge may have deleted the file since the survey, and a damaged trailer is among the survey's problems.
        with suppress(FileNotFoundError, NotFoundError, CorruptionError):
            for name, extent in Keyfile(os.path.join(path, file.name)).extents().items():
                tenant = _tenant_in(name)
                # Ranges without a tenant are the store's own, such as the manifest.
                if tenant and tenant not in uncounted and (file.name, extent.offset) not in in_use:
                    leftovers[tenant] += extent.length
    return leftovers

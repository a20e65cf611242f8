"""CSV and JSON Lines cannot state a column's type, so an export says where an import would infer another."""

import shlex
from typing import Any

from keyrange import Column
from keyrange.importing.evidence import Evidence
from keyrange.importing.formats import Texts

# The types whose cells cannot be taken for those of another, so that one tells it.
PLAIN = "int", "float", "bool", "timestamp", "point"


def stated_type(column: Column) -> str:
    """As `--type` takes it."""
    return f"vector:{column.dims}" if column.type == "vector" else column.type


class TypeCheck:
    def __init__(self, columns: list[Column], texts: Texts) -> None:
        self._evidence = [(column, Evidence(texts)) for column in columns]

    def see(self, cells: dict[str, Any]) -> None:
        for column, evidence in self._evidence:
            if column.type not in PLAIN or not evidence.kinds:
                evidence.see(0, cells.get(column.name))

    def notes(self) -> list[str]:
        flags = [
            "--type " + shlex.quote(f"{column.name}={stated_type(column)}")
            for column, evidence in self._evidence
            if evidence.type("point") != column.type
        ]
        note = f"this format states no types; for the same ones in a new collection, import with {' '.join(flags)}"
        return [note] if flags else []

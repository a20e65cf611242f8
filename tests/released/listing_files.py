"""A listing as a JSON file that reads well: one entry a line, and subjects that offer the same are listed together."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "listings"


def write_listing(path, listing):
    groups = {}
    for subject, entries in listing.items():
        lines = (f"   {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(entries.items()))
        groups.setdefault(",\n".join(lines), []).append(f"   {json.dumps(subject)}")
    blocks = (
        ' {\n  "subjects": [\n' + ",\n".join(subjects) + '\n  ],\n  "offer": {\n' + entries + "\n  }\n }"
        for entries, subjects in groups.items()
    )
    path.write_text("[\n" + ",\n".join(blocks) + "\n]\n")


def read_listing(path):
    return {subject: group["offer"] for group in json.loads(path.read_text()) for subject in group["subjects"]}

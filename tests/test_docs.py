import re
from pathlib import Path

import pytest

from keyrange.keyfile import KeyfileWriter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """Blocks marked `py` need a server or a system folder, and are left out."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert any(tmp_path.iterdir())


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_table_begins_with_a_header():
    """An empty line inside a table ends it, and the rows after that are shown as plain text."""
    starts = [(page.name, *rows) for page in PAGES for rows in re.findall(r"\n\n(\|.*)\n(.*)", page.read_text())]
    assert starts and [(name, first) for name, first, second in starts if not re.match(r"\| ?---", second)] == []


def test_the_worked_example_is_what_the_writer_writes(tmp_path):
    (example,) = blocks(ROOT / "docs/format.md", "hex")
    digits = " ".join(re.split(r" {4,}", line)[0] for line in example.splitlines())
    digits = re.sub(r"00\*(\d\d)", lambda zeros: "00" * int(zeros[1]), digits)
    with KeyfileWriter(tmp_path / "file") as writer:
        _, offset, length = writer.add_range(b"fruit", [(b"apricot", b"2"), (b"apple", b"1")])
    assert (tmp_path / "file").read_bytes()[offset : offset + length] == bytes.fromhex(digits)


def test_the_files_that_the_architecture_page_names_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    named = re.findall(r"\b(?:engine|keyfile|meta|compaction|tools|tests)/[\w/.]*", page)
    assert len(named) > 50 and [path for path in named if not (ROOT / path).exists()] == []


def test_the_control_page_is_as_the_format_page_says():
    rows = re.findall(r"^\| (\d+) \| (\d+) \| `(\w+)`", (ROOT / "docs/format.md").read_text(), re.MULTILINE)
    declared = (
        (ROOT / "engine/log/control.pxd").read_text().partition("struct PageWords:")[2].partition("cdef class")[0]
    )
    fields, offset = [], 0
    for kind, name, count in re.findall(r"^    (u64|u32|Witness) (\w+)(?:\[(\d+)\])?", declared, re.MULTILINE):
        size = {"u64": 8, "u32": 4, "Witness": 16}[kind] * int(count or 1)
        if name not in ("unused", "reserved"):
            fields.append((str(offset), str(size), name))
        offset += size
    assert len(fields) > 10 and rows == fields

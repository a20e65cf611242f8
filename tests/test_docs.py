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


def test_the_worked_example_is_what_the_writer_writes(tmp_path):
    (example,) = blocks(ROOT / "docs/format.md", "hex")
    digits = " ".join(re.split(r" {4,}", line)[0] for line in example.splitlines())
    digits = re.sub(r"00\*(\d\d)", lambda zeros: "00" * int(zeros[1]), digits)
    with KeyfileWriter(tmp_path / "file") as writer:
        _, offset, length = writer.add_range(b"fruit", [(b"apricot", b"2"), (b"apple", b"1")])
    assert (tmp_path / "file").read_bytes()[offset : offset + length] == bytes.fromhex(digits)

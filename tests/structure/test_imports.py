"""The contracts of pyproject.toml, on an outline of the package in which Cython files are visible to import-linter."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sources import ROOT, source_files

IMPORT = re.compile(r"^\s*from (keyrange[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)


@pytest.fixture
def outline(tmp_path):
    """Each Cython module becomes a Python file with the imports of its .pyx, .pxd and .pyi."""
    for name, source in source_files():
        target = tmp_path.joinpath(*name.split(".")).with_suffix(".py")
        target.parent.mkdir(parents=True, exist_ok=True)
        text = source.read_text()
        if source.suffix != ".py":
            text = "".join(f"from {module} import {names}\n" for module, names in IMPORT.findall(text))
        with target.open("a") as file:
            file.write(text)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def lint(outline):
    # It looks for the package in the working folder first.
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    return subprocess.run(command, cwd=outline, capture_output=True, text=True)


def test_compiled_modules_keep_the_contracts_too(outline):
    done = lint(outline)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_contract_notices_an_import_that_breaks_it(outline):
    for module, imported in (
        ("log/batch", "layers.scan"),
        ("layers/memtable", "layers.order"),
        ("search/geo/cells", "search.text.words"),
        ("cluster/client/table", "cluster.node.operations.reads"),
        ("service/app", "tables.live"),
    ):
        with (outline / f"keyrange/{module}.py").open("a") as file:
            file.write(f"import keyrange.{imported}\n")
    assert "0 kept, 5 broken" in lint(outline).stdout

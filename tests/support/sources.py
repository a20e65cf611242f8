"""The package's source files, for tests of how it is arranged."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]


def source_files():
    """(dotted name, path) of each. The files of one Cython module share a name, and a folder's ends in __init__."""
    return [
        (".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]), path)
        for package, folder in FOLDERS.items()
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".py", ".pyx", ".pxd", ".pyi")
    ]

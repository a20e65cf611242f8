"""Running programs on the last release, which `make release-build` compiles."""

import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMIT = re.search(r"^RELEASE := (\w+)$", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
BUILD = ROOT / "build" / f"release-{COMMIT}"


def released_python():
    """The command of a Python whose `keyrange` is the release. Skips the test if there is none."""
    if not any(BUILD.rglob(f"*{EXTENSION_SUFFIXES[0]}")):
        pytest.skip(
            f"{BUILD} has no build for this Python; `make release-build` makes one if the folder is missing and the "
            "released commit is in this clone"
        )
    return ["env", f"PYTHONPATH={BUILD}", sys.executable, "-P"]

"""The plugin behind `make released`, tried on a made-up release of one test file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED_TEST = """
from keyrange import Quota
from keyrange.former import distance, vanished

def test_kept():
    assert distance((0, 0), (3, 4)) == 5 and Quota().max_bytes is None

def test_internal():
    vanished()
"""
MOVES = {"keyrange.former.distance": "math.dist", "keyrange.former.vanished": None}
INTERNAL = "test_old.py::test_internal"


@pytest.mark.parametrize(
    ("moves", "left_out", "status", "said"),
    [
        (MOVES, [INTERNAL], 0, "1 passed, 1 deselected"),
        (MOVES, [], 1, "a selected test uses keyrange.former.vanished"),
        ({}, [INTERNAL], 2, "keyrange.former.distance is neither public nor in internal_names.py"),
        (MOVES, ["test_old.py::test_gone", "gone.py"], 4, "does not have: tests/gone.py, tests/test_old.py::test_gone"),
        (MOVES, ["test_old.py"], 5, "no tests ran"),
    ],
    ids=["moved name", "unneeded name", "unlisted name", "stale exclusion", "empty selection"],
)
def test_a_run_passes_only_if_the_tables_are_right(tmp_path, moves, left_out, status, said):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_old.py").write_text(RELEASED_TEST)
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "internal_names.py").write_text(f"TODAY = {moves}")
    (tmp_path / "left_out.py").write_text(f"LEFT_OUT = {{'a reason': {left_out}}}")
    # With `python -m`, the two tables in the working folder are found before the real ones.
    settings = {"PYTHONPATH": str(Path(__file__).parent / "rerun"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "released_plugin", "-q"]
    environment = os.environ | settings | {"PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == status and said in run.stdout + run.stderr, run.stdout + run.stderr

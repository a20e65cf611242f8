"""mypy and pyright infer a table's types from the call, and reject a wrong key or value."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from sources import ROOT

PROGRAM = Path(__file__).with_name("user_program.py")


@pytest.mark.parametrize(
    "command", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=["mypy", "pyright"]
)
def test_a_checker_agrees_with_every_line(command):
    if find_spec(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run([sys.executable, "-m", *command, PROGRAM], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

"""The hostile host must fail on a copy of the package that has one fix taken out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import keyrange

ROOT = Path(__file__).parents[2]
PRELUDE = "import sys, signal; from hostile import *; folder = sys.argv[1]\n"
READS = "overtake_each_line_of_a_read(folder)"
EXCEPTIONS = "strike_each_line(folder, 'flush', lambda _: interrupt(), 3)"
HANDLERS = """
subject = Subject(folder)
signal.signal(signal.SIGUSR1, lambda *_: subject.table.put(b'handler', b''))
with subject.store._engine.writer.locked():
    signal.raise_signal(signal.SIGUSR1)
"""


@pytest.fixture
def mutant(tmp_path):
    installed, copy = Path(keyrange.__file__).parent, tmp_path / "lib/keyrange"
    return shutil.copytree(installed, copy, ignore=shutil.ignore_patterns("__pycache__"))


def mutated(path, old, new):
    text = path.read_text()
    assert old in text, "the code has changed, and this mutation must follow it"
    return text.replace(old, new)


def failure(mutant, scenario):
    paths = os.pathsep.join(map(str, [mutant.parent, ROOT / "tests/support"]))
    command = [sys.executable, "-X", "faulthandler", "-c", PRELUDE + scenario, mutant.parent / "store"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, timeout=200)
    assert done.returncode != 0
    return done.stderr


def test_it_finds_a_read_that_goes_back_to_the_handle_for_its_binding(mutant, tmp_path):
    from setuptools import Distribution, Extension

    cythonize = pytest.importorskip("Cython.Build").cythonize
    # The build has left every declaration there, the generated ones included.
    shutil.copytree(ROOT / "build/pxd/keyrange", mutant, ignore=shutil.ignore_patterns("*.py"), dirs_exist_ok=True)
    source = mutant / "tables/handle.pyx"
    source.write_text(mutated(ROOT / "engine/tables/handle.pyx", "<void*>binding.first", "<void*>self.binding.first"))
    extension = Extension("keyrange.tables.handle", [str(source)], extra_compile_args=["-O0", "-g0", "-w"])
    modules = cythonize(
        extension, include_path=[str(mutant.parent)], compiler_directives={"cdivision": True}, quiet=True
    )
    build = Distribution({"ext_modules": modules})
    command = build.get_command_obj("build_ext")
    command.build_lib, command.build_temp, command.force = str(mutant.parent), str(tmp_path / "objects"), True
    build.run_command("build_ext")

    told = failure(mutant, READS)
    assert "Fatal Python error" in told or "a wrong read" in told


def test_it_finds_a_lock_that_is_held_by_contextlib(mutant):
    locks = mutant / "keyfile/locks.py"
    locks.write_text(mutated(locks, "@holding", "@__import__('contextlib').contextmanager"))
    assert "locks are still held" in failure(mutant, EXCEPTIONS)


def test_it_finds_a_handler_that_runs_inside_the_write_lock(mutant):
    writer = mutant / "log/logwriter.py"
    writer.write_text(mutated(writer, "Uninterrupted(collections=False), ", ""))
    assert "UnavailableError: the write lock" in failure(mutant, HANDLERS)

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scale import SOAK

import keyrange

ROOT = Path(__file__).parents[1]
HOST = """
import engine, keyrange, meta, tools
from keyrange.testing import ModelStore
from keyrange.tools.cli import run

assert engine.OWNER == tools.OWNER == meta.OWNER == "host"
assert run(["put", "data", "acme", "events", "k", "v"]) == 0
assert run(["inspect", "data", "--html", "page.html"]) == 0
with keyrange.open("data") as store:
    store.compact()
    print(store.tenant("acme").table("events")[b"k"], keyrange.__file__)
"""


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def reuse_compiled_modules(tmp_path):
    """Puts the installed ones where the build will find them up to date, which spares minutes of compiling."""
    installed = Path(keyrange.__file__).parent
    for module in installed.rglob("*.so"):
        copy = tmp_path / "lib/keyrange" / module.relative_to(installed)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(module, copy)


@pytest.mark.parametrize(
    "source", ["wheel", *(pytest.param(each, marks=pytest.mark.soak) for each in ("sdist", "git"))]
)
def test_it_works_inside_a_host_with_packages_of_the_same_names(tmp_path, monkeypatch, source):
    monkeypatch.setenv("CFLAGS", "-O0")  # Optimising would take most of the time.
    if source == "wheel":
        # Unoptimised modules must not be left in the project's own build folder, where a later install would find them.
        (tmp_path / "build.cfg").write_text(f"[build]\nbuild_lib = {tmp_path / 'lib'}\n")
        monkeypatch.setenv("DIST_EXTRA_CONFIG", str(tmp_path / "build.cfg"))
        if not SOAK:
            reuse_compiled_modules(tmp_path)
    if source != "git":
        run(sys.executable, "-m", "build", f"--{source}", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
        (requirement,) = (tmp_path / "dist").iterdir()
    else:
        requirement = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", requirement)
    for package in "engine", "meta", "tools":
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text('OWNER = "host"')
    value, location = run(tmp_path / "venv/bin/python", "-c", HOST, cwd=tmp_path).splitlines()[-1].split()
    assert value == "b'v'" and Path(location).is_relative_to(tmp_path / "venv")
    assert (Path(location).parent / "py.typed").exists()
    assert run(tmp_path / "venv/bin/engine", "get", "data", "acme", "events", "k", cwd=tmp_path) == "v\n"
    missing = subprocess.run([tmp_path / "venv/bin/engine", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert missing.returncode == 1 and 'pip install ".[demo]"' in missing.stderr

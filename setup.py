"""Compiles the Cython modules. Everything else about the package is in pyproject.toml."""

import os
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

FOLDERS: dict[str, str] = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
DECLARATIONS = Path("build/pxd")
# Python files of plain numbers that compiled code can cimport as constants.
NUMBER_FILES = "limits.py", "tuning.py"
FLAGS = [
    *([] if "-O" in os.environ.get("CFLAGS", "") else ["-O2"]),
    "-g0",
    "-ffp-contract=off",  # Fused arithmetic would let scores differ between processors.
    "-fno-tree-slp-vectorize",  # Reading two fields as one vector stalls on the separate stores to them.
    *(["-fno-plt"] if sys.platform == "linux" else []),  # Spares each call into Python a jump.
    "-Wno-sign-compare",
    "-Wno-unused-function",
]


def packages() -> dict[str, Path]:
    return {
        ".".join((name, *marker.parent.relative_to(folder).parts)): marker.parent
        for name, folder in FOLDERS.items()
        for marker in sorted(Path(folder).rglob("__init__.py"))
    }


def declare_numbers(source: Path, declaration: Path) -> None:
    """Writes a .pxd in which each number of `source` is a C literal, so that it can size an array or be folded in."""
    numbers = {name: value for name, value in runpy.run_path(str(source)).items() if name.isupper()}
    whole = [f"    {name} = {value}" for name, value in numbers.items() if type(value) is int]
    real = [f'    const double {name} "({value!r})"' for name, value in numbers.items() if type(value) is float]
    lines = (["cdef enum:", *whole] if whole else []) + (["cdef extern from * nogil:", *real] if real else [])
    declaration.write_text("\n".join(lines) + "\n")
    # Cython goes by this time to tell which modules need compiling again.
    shutil.copystat(source, declaration)


def mirror_declarations() -> None:
    """Cython resolves cimports by path and does not know about package-dir."""
    shutil.rmtree(DECLARATIONS, ignore_errors=True)
    for name, folder in packages().items():
        mirror = DECLARATIONS.joinpath(*name.split("."))
        mirror.mkdir(parents=True, exist_ok=True)
        for source in (folder / "__init__.py", *folder.glob("*.pxd")):
            shutil.copy2(source, mirror)
        for source in filter(Path.exists, map(folder.joinpath, NUMBER_FILES)):
            declare_numbers(source, mirror / f"{source.stem}.pxd")


mirror_declarations()
extensions = [
    Extension(
        f"{name}.{source.stem}",
        [str(source)],
        extra_compile_args=FLAGS,
    )
    for name, folder in packages().items()
    for source in sorted(folder.glob("*.pyx"))
]
setup(
    packages=list(packages()),
    ext_modules=cythonize(
        extensions,
        include_path=[str(DECLARATIONS)],
        build_dir="build/c",
        nthreads=os.cpu_count() if sys.platform == "linux" else 0,
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": False,
            "cdivision": True,
            "embedsignature": True,
            "wraparound": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)

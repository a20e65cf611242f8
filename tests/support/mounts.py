"""Real, small file systems. Mounting needs root, and the test skips where the system refuses it."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest


def run_or_skip(*command):
    if shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"{command[0]} is refused here: {done.stderr.strip()}")


@contextmanager
def mounted(target, *options):
    target.mkdir()
    run_or_skip("mount", *options, target)
    try:
        yield target
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


def small_disk(tmp_path, kind, mebibytes=None):
    if kind == "tmpfs":
        return mounted(tmp_path / "disk", "-t", "tmpfs", "-o", f"size={mebibytes or 8}m", "tmpfs")
    with open(tmp_path / "image", "wb") as image:
        image.truncate((300 if kind == "xfs" else mebibytes or 32) << 20)
    run_or_skip(f"mkfs.{kind}", "-q", *(["--mixed"] if kind == "btrfs" else []), tmp_path / "image")
    return mounted(tmp_path / "disk", "-o", "loop", tmp_path / "image")


def fill(disk):
    """Syncing in between makes the pages that are mapped clean, so that the next store into them needs room."""
    for number, size in enumerate([1 << 20, 4096, 4096, 512]):
        with suppress(OSError), open(disk / f"filler{number}", "wb", buffering=0) as file:
            while True:
                file.write(b"\1" * size)
        subprocess.run(["sync", "--file-system", disk])

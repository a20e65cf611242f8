"""Syncing a load's full files while it writes the next."""

import errno
import os
from itertools import count
from pathlib import Path

import pytest
from stores import rows

import keyrange
from keyrange.keyfile import syscalls
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.writing.overlap import BackgroundSync


def test_a_file_stays_open_until_its_sync_has_ended(tmp_path):
    file = Descriptor(str(tmp_path / "file"), os.O_RDWR | os.O_CREAT)
    with file.borrowed() as number:
        sync = BackgroundSync(file)
    file.close()
    assert os.path.samestat(os.fstat(number), os.stat(tmp_path / "file"))
    sync.wait()
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(number)


def test_the_error_of_a_sync_is_raised_by_every_wait(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    sync = BackgroundSync(Descriptor(str(tmp_path / "pipe"), os.O_RDWR))
    for _ in range(2):
        with pytest.raises(keyrange.StorageError):
            sync.wait()


@pytest.mark.parametrize("failing", range(8))
def test_nothing_is_loaded_if_the_sync_of_any_file_fails(folder, failing):
    syncs = count()

    def is_loaded(number):
        return any(os.path.samestat(os.fstat(number), path.stat()) for path in Path(folder).glob("*.load"))

    def fail_one(operation, *arguments):
        if operation == "sync" and is_loaded(arguments[0]) and next(syncs) == failing:
            raise OSError(errno.EIO, "failed")

    with keyrange.open(folder, volume_size=4096, auto_compact=False) as store:
        table = store.tenant("acme").table("t")
        syscalls.observe(fail_one)
        with pytest.raises(keyrange.StorageError):
            table.load((key, bytes(100)) for key, _ in rows(300))
        syscalls.observe(None)
        assert len(table) == 0
        assert not list(Path(folder).glob("*.load"))

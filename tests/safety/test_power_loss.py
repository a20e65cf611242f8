import os
import random
import shutil

import pytest
from powerloss import Disk
from scale import rounds
from stores import contents, lay_out, skip_syncs
from workload import LARGE_FRAME, TINY, run_background_work_inline, steps

import keyrange
from keyrange.keyfile import syscalls
from keyrange.testing import ModelStore


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    run_background_work_inline(monkeypatch)


def crashes_of_a_life(folder, seed, sync, flushing=True, **disk_options):
    """(image, the states it may show, operation) for a power loss before every operation on a file.

    Without `flushing`, sealed logs are left to pile up unsynced.
    """
    disk = Disk(folder, random.Random(seed), **disk_options)
    model, crashes, allowed = ModelStore(), [], [{}]

    def observe(operation, *arguments):
        crashes.extend((image, list(allowed), operation) for image in disk.images())
        return disk.note(operation, *arguments)

    syscalls.observe(observe)
    with keyrange.open(folder, sync=sync, **TINY) as store:
        store._engine.journal.large_frame = LARGE_FRAME
        if not flushing:
            store._engine.upkeep.after_rotation = lambda: None
        for name, step in steps(seed):
            step(model)
            allowed.append(contents(model))
            step(store)
            if sync or name in ("flush", "compact", "reclaim", "load"):
                del allowed[:-1]
            observe("acknowledged", None)
    del allowed[:-1]
    observe("closed", None)
    disk.close()
    return crashes


def check(folder, image, allowed):
    skip_syncs()
    shutil.rmtree(folder)
    lay_out(folder, image)
    read_only = None
    if "Table.meta" in image:
        with keyrange.open(folder, readonly=True) as store:
            read_only = contents(store)
    with keyrange.open(folder, **TINY) as store:
        found = contents(store)
        assert found in allowed and read_only in (None, found)
        store.tenant("after").table("t").put(b"still", b"writable")
        assert store.verify().problems == []
    with keyrange.open(folder, readonly=True) as store:
        assert contents(store) == found | {("after", "t"): [(b"still", b"writable")]}


@pytest.mark.parametrize(("sync", "flushing"), [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("seed", range(rounds(1, 40)))
def test_every_acknowledged_write_survives_and_no_batch_is_half_there(folder, seed, sync, flushing):
    crashes = crashes_of_a_life(folder, seed, sync, flushing)
    assert {"create", "write", "sync", "sync_folder", "rename", "link", "commit", "remove"} <= {
        each[2] for each in crashes
    }
    for image, allowed, _ in random.Random(seed).sample(crashes, len(crashes) // rounds(4, 1)):
        check(folder, image, allowed)


@pytest.mark.parametrize("seed", range(rounds(1, 10)))
def test_the_power_may_go_again_during_recovery(folder, seed):
    chance = random.Random(seed)
    crashes = [each for each in crashes_of_a_life(folder, seed, False, flushing=False) if "Table.meta" in each[0]]
    for image, allowed, _ in chance.sample(crashes, rounds(25, 100)):
        shutil.rmtree(folder)
        lay_out(folder, image)
        disk, again = Disk(folder, chance), []
        syscalls.observe(lambda *event, disk=disk, again=again: again.extend(disk.images()) or disk.note(*event))
        with keyrange.open(folder, **TINY) as store:
            store.flush()
        disk.close()
        assert again
        for second in chance.sample(again, min(len(again), 12)):
            check(folder, second, allowed)


@pytest.mark.parametrize(
    "removed",
    [
        lambda operation, name: name.endswith(".log"),
        lambda operation, name: name == "log.new",
        lambda operation, name: name.endswith(".tmp"),
        lambda operation, name: operation == "sync_folder",
    ],
    ids=["log", "log header", "segment", "folder"],
)
def test_the_harness_catches_a_sync_that_is_removed(folder, removed):
    crashes = crashes_of_a_life(folder, 0, sync=True, removed_sync=removed)
    with pytest.raises((AssertionError, keyrange.CorruptionError)):
        for image, allowed, _ in crashes:
            check(folder, image, allowed)


def test_a_new_folder_is_made_durable_in_its_parent(tmp_path):
    synced = []
    syscalls.observe(lambda operation, target, *_: synced.append(target) if operation == "sync_folder" else None)
    keyrange.open(tmp_path / "outer" / "inner").close()
    assert {os.fspath(tmp_path), os.fspath(tmp_path / "outer")} <= set(synced)

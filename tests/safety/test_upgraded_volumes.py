"""A store of format 1 is upgraded, and its collection is loaded and reclaimed in tiny volumes, under each fault."""

import errno
import fcntl
import os
import random
import shutil
import signal
import struct
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from children import Child, in_child, paused_in
from powerloss import Disk
from scale import rounds
from stores import contents, files_of, format_1_files, lay_out, regions, skip_syncs
from workload import run_background_work_inline

import keyrange
from keyrange.keyfile import syscalls
from keyrange.keyfile.envelope import seal
from keyrange.meta import environment

TINY = {"log_size": 2048, "block_size": 128, "volume_size": 1024, "run_jobs": False}
CHANGES = [
    lambda places, _: places.load((f"{n:03}", {"name": f"word{n % 5}", "size": n}) for n in range(60)),
    lambda places, _: places.update_where({"size": {"gt": 40}}, {"name": "changed"}),
    lambda _, store: store.reclaim("acme"),
    lambda places, _: places.delete_where({"size": {"lt": 30}}),
    lambda _, store: store.drop_tenant("jobs") if "jobs" in store.tenants() else None,
    lambda _, store: store.reclaim(),
]


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    run_background_work_inline(monkeypatch)


def state(store):
    places = store.tenant("acme").collection("places")
    return contents(store), store.tenants(), list(places.scan()), places.count(text="changed")


def live(folder, after_each=lambda store: None):
    with keyrange.open(folder, **TINY) as store:
        after_each(store)
        for change in CHANGES:
            change(store.tenant("acme").collection("places"), store)
            after_each(store)
        return len(regions(store))


@pytest.fixture
def states(folder):
    """What the store holds before the changes and after each. The folder is then of format 1 again."""
    found = []
    skip_syncs()
    lay_out(folder, format_1_files())
    assert live(folder, lambda store: found.append(state(store))) > 8
    start_over(folder, format_1_files())
    return found


def start_over(folder, files):
    shutil.rmtree(folder)
    lay_out(folder, files)


def check(folder, allowed):
    skip_syncs()
    for readonly in True, False:
        with keyrange.open(folder, readonly=readonly, **TINY) as store:
            assert state(store) in allowed and store.verify().problems == []


def format_of(folder):
    with keyrange.open(folder, readonly=True) as store:
        return store._engine.catalog.manifest().format


def test_only_a_writable_opening_upgrades_and_it_rewrites_no_row(folder, states):
    before = files_of(folder)
    with keyrange.open(folder, readonly=True) as store:
        assert state(store) == states[0] and store.health().ok and store.survey().reclaim_wins > 0
    assert (files_of(folder), format_of(folder)) == (before, 1)
    keyrange.open(folder, run_jobs=False, auto_compact=False).close()
    assert {name for name, data in files_of(folder).items() if name[0] == "0" and before[name] != data} == set()
    assert format_of(folder) == 2


def test_the_upgrade_is_refused_while_the_older_release_has_the_store_open(folder, states):
    def as_the_older_release(pause):
        with open(Path(folder, "Table.meta-lock"), "w+b", buffering=0) as file:
            file.write(bytes(8192))
            fcntl.lockf(file, fcntl.LOCK_SH, 1)
            pause()

    with paused_in(as_the_older_release), pytest.raises(keyrange.StorageError, match="earlier release"):
        keyrange.open(folder)
    assert format_of(folder) == 1


@pytest.mark.parametrize("lost", [["Table.meta"], ["Table.meta", "control"], ["manifest"]])
@pytest.mark.parametrize("upgraded", [False, True])
def test_repair_rebuilds_table_meta_from_the_files(folder, states, upgraded, lost):
    if upgraded:
        live(folder)
    volumes = {name: data for name, data in files_of(folder).items() if name.endswith(".keyfile")}
    for name in lost:
        Path(folder, name).unlink(missing_ok=True)
    assert keyrange.repair(folder).lost == []
    assert not upgraded or volumes.items() <= files_of(folder).items()
    check(folder, [states[-1 if upgraded else 0]])


def test_without_any_manifest_repair_keeps_the_rows_and_says_what_it_cannot_know(folder, states):
    live(folder)
    for name in "Table.meta", "manifest":
        Path(folder, name).unlink()
    doubt, *revoked = keyrange.repair(folder).lost
    assert "may be back" in doubt.message and ["has been revoked" in loss.message for loss in revoked] == [True]
    check(folder, states[-1:])


def test_power_loss(folder, states):
    chance, crashes, done = random.Random(0), [], []
    disk = Disk(folder, chance)

    def observe(operation, *arguments):
        # Every step of the upgrade, and a share of the rest.
        if not done or chance.random() < rounds(0.04, 1):
            crashes.extend((image, states[max(0, len(done) - 1) : len(done) + 1]) for image in disk.images())
        return disk.note(operation, *arguments)

    syscalls.observe(observe)
    live(folder, done.append)
    disk.close()
    assert len(crashes) > 40
    for image, allowed in crashes:
        skip_syncs()
        start_over(folder, image)
        check(folder, allowed)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_any_operation(folder, states, fault):
    def live_until(nth):
        operations = count()

        def observe(operation, *_):
            if (number := next(operations)) == nth and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if number >= nth and operation in ("create", "write", "commit", "link"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return operation.startswith("sync")

        syscalls.observe(observe)
        with suppress(keyrange.StorageError):
            live(folder)
        return next(operations)

    total = in_child(live_until, 10**9)
    for nth in [*range(8), *range(8, total, rounds(total // 15, 1))]:
        start_over(folder, format_1_files())
        child = Child(live_until, nth)
        os.waitpid(child.pid, 0) if fault == "kill" else child.result()
        check(folder, states)


def test_flipped_bits(folder, states):
    live(folder)
    files, chance, refused = files_of(folder), random.Random(0), 0
    for _ in range(rounds(25, 1000)):
        name = chance.choice([name for name in files if name.endswith(".keyfile")] + ["manifest"])
        data = bytearray(files[name])
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        start_over(folder, files | {name: data})
        with keyrange.open(folder, **TINY) as store:
            try:
                assert state(store) == states[-1]
            except keyrange.CorruptionError:
                refused += 1
            assert name == "manifest" or name in {problem.file for problem in store.verify().problems}
        lost = keyrange.repair(folder).lost
        with keyrange.open(folder, **TINY) as store:
            assert store.verify().problems == [] and (lost or state(store) == states[-1])
    assert refused


def test_forged_manifests(folder, states):
    """Any answer or error is allowed. The compiled code that gets its bounds must not crash or hang."""

    def read(sealed):
        environment.commit(keyrange.keyfile.fs.Folder(folder), "Table.meta", [(b"\0", sealed)])
        with suppress(Exception), keyrange.open(folder, readonly=True) as store:
            return state(store) == states[-1]
        return False

    def forge_and_read():
        chance, original, same = random.Random(0), Path(folder, "manifest").read_bytes(), 0
        start = struct.calcsize("<II16sQQQ")
        for _ in range(rounds(150, 5000)):
            data = bytearray(original[:-8])
            data[chance.randrange(start, len(data))] = chance.choice([0, 1, 255, chance.randrange(256)])
            same += read(seal(bytes(data), b"\0"))
        assert 0 < same < rounds(150, 5000)

    live(folder)
    in_child(forge_and_read, seconds=rounds(30, 1000))

import itertools
import mmap
import os
import random
import signal
import struct

import pytest
from children import Child, in_child
from scale import rounds
from stores import skip_syncs

import keyrange
from keyrange import Column
from keyrange.keyfile import syscalls
from keyrange.shards import parts

TENANTS = [f"tenant {n}" for n in range(8)]
COLUMNS = [Column("n", "int", index=True)]


def test_handles_settings_and_jobs_follow_their_tenant(sharded):
    name = next(name for name in TENANTS if sharded.shard_of(name) != 0)
    tenant = sharded.authenticate(sharded.create_access_key(name))
    table, things = tenant.table("t"), tenant.create_collection("things", COLUMNS)
    sharded.set_quota(name, keyrange.Quota(max_records=3000))
    with tenant.snapshot() as before:
        job = tenant.jobs.upload("things", ((str(n), {"n": n}) for n in range(2000)))
        for number, shards in enumerate([1, 3, 1]):
            table.put(b"%d" % number, b"")
            table.delete(b"0")
            in_child(sharded.reshard, shards)
        assert len(before.table("t")) == 0
    assert (job.wait(60).applied, len(things), list(table)) == (2000, 2000, [b"1", b"2"])
    assert (sharded.shard_of(name), sharded.tenants(), tenant.quota().max_records) == (0, [name], 3000)


def write_forever(folder, progress, writer):
    """Counts in `progress` the rounds that were acknowledged."""
    with keyrange.open_sharded(folder, sync=False) as store:
        tables = [store.tenant(name).table("t", keys="tuple") for name in TENANTS]
        spread = store.tenant("wide").collection("things")
        for number in itertools.count():
            for table in tables:
                table.put((writer, number), b"")
                assert table.count(prefix=(writer,)) == number + 1
            store.tenant(TENANTS[number % 8]).transact(lambda tx: tx.table("sum", values="msgpack").setdefault(b"", 0))
            store.tenant(f"new {writer} {number % 20}").table("t", keys="tuple").load([((number,), b"")])
            spread.put(f"{number}-{writer}", {"n": writer})
            assert spread.count(where={"n": writer}) == number + 1
            struct.pack_into("Q", progress, 8 * writer, number + 1)
            if progress[16]:
                return


def reshard_and_die(folder, shards, step):
    steps = itertools.count()

    def observe(operation, *_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return operation.startswith("sync")

    with keyrange.open_sharded(folder, sync=False, auto_compact=False) as store:
        syscalls.observe(observe)
        store.reshard(shards)


@pytest.mark.parametrize("seed", range(rounds(1, 40)))
def test_a_reshard_killed_at_any_step_under_writes_loses_and_repeats_nothing(sharded, monkeypatch, seed):
    skip_syncs()
    monkeypatch.setattr(parts, "IDS_PER_ROUND", 150)
    chance, progress = random.Random(seed), mmap.mmap(-1, 17)
    spread = sharded.tenant("wide").create_collection("things", COLUMNS, spread=True)
    spread.put_many({f"old {n}": {"n": 9} for n in range(200)})
    for name in TENANTS:
        sharded.tenant(name).table("t", keys="tuple").load([((9, n), b"") for n in range(50)])
    writers = [Child(write_forever, sharded.path, progress, writer) for writer in range(2)]
    kills = 0
    try:
        for shards in 5, 2:
            # The limit grows, since a step that is cut off is done again.
            for attempt in itertools.count():
                child = Child(reshard_and_die, sharded.path, shards, chance.randrange(40 + 2 * attempt))
                status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
                child._result.close()
                assert spread.count(where={"n": 9}) == 200
                if status == 0:
                    break
                kills += 1
            assert sharded.shards == shards
    finally:
        progress[16] = 1
        for writer in writers:
            writer.result()
    counts = struct.unpack_from("QQ", progress)
    expected = [(writer, n) for writer, count in (*enumerate(counts), (9, 50)) for n in range(count)]
    assert kills > 10 and min(counts) > 0
    assert all(list(sharded.tenant(name).table("t")) == expected for name in TENANTS)
    assert len(spread) == len(dict(spread.scan())) == 200 + sum(counts)
    assert sum(len(sharded.tenant(name).table("t")) for name in sharded.tenants() if "new" in name) == sum(counts)
    stored = [(table.tenant, table.table) for table in sharded.layout() if table.tenant != "wide"]
    assert len(stored) == len(set(stored)) and not any("moved" in table for _, table in stored)

"""Seeded damage to stores with everything in them. After a repair, whatever differs from the model must be named."""

import itertools
import os
import random
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from children import Child, in_child
from scale import rounds
from stores import skip_syncs

import keyrange
from keyrange import Column, Quota
from keyrange.jobs import steps
from keyrange.keyfile import syscalls
from keyrange.shards import reshard
from keyrange.tables.live import LiveScope

TENANTS = [f"t{number}" for number in range(6)]
COLUMNS = [Column("n", "int", index=True), Column("name", "text", search=True), Column("code", "text", unique=True)]
QUIET = {"sync": False, "auto_compact": False, "run_jobs": False, "block_size": 128}
KINDS = ["plain", "sharded", "resharded", "amid a reshard", "amid a move"]


class CutOff(Exception):
    pass


def cut_off_halfway(done, total):
    if done == total // 2:
        raise CutOff


def open_store(folder, **options):
    return (keyrange.open_sharded if keyrange.is_sharded(folder) else keyrange.open)(folder, **QUIET | options)


def live(store, secrets, era):
    """One round of every tenant's life, with all that a repair could bring back: overwrites, drops and revocations."""
    for number, name in enumerate(TENANTS):
        tenant = store.tenant(name)
        rows, tuples = tenant.table("rows", keys="str"), tenant.table("tuples", keys="tuple", values="msgpack")
        rows.put_many({f"é{n:02}": b"%d" % era for n in range(era, 24, era + 1)})
        rows.delete(f"é{era + 5:02}")
        tuples.load({(era, n): n for n in range(8)})
        tenant.table(f"passing {era}").put(b"k", b"v")
        is_spread = number == 0 and isinstance(store, keyrange.ShardedStore)
        if era == 0:
            tenant.create_collection("things", COLUMNS[: 3 - is_spread], spread=is_spread)
        else:
            tenant.drop_table(f"passing {era - 1}")
        things = tenant.collection("things")
        things.add_column(Column(f"extra {era}", "int", default=era))
        things.put_many({f"{n:02}": {"n": n + era, "name": f"thing era{era}"} for n in range(era, 30, era + 1)})
        things.put(f"v{era}", {"n": 0} if is_spread else {"code": str(era)}, source_version=era)
        things.delete(f"{era + 7:02}", source_version=era)
        if era and number % 2:
            things.drop_columns(f"extra {era - 1}")
        if not is_spread:
            store.set_quota(name, Quota(max_records=10_000 + era))
        if era and number % 3:
            store.revoke_access_key(secrets[name][-1])
        secrets.setdefault(name, []).append(store.create_access_key(name))
    if era:
        store.drop_tenant(f"gone {era - 1}")
    secrets[f"gone {era}"] = [store.create_access_key(f"gone {era}")]


def leave_jobs_half_done(store):
    for name, submit in [
        ("t1", lambda jobs: jobs.add_index("things", "name")),
        ("t2", lambda jobs: jobs.upload("things", [(f"u{n}", {"n": n or "bad"}) for n in range(20)])),
        ("t3", lambda jobs: jobs.delete_where("things", {"n": {"gt": 20}})),
        ("t4", lambda jobs: jobs.drop_columns("things", "name")),
    ]:
        tenant = store.tenant(name)
        job = submit(tenant.jobs)
        for _ in range(2):
            tenant._scope.atomic(lambda scope, job=job: steps.advance(scope, job.id, 1))


def build(folder, kind):
    """Leaves rows in keyfiles, in segments and in logs."""
    skip_syncs()
    secrets = {}
    with keyrange.open(folder, **QUIET) if kind == "plain" else keyrange.open_sharded(folder, 2, **QUIET) as store:
        live(store, secrets, 0)
        store.compact()
        if kind == "resharded":
            store.reshard(3)
        live(store, secrets, 1)
        store.flush()
        if kind == "amid a reshard":
            with pytest.raises(CutOff):
                store.reshard(4, progress=cut_off_halfway)
        if kind == "amid a move":
            reshard._hand_over = lambda *_: cut_off_halfway(0, 0)
            with pytest.raises(CutOff):
                store.reshard(4)
        leave_jobs_half_done(store)
        for name in TENANTS:
            store.tenant(name).table("rows").put("logged", b"")
            store.revoke_access_key(secrets[name][0]) if name in ("t0", "t3") else None
        store.tenant("t5").create_collection("late", COLUMNS).put("a", {"n": 1})
        store.tenant("t5").collection("late").add_column(Column("later", "text"))
        store.tenant("t5").collection("late").put("b", {"later": "b"})
        store.tenant("t5").drop_table("tuples")
        store.tenant("t5").table("tuples").put(b"anew", b"")
        store.tenant("t5").table("tuples").put(b"anew too", b"")
        store.set_quota("t5", Quota(max_records=5000))
        model = facts(store, secrets)
        # A log's last frame may be taken for a torn write, which is no loss.
        for engine in store._parts(None)[0]:
            for _ in range(2):
                engine.sync()
                LiveScope(engine, b"\0").atomic(lambda scope: scope.drop([b"\0nothing"]))
        return secrets, model


def works(store, secret):
    with suppress(keyrange.NotFoundError):
        return bool(store.authenticate(secret))
    return False


def facts(store, secrets):
    """All that users can see, by tenant and by the start of what a Problem calls the table."""
    found = {}
    for name in store.tenants():
        tenant = store.tenant(name)
        for table in map(tenant.table, tenant.tables()):
            found[name, table.name] = table.key_type, dict(table)
        for each in map(tenant.collection, tenant.collections()):
            versions = [each.source_version(id) for id in ("v0", "v1", "07", "08")]
            found[name, f"${each.name}/"] = each.columns, dict(each.scan()), versions
        found[name, "$/rules"] = None if tenant.quota() == Quota() else tenant.quota()
        found[name, "$/jobs"] = {job.id: job.status in ("queued", "running") for job in tenant.jobs} or None
    for name, own in secrets.items():
        for secret in own:
            found[name, f"$/key {secret.split('.')[2]}"] = works(store, secret) or None
    return {fact: value for fact, value in found.items() if value is not None}


@pytest.fixture(scope="module", params=KINDS)
def original(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair") / "store"
    return folder, *in_child(build, folder, request.param)


def harm(folder, chance):
    files = [
        path for path in sorted(folder.rglob("*")) if path.name[0] == "0" or path.name in ("Table.meta", "manifest")
    ]
    path = chance.choices(files, [4 if path.name[0] == "0" else 1 for path in files])[0]
    data, how = bytearray(path.read_bytes()), chance.choices(["flipped", "zeroed", "cut", "removed"], [12, 5, 2, 1])[0]
    at = chance.randrange(len(data.rstrip(b"\0")) or 1)
    if how == "flipped" and data:
        data[at] ^= 1 << chance.randrange(8)
    elif how == "zeroed":
        data[at : at + 300] = bytes(len(data[at : at + 300]))
    path.unlink()
    if how != "removed":
        path.write_bytes(data[:at] if how == "cut" else data)
    return f"{path.relative_to(folder)} {how} at {at}"


def require_named(model, found, lost):
    for tenant, table in (fact for fact in model.keys() | found.keys() if model.get(fact) != found.get(fact)):
        if table.startswith("$/key"):
            assert (tenant, table) in model, "a revoked key works again"
        own = [each.table for each in lost if each.tenant in (tenant, None)]
        assert any(each is None or each.startswith(table) for each in own), (tenant, table, lost)


def require_nothing_made_up(found):
    """A loss excuses missing and outdated records, but no value that its column never had."""
    for (_, table), fact in found.items():
        for record in fact[1].values() if table == "$things/" else ():
            assert (record.get("name") or "thing").startswith("thing") and record.get("code") in (None, "0", "1")
            assert all(record.get(f"extra {era}") in (None, era) for era in (0, 1))


def require_usable(folder, secrets, found):
    with open_store(folder) as store:
        if keyrange.is_sharded(folder):
            store.reshard(5)
        store.compact()
        assert facts(store, secrets) == found
    with open_store(folder, run_jobs=True) as store:
        for tenant in map(store.tenant, store.tenants()):
            # Not by `wait`, which would enqueue the tenant again.
            while any(job.status in ("queued", "running") for job in tenant.jobs):
                os.sched_yield()
            assert not [job.state() for job in tenant.jobs if "a repair" not in (job.state().error or "a repair")]
            for each in map(tenant.collection, tenant.collections()):
                each.add_column(Column("fresh", "float", index=True))
                each.put("fresh", {"n": 1})
                records = dict(each.scan())
                assert len(records) == len(each) == each.count(where={"fresh": None})
                assert each.get_many(records) == list(records.values())
                assert each.count(where={"n": {"gte": 0}}) == sum(r["n"] is not None for r in records.values())
        assert store.verify().problems == []


def repair_and_compare(folder, secrets, model):
    skip_syncs()
    report = keyrange.repair(folder)
    assert keyrange.repair(folder) == ([], [], None)
    assert keyrange.past_repairs(folder) == ([report] if report.found else [])
    with open_store(folder) as store:
        assert store.verify().problems == []
        found = facts(store, secrets)
    require_named(model, found, report.lost)
    require_nothing_made_up(found)
    assert not [each for each in report.lost if "could not be mended" in each.message]
    require_usable(folder, secrets, found)
    return found != model and all(each.tenant and each.table for each in report.lost)


@pytest.mark.parametrize("seed", range(rounds(1, 60)))
def test_what_differs_is_named_and_what_remains_is_usable(original, tmp_path, seed):
    source, secrets, model = original
    named_exactly = 0
    for case in range(8):
        folder, chance = shutil.copytree(source, tmp_path / str(case)), random.Random(f"{seed} {case}")
        harms = [harm(folder, chance) for _ in range(chance.choice([1, 1, 2, 5]))]
        try:
            named_exactly += in_child(repair_and_compare, folder, secrets, model, seconds=60)
        except AssertionError as error:
            raise AssertionError(f"{harms}: {error}") from None
        shutil.rmtree(folder)
    # Otherwise every difference could have been excused by a loss that names nobody.
    assert named_exactly or seed


def repair_and_die(folder, step):
    steps = itertools.count()

    def observe(operation, *_):
        if operation != "write" and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return operation.startswith("sync")

    syscalls.observe(observe)
    keyrange.repair(folder)


def test_a_repair_that_is_killed_at_any_step_loses_no_report_and_revives_no_key(original, tmp_path):
    source, secrets, model = original
    folder = shutil.copytree(source, tmp_path / "store")
    for log in folder.rglob("*.log"):
        data = log.read_bytes()
        if (at := data.find(secrets["t3"][0].split(".")[2].encode())) >= 0:
            log.write_bytes(data[: at - 80] + bytes(250) + data[at + 170 :])
    for step in itertools.count(0, rounds(5, 1)):
        child = Child(repair_and_die, folder, step)
        was_killed = os.waitpid(child.pid, 0)[1]
        child._result.close()
        if keyrange.past_repairs(folder) and not Path(folder, "unfinished-repair.json").exists():
            break
        assert was_killed
        with suppress(keyrange.CorruptionError), open_store(folder, readonly=True) as store:
            assert not works(store, secrets["t3"][0])
    lost = keyrange.past_repairs(folder)[-1].lost
    with open_store(folder) as store:
        require_named(model, facts(store, secrets), lost)
    assert step > 5 and any(each.tenant == "t3" and secrets["t3"][0].rsplit(".", 1)[0] in each.message for each in lost)

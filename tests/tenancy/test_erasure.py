"""What has been deleted is in no file once `compact` or `reclaim` has returned, or they say where it remains."""

import itertools
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from children import in_child
from scale import rounds
from stores import flip, rows, skip_syncs

import keyrange
from keyrange import Column, Quota
from keyrange.indexing import purging
from keyrange.indexing.stepsize import StepSize
from keyrange.jobs import steps
from keyrange.jobs.runner import Runner

COLUMNS = [Column("plain", "text"), Column("indexed", "text", index=True), Column("words", "text", search=True)]
OPTIONS = {"sync": False, "run_jobs": False, "block_size": 256}


def on_disk(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def run(tenant, job, most_steps=1000):
    for _ in range(most_steps):
        if job.status not in ("queued", "running"):
            break
        tenant._scope.atomic(lambda scope: steps.advance(scope, job.id, 3))
    return job


class Life:
    """Each of the first methods plants markers in some way, and returns the ways in which to delete them again."""

    def __init__(self, store, chance, scratch):
        self.store, self.chance, self.scratch, self.serial = store, chance, scratch, itertools.count()

    def marker(self):
        return f"marker{next(self.serial):04}x{self.chance.randbytes(5).hex()}"

    def name(self):
        return f"n{next(self.serial)}"

    def row(self, tenant):
        table, key, value = tenant.table(self.name(), keys="str"), self.marker(), self.marker()
        pairs = {key: value.encode(), "a": b"", "z": b""}
        self.chance.choice(
            [
                lambda: table.put(key, pairs[key]),
                lambda: table.setdefault(key, pairs[key]),
                lambda: table.put_many(pairs),
                lambda: table.load(pairs),
                lambda: tenant.transact(lambda inside: inside.table(table.name).update(pairs)),
            ]
        )()
        both = [key, value]
        return [
            (both, lambda: table.delete(key)),
            (both, lambda: table.pop(key)),
            (both, lambda: table.delete_range(key, key + "!")),
            (both, table.clear),
            (both, lambda: tenant.transact(lambda inside: inside.table(table.name).delete_range(prefix=key))),
            (both, lambda: tenant.drop_table(table.name)),
            ([value], lambda: table.put(key, b"")),
            ([value], lambda: table.load({key: b""})),
        ]

    def record(self, tenant):
        is_spread = tenant.name == "wide"
        things, jobs = tenant.create_collection(self.name(), COLUMNS, spread=is_spread), tenant.jobs
        id, column, value, name = self.marker(), self.chance.choice(COLUMNS).name, self.marker(), things.name
        things.put_many({f"{side}{n}": {"plain": "stays"} for side in "az" for n in range(5)})
        record, where = {column: value}, {column: value}
        writes = [
            lambda: things.put(id, record),
            lambda: things.put_many({id: record}),
            lambda: things.load({id: record}),
            lambda: (things.put(id, {}), things.update(id, record)),
            lambda: (things.put(id, {}), things.update_where({"plain": None}, record)),
            lambda: run(tenant, jobs.upload(name, {id: record})),
            lambda: (things.put(id, {}), run(tenant, jobs.update_where(name, {"plain": None}, record))),
            lambda: (run(tenant, jobs.upload(name, {id: {column: [value]}})), things.put(id, record)),
            lambda: (run(tenant, jobs.upload(name, {id: {value: 1}})), things.put(id, record)),
            lambda: run(tenant, jobs.upload(name, {id: record} | {str(n): {} for n in range(9)}), 1),
            lambda: tenant.transact(lambda inside: inside.collection(name).put(id, record)),
        ]
        self.chance.choice(writes[:5] if is_spread else writes)()
        both = [id, value]
        deletes = [
            (both, lambda: things.delete(id)),
            (both, lambda: things.delete_many([id])),
            (both, lambda: things.delete_where(where)),
            (both, lambda: tenant.drop_collection(name)),
            ([value], lambda: things.delete(id, source_version=1)),
            ([value], lambda: things.put(id, {})),
            ([value], lambda: things.update(id, {column: None})),
            ([value], lambda: things.drop_columns(column)),
            (both, lambda: run(tenant, jobs.delete_where(name, where))),
            ([value], lambda: run(tenant, jobs.drop_columns(name, column))),
            ([value], lambda: tenant.transact(lambda inside: inside.collection(name).drop_columns(column))),
        ]
        return deletes[:8] if is_spread else deletes

    def default(self, tenant):
        things, value = tenant.create_collection(self.name(), COLUMNS), self.marker()
        things.put("older", {})
        things.add_column(Column("extra", "text", default=value, index=self.chance.random() < 0.5))
        things.put("newer", {})
        return [([value], lambda: things.drop_columns("extra")), ([value], lambda: tenant.drop_collection(things.name))]

    def replaced_default(self, tenant):
        value = self.marker()
        things = tenant.create_collection(self.name(), [Column("extra", "text", default=value)])
        things.put("a", {"extra": "its own"})
        return [([value], lambda: things.alter_column("extra", default="another"))]

    def waiting_job(self, tenant):
        things, value = tenant.create_collection(self.name(), COLUMNS), self.marker()
        if self.chance.random() < 0.5:
            job = tenant.jobs.upload(things.name, {"a": {"plain": value}})
        else:
            job = tenant.jobs.update_where(things.name, {}, {"plain": value})
        return [
            ([value], job.cancel),
            ([value], lambda: things.drop_columns("plain")),
            ([value], lambda: tenant.drop_collection(things.name)),
        ]

    def bookmark(self, tenant):
        """A job stops just after the id, and that is then deleted."""
        things, id = tenant.create_collection(self.name(), COLUMNS), self.marker()
        things.put_many({each: {"plain": "x"} for each in ["a", "b", id, "y", "z"]})
        if self.chance.random() < 0.5:
            run(tenant, tenant.jobs.add_index(things.name, "plain"), 2)
        else:
            run(tenant, tenant.jobs.update_where(things.name, {}, {"words": "seen"}), 1)
        return [([id], lambda: things.delete(id))]

    def failed_job(self, tenant):
        things, id = tenant.create_collection(self.name(), COLUMNS), self.marker()
        things.put_many({id: {"plain": "twice"}, "other": {"plain": "twice"}})
        job = tenant.jobs.add_index(things.name, "plain", "unique")
        for _ in range(2):
            Runner(self.store._job_queue)._step(tenant._scope, job.id, StepSize())
        assert id in job.state().error
        return [([id], lambda: things.delete(id))]

    def whole_tenant(self, _):
        store, name, markers = self.store, self.name(), [self.marker() for _ in range(3)]
        store.tenant(name).create_collection("things", COLUMNS).put("a", {"plain": markers[0]})
        store.export_tenant(name, self.scratch / "export")
        store.drop_tenant(name)
        things = store.import_tenant(self.scratch / "export").collection("things")
        store.create_access_key(name, label=markers[1])
        store.set_analytics(name, True)
        things.search(markers[2])
        store.tenant(name).search_report()
        return [(markers, lambda: store.drop_tenant(name)), (markers[2:], lambda: store.set_analytics(name, False))]


class CutOff(Exception):
    pass


def cut_off(*_):
    raise CutOff


def stir(store, chance, monkeypatch):
    kind = chance.random()
    if kind < 0.1:
        store.flush()
    elif kind < 0.14 and isinstance(store, keyrange.ShardedStore):
        with monkeypatch.context() as patch, suppress(CutOff):
            if chance.random() < 0.6:
                patch.setattr("keyrange.shards.reshard._hand_over", cut_off)
            store.reshard(chance.randrange(1, 5))


@pytest.mark.parametrize("seed", range(rounds(3, 150)))
@pytest.mark.parametrize("kind", ["plain", "sharded"])
def test_no_marker_outlives_its_delete(folder, tmp_path, monkeypatch, kind, seed):
    skip_syncs()
    chance = random.Random(f"{kind} {seed}")
    options = OPTIONS | chance.choice([{}, {"volume_size": 4096, "log_size": 4096}])
    with keyrange.open(folder, **options) if kind == "plain" else keyrange.open_sharded(folder, 2, **options) as store:
        life, planted = Life(store, chance, tmp_path), []
        ways = [life.row] * 3 + [life.record] * 8 + [life.default, life.waiting_job, life.bookmark]
        for _ in range(45):
            way = chance.choice([*ways, life.replaced_default, life.failed_job, life.whole_tenant])
            names = [f"t{n}" for n in range(6)] + ["wide"] * 2 * (way in (life.row, life.record))
            planted.append(chance.choice(way(store.tenant(chance.choice(names)))))
            stir(store, chance, monkeypatch)
        chance.shuffle(planted)
        kept, deleted = planted[:5], planted[5:]
        for _, delete in deleted:
            delete()
            stir(store, chance, monkeypatch)
        if seed % 3 == 0:
            assert store.compact() == []
        else:
            for name in [None] if seed % 3 == 1 else [*names, "wide", *map("n{}".format, range(next(life.serial)))]:
                assert store.reclaim(name).problems == []
        assert store.verify().problems == []
    stored = on_disk(folder)
    # A key's start may be stored apart from its end, so the random end is what is looked for.
    assert [each for markers, _ in deleted for each in markers if each[-8:].encode() in stored] == []
    assert any(each[-8:].encode() in stored for markers, _ in kept for each in markers)


@pytest.fixture
def people(local):
    people = local.tenant("acme").create_collection("people", [Column("n", "int"), Column("ssn", "text", search=True)])
    people.put_many({str(n): {"n": n, "ssn": f"secret{n}"} for n in range(50)})
    return people


def usage_without_ssn(store):
    store.tenant("twin").create_collection("people", [Column("n", "int"), Column("ssn", "text")]).put_many(
        {str(n): {"n": n} for n in range(50)}
    )
    return store.tenant("twin").usage()


@pytest.mark.parametrize("by_job", [False, True])
def test_dropping_a_column_passes_any_quota_and_frees_its_usage(local, people, by_job):
    people.add_column(Column("note", "text", search=True, default="kept"))
    local.set_quota("acme", Quota(max_bytes=0, max_batch_records=1, writes_per_second=0.001))
    for name in "ssn", "note":
        if by_job:
            assert local.tenant("acme").jobs.drop_columns("people", name).wait(60).status == "done"
        else:
            people.drop_columns(name)
    assert local.tenant("acme").usage() == usage_without_ssn(local)


def test_a_purge_that_was_cut_off_is_left_out_of_exports_and_finished_by_reclaim(local, people, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(purging, "advance", cut_off)
        with pytest.raises(CutOff):
            people.drop_columns("ssn")
    local.export_tenant("acme", tmp_path / "export")
    assert b"secret" in on_disk(local.path) and b"secret" not in (tmp_path / "export").read_bytes()
    assert dict(local.import_tenant(tmp_path / "export", "copy").collection("people").scan()) == dict(people.scan())
    local.reclaim("acme")
    assert b"secret" not in on_disk(local.path) and local.tenant("acme").usage() == usage_without_ssn(local)


@pytest.mark.parametrize("method", ["put_many", "load", "upload"])
def test_records_on_their_way_in_lose_a_column_that_is_dropped_meanwhile(local, people, method):
    def records():
        yield "late", {"n": 1, "ssn": "secret"}
        people.drop_columns("ssn")

    if method == "upload":
        local.tenant("acme").jobs.upload("people", records()).wait(60)
    else:
        getattr(people, method)(records())
    local.compact()
    assert people.get("late") == {"n": 1} and b"secret" not in on_disk(local.path)


def test_a_replaced_default_stays_while_older_records_have_it(local, people):
    people.add_column(Column("plan", "text", default="first", index=True))
    people.alter_column("plan", default="second")
    local.compact()
    assert people.count(where={"plan": "first"}) == 50


@pytest.mark.parametrize("target", ["table", "collection", "spread", "store"])
def test_a_load_ends_with_its_access_key(local, target):
    tenant = local.authenticate(secret := local.create_access_key("acme"))
    is_table = target in ("table", "store")
    loaded = tenant.table("t", keys="str") if is_table else tenant.create_collection("t", [], spread=target == "spread")

    def pairs():
        yield "key", b"" if is_table else {}
        local.revoke_access_key(secret)

    with pytest.raises(keyrange.NotFoundError, match="revoked"):
        local.load([(loaded, pairs())]) if target == "store" else loaded.load(pairs())
    assert local.tenant("acme").usage().records == 0


def test_a_job_goes_on_listing_what_has_not_been_deleted(local, people):
    job = local.tenant("acme").jobs.upload("people", {"ann": {"n": "SSN-1"}, "bob": {"n": "SSN-2"}})
    assert job.wait(60).errors[0] == (0, "ann", "column 'n': expected an integer, not 'SSN-1'")
    people.delete("bob")
    local.compact()
    assert job.errors == [(0, "ann", "column 'n': expected an integer"), (1, "", "column 'n': expected an integer")]


def test_the_files_that_a_repair_kept_are_named_until_they_are_deleted(folder, caplog):
    with keyrange.open(folder) as store:
        store.load((store.tenant(name).table("t"), rows(300, name.encode())) for name in ("sick", "victim"))
        file, offset, _ = store.tenant("sick").table("t").extents()[0]
    flip(Path(folder, file), offset + 100)
    originals = Path(keyrange.repair(folder).originals)
    with keyrange.open(folder) as store:
        store.drop_tenant("victim")
        assert [each.file for each in store.compact() + store.reclaim("victim").problems] == [originals.name] * 2
        assert originals.name in caplog.text
        shutil.rmtree(originals)
        assert store.compact() == [] and b"victim1" not in on_disk(folder)


@pytest.mark.parametrize("kind", ["snapshot", "transaction"])
@pytest.mark.parametrize("ending", ["revoke", "drop"])
def test_a_snapshot_or_transaction_ends_with_its_access_key(local, people, kind, ending):
    local.tenant("acme").table("t").put(b"k", b"v")
    secret = local.create_access_key("acme")
    held = getattr(local.authenticate(secret), kind)()
    table, records = held.table("t"), held.collection("people")
    reads = [
        lambda: table[b"k"],
        lambda: table.get_many([b"k"]),
        lambda: list(table.scan()),
        lambda: len(table),
        lambda: records.get("1"),
        lambda: records.search("secret1"),
        lambda: held.table("t"),
        held.tables,
        held.usage,
    ]
    local.revoke_access_key(local.create_access_key("acme"))
    assert all(read() for read in reads)
    in_child(*((local.revoke_access_key, secret) if ending == "revoke" else (local.drop_tenant, "acme")))
    for read in reads:
        with pytest.raises(keyrange.NotFoundError, match="revoked"):
            read()


def test_the_id_that_a_reshard_had_reached_when_it_was_cut_off_is_reported(folder, monkeypatch):
    monkeypatch.setattr("keyrange.shards.parts.IDS_PER_ROUND", 10)
    with keyrange.open_sharded(folder, 2, **OPTIONS) as store:
        people = store.tenant("acme").create_collection("people", [Column("n", "int")], spread=True)
        people.put_many(records := {f"secret{n}": {"n": n} for n in range(50)})
        with monkeypatch.context() as patch, pytest.raises(CutOff):
            patch.setattr("keyrange.shards.parts.rest", cut_off)
            store.reshard(3)
        people.delete_many(list(records))
        assert [each[2:] for each in store.compact()] == [("acme", "people")] and b"secret" in on_disk(folder)
        assert len(store.reclaim("acme").problems) == 1 and store.reclaim("other").problems == []
        store.reshard(3)
        assert store.compact() == [] and b"secret" not in on_disk(folder)


def test_a_reshard_that_runs_while_leftovers_are_looked_for_is_reported(folder, monkeypatch):
    with keyrange.open_sharded(folder, 2, **OPTIONS) as store:
        store.tenant("acme").create_collection("people", [Column("n", "int")])
        with monkeypatch.context() as patch:
            patch.setattr(purging, "erase_leftovers", lambda *_: store.reshard(3))
            assert ["reshard" in each.message for each in store.compact()] == [True]
        assert store.compact() == []

"""Jobs on running clusters. tests/tenancy/test_jobs.py has more that every kind of store passes."""

import pickle
import shutil
import time

import pytest
from children import eventually
from commandline import engine

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Quota, ReadOnlyError
from keyrange.jobs import ledger
from keyrange.meta.names import tenant_prefix
from keyrange.tables.live import LiveScope
from keyrange.tools.localcluster import LocalCluster

COLUMNS = [Column("n", "int"), Column("filler", "bytes")]


def numbered(count, size=0):
    return ((f"{n:06}", {"n": n, "filler": bytes(size)}) for n in range(count))


def test_an_upload_may_be_larger_than_any_message(connected):
    acme = connected.tenant("acme")
    things = acme.create_collection("things", COLUMNS)
    rows = [*numbered(30, 100_000), ("large", {"filler": bytes(1_000_000)}), ("odd", {"n": object()})]
    state = acme.jobs.upload("things", rows).wait(60)
    assert (state.status, state.total, state.applied, len(things)) == ("done", 32, 31, 31)
    assert [(error.row, error.id) for error in state.errors] == [(31, "odd")] and state.created <= state.finished


def test_another_client_follows_a_job_and_cancels_it(connected, shared_cluster):
    acme = connected.tenant("acme")
    things = acme.create_collection("things", COLUMNS)
    connected.set_quota("acme", Quota(writes_per_second=4))
    job = acme.jobs.upload("things", numbered(1000))
    with shared_cluster.connect() as other:
        same = other.tenant("acme").jobs.get(job.id)
        eventually(lambda: same.progress > 0)
        with pytest.raises(keyrange.UnavailableError, match="still running"):
            same.wait(0)
        assert same.cancel() and not job.cancel()
        for id in "none", "\udc80", "x" * (2 << 20):
            with pytest.raises(NotFoundError, match="no job"):
                other.tenant("acme").jobs.get(id)
    state = pickle.loads(pickle.dumps(job)).wait(60)
    assert state.status == "cancelled" and 0 < state.applied == len(things) < 1000


def test_keys_hold_for_jobs(connected):
    acme = connected.tenant("acme")
    for name in "things", "secrets":
        acme.create_collection(name, COLUMNS)
    hidden = acme.jobs.delete_where("secrets", {})
    narrow = connected.authenticate(secret := connected.create_access_key("acme", collections=["things"])).jobs
    own = narrow.upload("things", numbered(3))
    assert own.wait(60).applied == 3 and [job.id for job in narrow] == [own.id]
    for call in lambda: narrow.get(hidden.id), lambda: narrow.delete_where("secrets", {}):
        with pytest.raises(NotFoundError):
            call()
    reader = connected.authenticate(connected.create_access_key("acme", readonly=True)).jobs
    for call in reader.get(own.id).cancel, lambda: reader.upload("things", []):
        with pytest.raises(ReadOnlyError):
            call()
    connected.revoke_access_key(secret)
    for call in own.state, own.cancel, lambda: list(narrow), lambda: narrow.add_index("secrets", "n"):
        with pytest.raises(NotFoundError, match="revoked"):
            call()


def test_a_change_of_columns_waits_for_a_jobs(connected):
    acme = connected.tenant("acme")
    things = acme.create_collection("things", COLUMNS)
    things.put_many(numbered(300))
    # Steps are half as large as the rate, so that the job is still under way when the other change comes.
    connected.set_quota("acme", Quota(writes_per_second=10))
    job = acme.jobs.add_index("things", "n")
    eventually(lambda: job.status != "queued")
    things.add_column(Column("size", "int"))
    assert job.status == "done" and [column.index for column in things.columns] == [True, False, False]


def test_a_spread_collection_has_no_jobs(connected):
    connected.tenant("acme").create_collection("things", COLUMNS, spread=True)
    with pytest.raises(InvalidInputError, match="spread"):
        connected.tenant("acme").jobs.delete_where("things", {})


def test_the_job_commands_take_a_cluster(connected, shared_cluster, tmp_path):
    things, at = connected.tenant("acme").create_collection("things", COLUMNS), (shared_cluster.address, "acme")
    (file := tmp_path / "things.jsonl").write_text("".join(f'{{"id": "{n}", "n": {n}}}\n' for n in range(5)))
    job = engine("job", "upload", *at, "things", file, "--no-wait", "--json").json
    assert engine("job", "wait", *at, job["id"], "--json").json["applied"] == 5
    assert engine("job", "delete", *at, "things", "--where", '{"n": {"lt": 2}}', "--json").json["applied"] == 2
    assert engine("job", "cancel", *at, job["id"], "--json").json["status"] == "done"
    assert engine("job", "list", *at).out.count("100%") == 2
    connected.catch_up()
    assert len(things) == 3


def test_a_job_outlives_its_client_and_the_nodes(nats_server, tmp_path):
    total = 3000

    def goes_on():
        with cluster.connect(timeout=60) as store:
            job = store.tenant("acme").jobs.get(id)
            before = job.state().applied
            eventually(lambda: job.state().applied > before, 60)

    with LocalCluster(tmp_path, shards=1, node_options=("--snapshot-mib", 0.05)) as cluster:
        with cluster.connect(timeout=60) as store:
            store.tenant("acme").create_collection("things", COLUMNS)
            store.set_quota("acme", Quota(writes_per_second=10))
            id = store.tenant("acme").jobs.upload("things", numbered(total, 100)).id
            # Once the upload has left the stream, a node without a folder can have it only from a checkpoint.
            filler, uploaded = store.tenant("other").table("filler"), cluster.stream_of(0).state.last_seq
            while (stream := cluster.stream_of(0)) is None or stream.state.first_seq <= uploaded:
                filler.put(b"", bytes(100_000))
                time.sleep(0.05)
        cluster.nodes["node-0"].kill()
        goes_on()
        for name in "node-1", "node-2":
            cluster.nodes[name].kill()
        shutil.rmtree(tmp_path / "node-0")
        cluster.add_node("node-0")
        goes_on()
        for name in "node-1", "node-2":
            cluster.add_node(name)
        with cluster.connect(timeout=60) as store:
            store.set_quota("acme", None)
            state = store.tenant("acme").jobs.get(id).wait(60)
        assert (state.status, state.applied) == ("done", total)
        cluster.settle()
    copies = []
    for name in cluster.nodes:
        with keyrange.open(tmp_path / name / "shard-000", readonly=True) as copy:
            entries = ledger.entries(LiveScope(copy._engine, tenant_prefix("acme")))
            copies.append((entries, list(copy.tenant("acme").collection("things").scan())))
    assert copies[0] == copies[1] == copies[2] and len(copies[0][1]) == total

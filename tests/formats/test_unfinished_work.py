"""A release's process died in the middle of its work. Nothing is lost, and the work is finished from where it was."""

import time

import keyrange
from keyrange import Column, RowError

from .shops import SHOPS

# Where a process dies is a matter of timing, so each release has its own: each job's status, processed and applied.
JOBS_LEFT_BY = {
    "release-0.1.0": {
        "add_index": ("running", 20, 0),
        "delete_where": ("running", 32, 22),
        "drop_columns": ("running", 20, 0),
        "receiving": ("receiving", 0, 0),
        "update_where": ("running", 30, 20),
        "upload": ("running", 23, 22),
    },
}


def things(numbers, **changes):
    return {f"{number:04}": {"size": number, "name": "thing", "note": "spare"} | changes for number in numbers}


def job_of(store, tenant):
    (job,) = store.tenant(tenant).jobs
    return job


def test_half_done_jobs_and_an_unflushed_log_are_read_as_they_were_left(release, copy_of):
    left = JOBS_LEFT_BY[release.name]
    with keyrange.open(copy_of("amid-jobs"), readonly=True) as store:
        states = {name: job_of(store, name).state() for name in store.tenants() if name != "writer"}
        assert {name: (state.status, state.processed, state.applied) for name, state in states.items()} == left
        assert dict(store.tenant("upload").collection("things").scan()) == things(range(left["upload"][2]))
        rows = store.tenant("writer").table("rows")
        assert (dict(rows), rows.extents()) == ({b"first": b"1", b"last": b"2"}, [])
        assert store.verify().problems == []


def test_half_done_jobs_finish_and_apply_no_row_twice(copy_of):
    expected = {
        "upload": (100, things(range(100))),
        "add_index": (0, things(range(100))),
        "update_where": (90, things(range(10)) | things(range(10, 100), name="changed")),
        "delete_where": (90, things(range(10))),
        "drop_columns": (0, {f"{number:04}": {"size": number, "name": "thing"} for number in range(100)}),
    }
    with keyrange.open(copy_of("amid-jobs"), sync=False) as store:
        collections = {name: store.tenant(name).collection("things") for name in expected}
        deadline = time.monotonic() + 60
        for name, (applied, records) in expected.items():
            # Not by `wait`, which enqueues the tenant again: the released queue alone must get the job going.
            while (state := job_of(store, name).state()).finished is None:
                assert time.monotonic() < deadline
                time.sleep(0.01)
            assert (state.status, state.applied, dict(collections[name].scan())) == ("done", applied, records)
        assert job_of(store, "upload").errors == [RowError(0, "bad", "column 'size': expected an integer, not 'large'")]
        assert collections["add_index"].explain(where={"size": 7})["driver"] == "index"
        assert collections["add_index"].count(where={"size": {"gte": 5, "lt": 30}}) == 25
        assert (collections["drop_columns"].count("thing"), collections["drop_columns"].count("spare")) == (100, 0)
        assert store.verify().problems == []


def test_an_upload_that_was_never_received_whole_gives_way_to_the_next(copy_of):
    with keyrange.open(copy_of("amid-jobs"), sync=False) as store:
        tenant = store.tenant("receiving")
        job = tenant.jobs.upload("things", things([77]))
        assert (job.wait(60).status, [each.id for each in tenant.jobs]) == ("done", [job.id])
        assert dict(tenant.collection("things").scan()) == things([77])


def test_a_half_built_index_is_finished(copy_of):
    folder = copy_of("amid-an-index-build")
    with keyrange.open(folder, readonly=True) as store:
        collection = store.tenant("acme").collection("things")
        assert (collection.columns, collection.count(where={"size": 3})) == ([Column("size", "int")], 300)
    with keyrange.open(folder, sync=False) as store:
        collection, deadline = store.tenant("acme").collection("things"), time.monotonic() + 60
        while collection.columns != [Column("size", "int", index=True)]:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert collection.explain(where={"size": 3}, limit=None)["driver"] == "index"
        found = [hit.id for hit in collection.search(where={"size": 3}, limit=None)]
        assert found == [f"{number:04}" for number in range(3, 2100, 7)]
        assert store.verify().problems == []


def test_a_half_done_reshard_is_whole_and_is_finished(copy_of):
    def check():
        assert [int(store.tenant(str(number)).table("rows")[b"number"]) for number in range(20)] == list(range(20))
        assert dict(store.tenant("acme").collection("shops").scan()) == SHOPS
        assert store.verify().problems == []

    with keyrange.open_sharded(copy_of("amid-a-reshard"), sync=False) as store:
        check()
        assert (store.shards, store.reshard(3), store.shards) == (2, (5, 0), 3)
        check()

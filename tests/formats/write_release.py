"""Writes release-VERSION.tar.gz: whatever users may have kept from a release. It is never written again.

Install the release with its `dev` extra in an environment of its own, put nats-server on the PATH, and run this from
the root of the clone:

    RELEASE_VENV/bin/python -m tests.formats.write_release
"""

import json
import multiprocessing
import os
import pickle
import sys
import tarfile
import threading
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient

import keyrange
from keyrange import Column, Quota
from keyrange.keyfile import KeyfileWriter
from keyrange.service import create_app
from keyrange.testing import ModelStore
from keyrange.tools.localcluster import LocalCluster

from .picklable import ERRORS, PROTOCOLS, VALUES
from .shops import COLUMNS, PAGE_SIZE, REQUESTS, SEARCHES, SHOPS, ask, ids
from .test_formats import write_sample

SMALL = {"auto_compact": False, "run_jobs": False, "log_size": 65536}
# This tells a process that died where it was meant to from one that failed, or that ran to its end.
DIED = 42


def die():
    os._exit(DIED)


def run_until_it_dies(function, path):
    process = multiprocessing.get_context("spawn").Process(target=function, args=[path])
    process.start()
    process.join()
    assert process.exitcode == DIED


def things(count):
    return ((f"{number:04}", {"size": number, "name": "thing", "note": "spare"}) for number in range(count))


def die_amid_jobs(path):
    store = keyrange.open(path, **SMALL)
    columns = [Column("size", "int"), Column("name", "text", search=True), Column("note", "text", search=True)]
    submissions = {
        "upload": lambda jobs: jobs.upload("things", [("bad", {"size": "large"}), *things(100)]),
        "add_index": lambda jobs: jobs.add_index("things", "size"),
        "update_where": lambda jobs: jobs.update_where("things", {"size": {"gte": 10}}, {"name": "changed"}),
        "delete_where": lambda jobs: jobs.delete_where("things", {"size": {"gte": 10}}),
        "drop_columns": lambda jobs: jobs.drop_columns("things", "note"),
    }
    jobs = []
    for name, submit in submissions.items():
        store.tenant(name).create_collection("things", columns).load(things(0 if name == "upload" else 100))
        jobs.append(submit(store.tenant(name).jobs))
        # A job's steps are no larger than its tenant's batches, and small steps leave time to stop it.
        store.set_quota(name, Quota(max_batch_records=2))
    with keyrange.open(path, **SMALL | {"run_jobs": True}):
        while min(job.state().processed for job in jobs) < 20:
            time.sleep(0.001)
    assert all(job.status == "running" and job.progress < 0.9 for job in jobs)
    for name in submissions:
        store.set_quota(name, None)
    store.tenant("writer").table("rows").put_many({b"first": b"1", b"last": b"2"})

    def breaking_off():
        yield from things(5)
        die()

    store.tenant("receiving").create_collection("things", columns)
    store.tenant("receiving").jobs.upload("things", breaking_off())


def die_amid_an_index_build(path):
    tenant = keyrange.open(path, **SMALL | {"log_size": 1 << 20}).tenant("acme")
    collection = tenant.create_collection("things", [Column("size", "int")])
    collection.load((f"{number:04}", {"size": number % 7}) for number in range(2100))
    unindexed = tenant.usage().bytes
    # The build takes 1,000 records at a time, and this thread must get its turn before the last of them.
    sys.setswitchinterval(1e-5)
    threading.Thread(target=collection.alter_column, args=["size"], kwargs={"index": True}).start()
    while tenant.usage().bytes < unindexed + 5000:
        pass
    assert not collection.columns[0].index
    die()


def die_amid_a_reshard(path):
    store = keyrange.open_sharded(path, 2, **SMALL)
    store.tenant("acme").create_collection("shops", COLUMNS, spread=True).put_many(SHOPS)
    for number in range(20):
        store.tenant(str(number)).table("rows").put(b"number", b"%d" % number)
    store.reshard(3, progress=lambda done, total: die() if 2 * done >= total > done else None)


def write_cursors(store, folder):
    shops = store.tenant("acme").create_collection("shops", COLUMNS, spread=True)
    shops.put_many(SHOPS)
    secret, revoked = (store.create_access_key("acme", label=label) for label in ("backend", "revoked"))
    store.revoke_access_key(revoked)
    kept = {"secret": secret, "revoked": revoked, "searches": {}, "requests": {}}
    for name, (asked, first, second) in SEARCHES.items():
        page = shops.search(**asked, limit=PAGE_SIZE)
        following = shops.search(**asked, limit=PAGE_SIZE, after=page.cursor)
        assert (ids(page), ids(following)) == (first, second), (name, ids(page), ids(following))
        kept["searches"][name] = page.cursor
    with TestClient(create_app(store), headers={"Authorization": f"Bearer {secret}"}) as client:
        for name, (*_, first, second) in REQUESTS.items():
            page, kept["requests"][name] = ask(client, name)
            assert (page, ask(client, name, after=kept["requests"][name])[0]) == (first, second), name
    (folder / "kept.json").write_text(json.dumps(kept, indent=1))


def results_of_calls(store):
    """Values whose classes cannot be imported by a public name, or that only a call fills in completely."""
    shops, model = store.tenant("acme").collection("shops"), ModelStore()
    model.tenant("acme").table("rows", keys="str").put("key", b"value")
    with pytest.raises(keyrange.UnavailableError) as timed_out:
        shops.search(timeout=1e-9)
    with patch.dict(sys.modules, nats=None), pytest.raises(ImportError) as missing_extra:
        keyrange.connect([])
    with (
        TemporaryDirectory() as scratch,
        LocalCluster(Path(scratch), shards=1, nodes=1) as cluster,
        cluster.connect() as connected,
    ):
        (status,) = connected.status()
    return {
        "page": shops.search("coffee", near=keyrange.Point(lat=51, lon=10), columns=["size"], limit=2),
        "last page": shops.search(where={"logo": b"\0"}),
        "reshard plan": store.plan_reshard(4),
        "replica status": status,
        "model": model,
        "timed out": timed_out.value,
        "missing extra": missing_extra.value,
    }


def write_pickles(folder, values):
    for protocol in PROTOCOLS:
        (folder / f"pickles/{protocol}").mkdir(parents=True)
        for name, value in values.items():
            (folder / f"pickles/{protocol}/{name}").write_bytes(pickle.dumps(value, protocol))


def write_everything(folder):
    write_sample(folder)
    run_until_it_dies(die_amid_jobs, folder / "amid-jobs")
    run_until_it_dies(die_amid_an_index_build, folder / "amid-an-index-build")
    run_until_it_dies(die_amid_a_reshard, folder / "amid-a-reshard")
    with keyrange.open(folder / "shops-plain/store", **SMALL) as store:
        write_cursors(store, folder / "shops-plain")
    with keyrange.open_sharded(folder / "shops-spread/store", 3, **SMALL) as store:
        write_cursors(store, folder / "shops-spread")
        write_pickles(folder, VALUES | ERRORS | results_of_calls(store))
    with KeyfileWriter(folder / "fruit.keyfile") as writer:
        writer.add_range(b"fruit", [(b"apricot", b"2"), (b"apple", b"1")])
        writer.add_range(b"nothing", [])


def without_owner_and_time(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as made:
        write_everything(Path(made))
        with tarfile.open(Path(__file__).with_name(f"release-{version('keyrange')}.tar.gz"), "x:gz") as archive:
            archive.add(made, ".", filter=without_owner_and_time)

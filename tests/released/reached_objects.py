"""The objects that programs get without importing their classes, each named by how a program reaches it."""

import pytest

import keyrange
from keyrange import Column, Point, Quota
from keyrange.keyfile import Keyfile, KeyfileWriter
from keyrange.testing import ModelStore

COLUMNS = [Column("size", "int")]


def raised_by(function, *arguments):
    with pytest.raises(keyrange.Error) as raised:
        function(*arguments)
    return raised.value


def from_reader(way, reader):
    """What a tenant, a snapshot and a transaction all give."""
    table, collection = reader.table("rows"), reader.collection("things")
    yield way, reader
    yield f"{way}.table()", table
    yield f"{way}.collection()", collection
    yield f"{way}.usage()", reader.usage()
    for method in "scan", "keys", "values", "items":
        yield f"{way}.table().{method}()", getattr(table, method)()
    yield from from_collection(f"{way}.collection()", collection)


def from_collection(way, collection):
    page = collection.search()
    yield f"{way}.scan()", collection.scan()
    yield f"{way}.columns[0]", collection.columns[0]
    yield f"{way}.search()", page
    yield f"{way}.search()[0]", page[0]


def from_any_store(way, store):
    tenant = store.tenant("acme")
    tenant.table("rows").put(b"key", b"value")
    things = tenant.create_collection("things", COLUMNS)
    things.put("a", {"size": 1})
    yield way, store
    yield from from_reader(f"{way}.tenant()", tenant)
    yield f"{way}.tenant().quota()", tenant.quota()
    yield f"{way}: error for a value that does not fit", raised_by(things.put, "b", {"size": "large"})
    store.set_quota("full", Quota(max_records=0))
    yield f"{way}: error past a quota", raised_by(store.tenant("full").table("rows").put, b"key", b"value")
    spread = store.tenant("wide").create_collection("things", COLUMNS, spread=True)
    spread.put("a", {"size": 1})
    yield f"{way}.tenant().create_collection(spread=True)", spread
    yield from from_collection(f"{way}.tenant().create_collection(spread=True)", spread)


def from_local_store(way, store):
    yield from from_any_store(way, store)
    tenant = store.tenant("acme")
    for method in "snapshot", "transaction":
        with getattr(tenant, method)() as reader:
            yield from from_reader(f"{way}.tenant().{method}()", reader)
    yield f"{way}.tenant().transact(): the argument", tenant.transact(lambda transaction: transaction)
    yield f"{way}.tenant().search_report()", tenant.search_report()
    job = tenant.jobs.upload("things", [("b", {"size": "large"})])
    yield f"{way}.tenant().jobs", tenant.jobs
    yield f"{way}.tenant().jobs.upload()", job
    yield f"{way}.tenant().jobs.upload().state()", job.state()
    yield f"{way}.tenant().jobs.upload().errors[0]", job.errors[0]
    yield f"{way}.authenticate()", store.authenticate(store.create_access_key("acme"))
    yield f"{way}.access_keys()[0]", store.access_keys("acme")[0]
    store.flush()
    yield f"{way}.tenant().table().extents()[0]", tenant.table("rows").extents()[0]
    yield f"{way}.layout()[0]", store.layout()[0]
    yield f"{way}.stats()", store.stats()
    yield f"{way}.verify()", store.verify()


def from_plain_store(folder):
    with keyrange.open(folder / "plain", sync=False, run_jobs=False) as store:
        yield from from_local_store("open()", store)


def from_sharded_store(folder):
    with keyrange.open_sharded(folder / "sharded", 2, sync=False, run_jobs=False) as store:
        yield from from_local_store("open_sharded()", store)
        plan = store.plan_reshard(3)
        yield "open_sharded().plan_reshard()", plan
        yield "open_sharded().plan_reshard().before[0]", plan.before[0]
        yield "open_sharded().plan_reshard().after[0]", plan.after[0]
        yield "open_sharded().plan_reshard().moves", plan.moves
        yield "open_sharded().reshard()", store.reshard(3)


def from_connected_store(store):
    yield from from_any_store("connect()", store)
    yield "connect().status()[0]", store.status()[0]


def from_constructors(folder):
    """Instances show the attributes that a constructor sets, which their classes do not."""
    with KeyfileWriter(folder / "keyfile") as writer:
        extent = writer.add_range(b"range", [(b"key", b"value")])
        yield "KeyfileWriter()", writer
    yield "Keyfile()", Keyfile(folder / "keyfile")
    yield "Keyfile().scan()", Keyfile(folder / "keyfile").scan(extent)
    yield "ModelStore().tenant()", ModelStore().tenant("acme")
    yield "ModelStore().tenant().table()", ModelStore().tenant("acme").table("rows")
    yield "Point()", Point(lat=0, lon=0)
    yield "RateLimitedError()", keyrange.RateLimitedError("too fast")

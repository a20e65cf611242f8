"""N.tar.gz was written by the commit that began format N, and release-VERSION.tar.gz by that release.

Neither is ever written again. write_release.py adds one for a release.
To add one for a new format: python tests/formats/test_formats.py tests/formats/N.tar.gz
"""

import shutil
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

import pytest

import keyrange
from keyrange import Box, Column, Point, Quota
from keyrange.cluster.node.state import State
from keyrange.cluster.protocol import END, OK, PIECE, Message
from keyrange.meta.names import tenant_prefix
from keyrange.records import wire

WHEN = datetime(2001, 2, 3, 4, 5, 6, 7, tzinfo=UTC)
TUPLES = [(None,), (b"\0",), ("é", 1), (-(2**70),), (-1,), (300,), (0.5,), (True,), (UUID(int=9),), (WHEN,)]
VALUE = {"list": [1, 2.5, None, b"\xff"], "when": WHEN}
COLUMNS = [
    Column("name", "text", search=True),
    Column("size", "int", index=True),
    Column("rating", "float", index=True),
    Column("open", "bool", default=True),
    Column("since", "timestamp", index=True),
    Column("logo", "bytes"),
    Column("tags", "tags", index=True),
    Column("more", "json"),
    Column("at", "point"),
    Column("area", "shape"),
    Column("meaning", "vector", dims=2),
]
ZURICH = {
    "name": "Café Zürich",
    "size": -3,
    "rating": 4.5,
    "open": True,
    "since": WHEN,
    "logo": b"\0",
    "tags": ["tea"],
    "more": {"a": [1]},
    "at": Point(lat=47.37, lon=8.54),
    "area": {"type": "LineString", "coordinates": [[8.0, 47.0], [9.0, 48.0]]},
    "meaning": [1.0, 0.0],
}
BEIJING = {"name": "北京大学 cafe", "size": 7, "at": Point(lat=39.99, lon=116.3), "meaning": [0.0, 1.0]}
ROWS = [(b"%03d" % number, b"old") for number in range(100)]


def fill(store, spread):
    """Leaves something in a keyfile, in a segment and in the log."""
    acme = store.tenant("acme")
    rows, places = acme.table("rows"), acme.create_collection("places", COLUMNS, spread=spread)
    rows.load(ROWS)
    acme.table("tuples", keys="tuple", values="msgpack").put_many(dict.fromkeys(TUPLES, VALUE))
    store.tenant("gone").table("rows", keys="str").put("k", b"v")
    places.put("z", ZURICH)
    store.compact()
    rows.delete_range(b"010", b"090")
    store.drop_tenant("gone")
    places.put("b", BEIJING)
    places.add_column(Column("late", "int", default=5))
    store.flush()
    rows.put(b"050", b"new")
    rows.delete(b"000")
    places.delete("deleted", source_version=8)


def check(acme):
    assert list(acme.table("rows").scan()) == [*ROWS[1:10], (b"050", b"new"), *ROWS[90:]]
    assert list(acme.table("tuples").scan()) == [(key, VALUE) for key in TUPLES]
    places = acme.collection("places")
    assert (places.columns[:-1], places.get("z"), len(places)) == (COLUMNS, ZURICH | {"late": 5}, 2)
    assert places.source_version("deleted") == 8
    for asked, ids in (
        ({"text": "zurich"}, "z"),
        ({"text": "大学"}, "b"),
        ({"text": "CAFE"}, "zb"),
        ({"near": Point(lat=40, lon=116), "geo_column": "at"}, "bz"),
        ({"within": Box(south=47.4, west=8.4, north=47.6, east=8.6), "geo_column": "area"}, "z"),
        ({"where": {"tags": "tea", "since": WHEN, "rating": {"gt": 4}}}, "z"),
        ({"order_by": "-size"}, "bz"),
        ({"vector": [0.1, 1]}, "bz"),
    ):
        assert [hit.id for hit in places.search(**asked)] == list(ids)


def write_sample(folder):
    small = {"auto_compact": False, "run_jobs": False, "log_size": 65536, "block_size": 256}
    with TemporaryDirectory() as scratch, keyrange.open(scratch, **small) as store:
        fill(store, False)
        store.export_tenant("acme", folder / "acme.export")
        store.set_quota("acme", Quota(max_records=1000))
        store.set_analytics("acme", True)
        store.tenant("acme").collection("places").search("tea")
        store.tenant("acme").search_report()
        (folder / "secret").write_text(store.create_access_key("acme", readonly=True))
        store.tenant("jobs").create_collection("things", [Column("size", "int", unique=True)])
        store.tenant("jobs").jobs.upload("things", [("a", {"size": 1}), ("b", {"size": 1}), ("c", {"size": 2})])
        store.tenant("jobs").jobs.update_where("things", {"size": {"in": (2, 3)}}, {"size": 9})
        # As a killed process leaves it.
        shutil.copytree(scratch, folder / "plain")
    with keyrange.open_sharded(folder / "sharded", 3, log_size=65536) as store:
        fill(store, True)
        for name in "abcdef":
            store.tenant(name).table("rows").put(b"name", name.encode())
    with TemporaryDirectory() as scratch:
        state, prefix = State(scratch, "salt"), tenant_prefix("acme")
        messages = [Message(END, bytes(16), 0, wire.pack(["create_collection", prefix, "places", COLUMNS, False]))]
        target = ["places", wire.unpack(state.apply(messages[0].encode()).data)]
        state.store.close()
    write = wire.pack(["put_records", prefix, target]) + wire.pack(["z", ZURICH])
    messages += [Message(PIECE, bytes(16), 0, write[:9]), Message(END, bytes(16), 1, write[9:])]
    for number, message in enumerate(messages):
        (folder / f"message-{number}").write_bytes(message.encode())


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda path: path.name)
def sample(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "sample", filter="data")
    return tmp_path / "sample"


@pytest.mark.parametrize(("name", "opener"), [("plain", keyrange.open), ("sharded", keyrange.open_sharded)])
def test_a_store_answers_as_it_did_and_can_be_compacted(sample, name, opener):
    for readonly in True, False:
        with opener(sample / name, readonly=readonly, create=False) as store:
            if not readonly:
                store.compact()
            check(store.tenant("acme"))
            assert store.verify().problems == [] and "gone" not in store.tenants()


def test_tenants_are_looked_for_where_they_were_put(sample):
    with keyrange.open_sharded(sample / "sharded", readonly=True) as store:
        assert b"".join(store.tenant(name).table("rows")[b"name"] for name in "abcdef") == b"abcdef"


def test_settings_hold_and_queued_jobs_finish(sample):
    with keyrange.open(sample / "plain") as store:
        acme, jobs = store.authenticate((sample / "secret").read_text()), store.tenant("jobs")
        assert (acme.quota(), acme.search_report().empty_queries) == (Quota(max_records=1000), [("tea", 1)])
        assert [job.wait().rejected for job in jobs.jobs] == [1, 0]
        assert list(jobs.collection("things").scan()) == [("a", {"size": 1}), ("c", {"size": 9})]


def test_an_export_is_imported(sample, store):
    check(store.import_tenant(sample / "acme.export"))


def test_a_cluster_s_messages_are_applied(sample, folder):
    state = State(folder, "salt")
    with state.store as store:
        assert [state.apply(path.read_bytes()).status for path in sorted(sample.glob("message-*"))] == [OK] * 3
        assert store.tenant("acme").collection("places").get("z") == ZURICH


if __name__ == "__main__":
    with TemporaryDirectory() as made, tarfile.open(sys.argv[1], "x:gz") as archive:
        write_sample(Path(made))
        archive.add(
            made, ".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
        )

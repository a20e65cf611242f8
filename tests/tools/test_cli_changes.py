import json
import signal
import subprocess
from datetime import UTC, datetime
from math import inf
from uuid import UUID

from commandline import engine

from keyrange import Column, Point
from keyrange.tools import notation
from keyrange.tools.servers import ENGINE

NOON = datetime(2130, 1, 31, 12, tzinfo=UTC)
CONTROLS = "\x1b[2J\x7f\x9b\u202e\n"


def changes(folder, *options):
    status, out, error = engine("changes", folder, "a", *options)
    assert status == 0 and out.replace("\n", "").isprintable(), error
    return [notation.parse(line, "msgpack", False) for line in out.splitlines()]


def test_every_kind_of_change_and_value_reads_back(local, folder):
    assert engine("tenant", "history", folder, "a", "7d").out == "History is on, and kept for 7d.\n"
    tenant = local.tenant("a")
    value = {1: [b"\xff", -inf, NOON, 2**64 - 1], b"k": {"$bytes": "text"}, CONTROLS: None}
    tenant.table(CONTROLS, keys="uuid", values="msgpack", ttl=inf, compress=True).put(UUID(int=1), value, NOON)
    tenant.table("raw").put(b"\0", b"text")
    tenant.table("raw").delete(b"\0")
    tenant.table("pairs", keys="tuple").delete_range(("a", NOON))
    tenant.table("raw").load({b"k": b"v"})
    tenant.drop_table("raw")
    assert [[each[field] for field in ("name", "kind", "key", "value", "expires")] for each in changes(folder)] == [
        [CONTROLS, "put", UUID(int=1), value, NOON.isoformat()],
        ["raw", "put", b"\0", b"text", None],
        ["raw", "delete", b"\0", None, None],
        ["pairs", "delete_range", ["a", NOON], None, None],
        ["raw", "reload", None, None, None],
        ["raw", "drop", None, None, None],
    ]


def test_a_record_with_every_type_of_column(store, folder):
    record = {
        "text": CONTROLS,
        "int": -1,
        "float": 0.1,
        "bool": True,
        "timestamp": NOON,
        "bytes": b"\xff",
        "tags": ["a"],
        "json": {"$uuid": "text"},
        "point": Point(lat=1.5, lon=2.5),
        "shape": {"type": "LineString", "coordinates": [[0.0, 0.0], [1.0, 1.0]]},
        "vector": [0.5, 2.0],
    }
    columns = [Column(kind, kind, dims=2 if kind == "vector" else None) for kind in record]
    store.set_history("a", 60)
    store.tenant("a").create_collection("things", columns).put("id", record)
    assert changes(folder)[-1]["value"] == record | {"point": {"lat": 1.5, "lon": 2.5}}


def test_cursors_lead_on_until_the_history_is_off(folder):
    engine("put", folder, "a", "t", "unseen", "v")
    for command in ("changes",), ("tenant", "cursor"):
        assert "`engine tenant history" in engine(*command, folder, "a").err
    assert engine("tenant", "history", folder, "a", "on").status == 2
    assert "no tenant 'b'" in engine("tenant", "history", folder, "b", "off").err
    engine("tenant", "history", folder, "a", "inf")
    for key in "12":
        engine("put", folder, "a", "t", key, "v")
    first, second = changes(folder)
    assert changes(folder, "--after", first["cursor"]) == [second]
    assert engine("tenant", "cursor", folder, "a").out == f"{second['cursor']}\n"
    assert engine("changes", folder, "a", "--after", "-nonsense").status == 2
    for keep in "off", "1h":
        engine("tenant", "history", folder, "a", keep)
    status, out, error = engine("changes", folder, "a", "--after", first["cursor"])
    assert (status, out) == (1, "") and "`engine tenant cursor`" in error


def test_follow_prints_each_change_as_it_comes(store, folder):
    store.set_history("a", 3600)
    log = store.tenant("a").table("log", keys="int")
    command = [*ENGINE, "changes", folder, "a", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        try:
            for _ in range(3):
                assert log.append(b"") == json.loads(follower.stdout.readline())["key"]
            follower.send_signal(signal.SIGINT)
            assert follower.communicate() == (b"", b"") and follower.returncode == 130
        finally:
            follower.kill()

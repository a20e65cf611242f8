"""Digests, without NATS: what they must overlook, what they must not, and what follows from a difference."""

import os
import random
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hostile import Interruption, at_line, interrupt
from scale import rounds
from streams import ACME, Stream

import keyrange
from keyrange import Column, Point, Quota
from keyrange.cluster.members import digester, marks
from keyrange.cluster.members.digests import digest_in_steps
from keyrange.cluster.members.findings import Ballot, CopyFindings
from keyrange.cluster.members.marks import MarkSchedule, TenantSlice, slices_for
from keyrange.cluster.node.state import State
from keyrange.meta.names import tenant_prefix
from keyrange.tables.live import LiveScope
from keyrange.tending import rounds as tending

COLUMNS = [
    Column("name", "text", search=True),
    Column("code", "int", unique=True),
    Column("price", "float", index=True),
    Column("open", "bool", default=True),
    Column("seen", "timestamp", index=True),
    Column("blob", "bytes"),
    Column("extra", "json"),
    Column("tags", "tags", index=True),
    Column("at", "point", index=True),
    Column("area", "shape", index=True),
    Column("look", "vector", dims=2, index=True),
]


def digest_of(snapshot):
    steps = digest_in_steps(snapshot)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def record(number):
    return {
        "name": f"shop number {number}",
        "code": number,
        "price": number / 3,
        "seen": datetime.fromtimestamp(number, UTC),
        "blob": bytes(number),
        "extra": {"b": [number], "a": None},
        "tags": ["all", str(number % 3)],
        "at": Point(lat=number % 80, lon=2),
        "area": {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1 + number % 5], [0, 0]]]},
        "look": [number + 1, 1],
    }


def write_all_kinds(stream, chance):
    acme = stream.acme
    shops = acme.create_collection("shops", COLUMNS)
    shops.load([(str(number), record(number)) for number in range(20)])
    events = acme.table("events", keys=int, values="msgpack", ttl=3)
    pages = acme.table("pages", keys=str)
    pages.load([(str(number), b"a page of much the same words, %d" % number * 5) for number in range(150)])
    calls = [
        lambda n: shops.put(str(n), record(n), source_version=chance.randrange(9)),
        lambda n: shops.delete(str(n), source_version=chance.randrange(9)),
        lambda n: shops.update_where({"code": {"gt": n}}, {"open": n % 2 == 0}),
        lambda n: shops.add_column(Column(f"new{n % 3}", "int", default=n, index=n % 2 == 0)),
        lambda n: shops.drop_columns(f"new{n % 3}"),
        lambda n: shops.alter_column("price", index=n % 2 == 0),
        lambda n: (shops.add_index if n % 2 else shops.drop_index)(["open", "price"]),
        lambda n: (shops.reindex, shops.publish, shops.unpublish)[n % 3](),
        lambda n: shops.set_synonyms([["shop", f"store{n}"]]),
        lambda n: events.append({"n": n}, chance.choice([None, 1, 20])),
        lambda n: events.load([(n, n), (n + 1, n)]),
        lambda n: events.touch(n, 9),
        lambda n: pages.put(str(n), b"another page"),
        lambda n: stream.address.write("set_quota", {"max_records": 1000 + n} if n % 2 else {}),
    ]
    for call in chance.sample(calls * 4, len(calls) * 4):
        stream.seconds += chance.random() < 0.5
        with suppress(keyrange.InvalidInputError, keyrange.NotFoundError):
            call(chance.randrange(30))
    shops.drop_columns("blob")
    stream.mark()


@pytest.mark.parametrize("seed", range(rounds(1, 30)))
def test_a_replica_with_another_history_has_the_same_digests(tmp_path, monkeypatch, seed):
    chance, digests = random.Random(seed), []
    stream = Stream(State(os.fspath(tmp_path / "first"), "salt"))
    store = stream.store
    monkeypatch.setattr(stream, "store", lambda stored: (store(stored), note(stream.state))[0])

    def note(state):
        digests.append(digest_of(state.snapshot(ACME)[1]))

    stream.mark()
    write_all_kinds(stream, chance)
    stream.state.store.close()
    assert len(set(digests)) > 25

    # This one crashes within messages and after them, compacts, tends, and starts from checkpoints.
    monkeypatch.setattr(tending, "REST_FACTOR", 0)
    state = State(folder := os.fspath(tmp_path / "second"), "salt")
    for sequence, message in enumerate(stream.messages, 1):
        fate = chance.randrange(8)
        if fate == 2:
            state.notes.finish = lambda *_: interrupt()
        if fate <= 2:
            with suppress(Interruption), at_line(chance.randrange(50, 700) if fate < 2 else 10**9, interrupt):
                state.apply(*message)
            state.store.close()
            state = State(folder, "salt")
        if state.applied < sequence:
            state.apply(*message)
        if fate == 3:
            state.store.backup(folder := os.fspath(tmp_path / str(sequence)))
            state.store.close()
            state = State(folder, "salt")
        elif fate == 4:
            state.store.compact()
        elif fate == 5:
            state.engine.tending._wake()
            state.engine.upkeep.wait()
        assert digest_of(state.snapshot(ACME)[1]) == digests[sequence - 1], sequence
    state.store.close()


CHANGES = {
    "a value": lambda store, acme: acme.table("t").put(b"k", b"other"),
    "a row": lambda store, acme: acme.table("t").delete(b"k"),
    "the border of key and value": lambda store, acme: (acme.table("t").delete(b"k"), acme.table("t").put(b"kv", b"")),
    "an expiry": lambda store, acme: acme.table("brief").touch(b"k", 5000),
    "an empty table": lambda store, acme: acme.table("new"),
    "a record": lambda store, acme: acme.collection("shops").update("1", {"look": [5, 5]}),
    "a source version": lambda store, acme: acme.collection("shops").put("1", record(1), source_version=9),
    "a column's option": lambda store, acme: acme.collection("shops").alter_column("price", index=False),
    "an added index": lambda store, acme: acme.collection("shops").add_index(["open", "price"]),
    "synonyms": lambda store, acme: acme.collection("shops").set_synonyms([["shop", "store"]]),
    "a quota": lambda store, acme: store.set_quota("acme", Quota(max_records=50)),
    "an access key": lambda store, acme: store.create_access_key("acme"),
    "analytics": lambda store, acme: store.set_analytics("acme", True),
    "a job": lambda store, acme: acme.jobs.delete_where("shops", {"code": 77}),
}


def test_any_change_of_contents_changes_the_digest(tmp_path):
    def digest_after(change, folder):
        state = State(os.fspath(folder), "salt")
        with state.store as store:
            change(store, store.tenant("acme"))
            return digest_of(LiveScope(state.engine, ACME).snapshot())

    def fill(_, acme):
        acme.table("t").put(b"k", b"v")
        acme.table("brief", ttl=1000).put(b"k", b"v")
        acme.create_collection("shops", COLUMNS).put("1", record(1), source_version=1)

    assert digest_after(lambda *_: None, tmp_path / "base") == b""
    before = digest_after(fill, tmp_path / "base")
    for name, change in ({"nothing": lambda *_: None} | CHANGES).items():
        after = digest_after(change, shutil.copytree(tmp_path / "base", tmp_path / name))
        assert (after == before) == (name == "nothing"), name


def test_only_two_that_agree_and_are_trusted_outvote_a_third(tmp_path):
    other, whole = tenant_prefix("other"), TenantSlice()
    good, bad, worse = ({ACME: each, other: b"same"} for each in (b"good", b"bad", b"worse"))
    outvoted, disputed = CopyFindings(frozenset([ACME])), CopyFindings(disputed=frozenset([ACME]))
    assert CopyFindings().after(whole, good, [Ballot(good), Ballot(bad)]) == CopyFindings()
    assert CopyFindings().after(whole, bad, [Ballot(good), Ballot(good)]) == outvoted
    assert CopyFindings().after(whole, {other: b"same"}, [Ballot(good), Ballot(good)]) == outvoted
    for others in [Ballot(good)], [Ballot(good), Ballot(worse)], [Ballot(good), Ballot(good, True)]:
        assert CopyFindings().after(whole, bad, others) == disputed
    assert CopyFindings().after(whole, good, [Ballot(bad, True)]) == CopyFindings()

    elsewhere = next(part for part in (TenantSlice(0, 2), TenantSlice(1, 2)) if not part.holds(ACME))
    assert outvoted.after(elsewhere, {}, [Ballot({}), Ballot({})]) == outvoted
    assert outvoted.after(whole, bad, []) == outvoted.after(whole, bad, [Ballot(good)]) == outvoted
    assert outvoted.after(whole, good, [Ballot(good)]) == disputed.after(whole, good, [Ballot(good)]) == CopyFindings()
    for findings in outvoted, disputed, CopyFindings():
        findings.write(os.fspath(tmp_path))
        assert CopyFindings.read(tmp_path) == findings


def marks_of(schedule, applied, start, seconds, total):
    """The slices that it publishes in that time, and the stream's last sequence."""
    published = []
    for now in range(start, start + seconds):
        if schedule.is_due(applied, 2, now):
            schedule.note_attempt(now)
            published.append(part := TenantSlice.decode(schedule.next_slice(total).encode()))
            schedule.note_mark(applied := applied + 1, part, now)
    return sorted(part.number for part in published), applied


def test_marks_follow_a_start_a_change_and_a_day_but_not_each_other():
    total, schedule = slices_for(500), MarkSchedule(7, 0)
    assert marks_of(schedule, 7, 0, 10, total) == ([0, 1, 2, 3], 11)
    assert marks_of(schedule, 11, 10, 1000, total) == ([], 11)
    assert marks_of(schedule, 12, 1010, 15, total) == ([0, 1, 2, 3], 16)
    schedule.note_cost(2, 1025)
    assert marks_of(schedule, 17, 1025, 2 * marks.REST_FACTOR, total) == ([], 17)
    assert marks_of(schedule, 17, 1125, 15, total) == ([0, 1, 2, 3], 21)
    assert marks_of(schedule, 21, 1200 + marks.IDLE_SECONDS, 1000, total) == ([0, 1, 2, 3], 25)
    assert TenantSlice.decode(b"") is TenantSlice.decode(b"\x93\x01\x00\x00") is None


def test_digests_take_only_their_share_of_a_processor(monkeypatch):
    def endless():
        while True:
            spent.append(time.thread_time())
            sum(range(10_000))
            yield

    monkeypatch.setattr(digester, "BURST_SECONDS", 0.01)
    spent, started, thread = [], time.monotonic(), digester.Digester()
    thread.add(endless())
    while len(spent) < 2 or spent[-1] - spent[0] < 0.04:
        time.sleep(0.01)
    thread.close()
    assert time.monotonic() - started > 0.02 / digester.SHARE

"""A program that uses only what the release offers, and so runs on both it and today's code.

release_client.py create SERVERS NAME...   makes what the named clients need
release_client.py run SERVERS NAME         calls without a pause until it is terminated

A run prints where its `keyrange` is, and then a dot after each round. Any failure or wrong answer ends it. Each client
has its own keys and words, so it knows every answer exactly.
"""

import itertools
import signal
import sys
import threading

import keyrange
from keyrange import Column

QUEUED, ALLOWED_RECORDS = 5000, 3
COLUMNS = [Column("text", "text", search=True), Column("round", "int", index=True)]


def one_tenant_a_shard(store):
    return sorted({store.shard_of(name): name for name in map("tenant-{}".format, range(50))}.values())


def create(store, *clients):
    for tenant in map(store.tenant, one_tenant_a_shard(store)):
        tenant.create_collection("notes", [*COLUMNS, Column("serial", "text", unique=True), Column("ballast", "bytes")])
        for client in clients:
            tenant.table(f"queue of {client}").load((b"%05d" % number, b"") for number in range(QUEUED))
    store.tenant("wide").create_collection("notes", COLUMNS, spread=True)
    for client in clients:
        store.tenant(f"small {client}").create_collection("notes", COLUMNS)
        store.set_quota(f"small {client}", keyrange.Quota(max_records=ALLOWED_RECORDS))


def is_refused(error, call, *arguments):
    try:
        call(*arguments)
    except error:
        return True
    return False


def use_a_tenant(tenant, client, number):
    id, notes, rows = f"{client}-{number}", tenant.collection("notes"), tenant.table("rows")
    record = {"text": f"{client} word{number}", "round": number, "serial": id}
    # Applied twice, this would skip a key, and the next would return False.
    assert tenant.table(f"queue of {client}").popitem()[0] == b"%05d" % (QUEUED - 1 - number)
    assert notes.put(id, record, source_version=1) is True
    assert is_refused(keyrange.UniqueError, notes.put, "another", record)
    assert notes.count(client) == number + 1
    assert [hit.id for hit in notes.search(client, where={"round": number})] == [id]
    assert notes.put(id, {"text": "stale"}, source_version=1) is False
    rows.put(id.encode(), b"%d" % number)
    assert rows[id.encode()] == b"%d" % number


def use_the_spread_collection(notes, client, number):
    assert notes.put(f"{client}-{number}", {"text": client, "round": number}, source_version=1) is True
    assert notes.count(client) == number + 1


def use_the_quota(notes, number):
    if number >= ALLOWED_RECORDS:
        assert is_refused(keyrange.QuotaExceededError, notes.put, str(number), {"round": number})
        assert notes.delete(str(number - ALLOWED_RECORDS)) is True
    notes.put(str(number), {"round": number})
    assert len(notes) == min(number + 1, ALLOWED_RECORDS)


def run(store, client):
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    print(keyrange.__file__, flush=True)
    store.catch_up()
    tenants = [store.tenant(name) for name in one_tenant_a_shard(store)]
    wide, small = (store.tenant(name).collection("notes") for name in ("wide", f"small {client}"))
    for number in itertools.takewhile(lambda _: not stopping.is_set(), range(QUEUED)):
        for tenant in tenants:
            use_a_tenant(tenant, client, number)
        use_the_spread_collection(wide, client, number)
        use_the_quota(small, number)
        print(".", end="", flush=True)


if __name__ == "__main__":
    action, servers, *names = sys.argv[1:]
    with keyrange.connect(servers, timeout=60) as connected:
        {"create": create, "run": run}[action](connected, *names)

"""A client process, which calls the cluster until it is terminated: workload.py RECORD NAME SEED TIMEOUT URLS TENANT...

Each tenant is on a shard of its own, and has these:

counter  one number, which `increment` raises by one
log      the id of each `append`, under the key that it was given
queue    the keys -1, -2 and so on, which `popitem` takes in that order
recent   a key for each second; a `put_many` writes its id under the last few, so that clients overwrite each other
records  a collection with a text index, and a record for each `put`, which has a source version

A call is recorded twice, as lines of JSON: when it starts, so that one that hangs is seen too, and when it ends. The
times are those of the monotonic clock, which all processes of a machine share.
"""

import itertools
import json
import os
import random
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress

import keyrange

WRITERS, WRITE_PAUSE, READ_PAUSE = 2, 0.12, 0.03
# A key of `recent` is written for this many seconds. That is longer than a hasty client's timeout, so others write it
# after such a client has given up; and then nobody does, so a write that lands late stays there to be found.
RECENT_SECONDS = 6
MAX_PAYLOAD = 64 << 10
# A write of this size goes in two pieces.
BALLAST = MAX_PAYLOAD * 5 // 8


class Tables:
    def __init__(self, tenant):
        self.counter, self.ballast = tenant.table("counter", keys="str", values="msgpack"), tenant.table("ballast")
        self.log, self.queue, self.recent = (
            tenant.table(name, keys="int", values="msgpack") for name in ("log", "queue", "recent")
        )
        self.records = tenant.collection("records")

    @classmethod
    def create(cls, tenant, queued):
        tenant.create_collection("records", [keyrange.Column("text", "text", search=True)])
        cls(tenant).queue.load((key, None) for key in range(-queued, 0))

    def last_logged(self):
        return next((key for key, _ in self.log.scan(reverse=True, limit=1)), 0)


class Caller:
    """One client's calls on one tenant. Several threads share it."""

    def __init__(self, record, client, timeout, store, tenant):
        self._record, self._store, self._tables = record, store, Tables(store.tenant(tenant))
        self._who, self._timeout = {"client": client, "tenant": tenant}, timeout
        self._ids = (f"{client}/{tenant}/{number}" for number in itertools.count())
        self._drawing_an_id = threading.Lock()
        self._own_record = None

    def _note(self, **fields):
        os.write(self._record, json.dumps(fields).encode() + b"\n")

    def _call(self, operation, function, steps, keys=()):
        """`function` gets the call's id. Each of its `steps` may take the client's timeout."""
        with self._drawing_an_id:
            id = next(self._ids)
        allowed = steps * self._timeout
        self._note(id=id, **self._who, operation=operation, keys=keys, allowed=allowed, start=time.monotonic())
        try:
            outcome, result = "ok", function(id)
        except keyrange.UnavailableError as error:
            outcome, result = "unknown", str(error)
        except Exception as error:
            outcome, result = "error", repr(error)
        self._note(id=id, end=time.monotonic(), outcome=outcome, result=result)
        return id if outcome == "ok" else None

    def write(self, chance):
        tables, now = self._tables, int(time.monotonic())
        match chance.choice(["increment", "append", "popitem", "put_many", "put"]):
            case "increment":
                self._call("increment", lambda _: tables.counter.increment("n"), 2)
            case "append":
                self._call("append", tables.log.append, 2)
            case "popitem":
                self._call("popitem", lambda _: -tables.queue.popitem()[0], 2)
            case "put_many":
                keys = list(range(now - RECENT_SECONDS + 1, now + 1))
                # A key that comes twice keeps its later value, so the ballast only makes the write large.
                ballast = [(now, bytes(BALLAST))] if chance.random() < 0.02 else []
                self._call(
                    "put_many",
                    lambda id: tables.recent.put_many([*ballast, *((key, id) for key in keys)]),
                    2 + len(ballast),
                    keys,
                )
            case "put":
                stored = self._call("put", lambda id: tables.records.put(id, {"text": "a note"}, source_version=1), 2)
                self._own_record = stored or self._own_record

    def read(self, chance):
        tables, own = self._tables, self._own_record
        match chance.choice(["counter"] * 4 + ["log"] * 2 + ["search", "record", "catch_up"]):
            case "counter":
                self._call("read_counter", lambda _: tables.counter.get("n", 0), 1)
            case "log":
                self._call("read_log", lambda _: tables.last_logged(), 1)
            case "search":
                self._call("count_records", lambda _: tables.records.count("note"), 1)
            case "record" if own:
                self._call("get_record", lambda _: tables.records.get(own) is not None, 1, [own])
            case "catch_up":
                self._call("catch_up", lambda _: self._store.catch_up(), self._store.shards)


def ready(record, client, timeout, urls, tenants):
    """Returns a store and its callers. On a busy machine, a hasty client may need several attempts."""
    while True:
        with suppress(keyrange.UnavailableError), ExitStack() as held:
            store = held.enter_context(keyrange.connect(urls, timeout=timeout, dont_randomize=True))
            store.catch_up()
            callers = [Caller(record, client, timeout, store, tenant) for tenant in tenants]
            held.pop_all()
            return store, callers


def main(path, client, seed, timeout, urls, *tenants):
    def repeat(action, pause, chance):
        while not stopping.wait(chance.uniform(0, 2 * pause)):
            action(chance)

    store, callers = ready(os.open(path, os.O_WRONLY | os.O_APPEND), client, float(timeout), urls, tenants)
    stopping, threads = threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    with store:
        for caller in callers:
            for lane in [(caller.write, WRITE_PAUSE)] * WRITERS + [(caller.read, READ_PAUSE)]:
                chance = random.Random(f"{seed} {client} {len(threads)}")
                threads.append(threading.Thread(target=repeat, args=(*lane, chance)))
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


if __name__ == "__main__":
    main(*sys.argv[1:])

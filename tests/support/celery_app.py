"""Celery tasks on a store that is opened before the pool forks.

Replies go to a Redis list named after the task's id. Celery's result backend cannot be shared by the test's threads.
"""

import json
import os
import time
import traceback
from contextlib import contextmanager
from functools import partial

import counter_app
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded
from redis import Redis

import keyrange

app = Celery(broker=f"redis+socket://{os.environ['BROKER']}")
# A killed child's task counts against the prefetch limit for some seconds, which would otherwise stall the worker.
app.conf.worker_prefetch_multiplier = 64
replies = Redis(unix_socket_path=os.environ["BROKER"])
# With syncing most signals arrive during the same wait for the disk; without it they are spread over the code.
stores = {True: counter_app.store, False: keyrange.open(os.environ["STORE"], sync=False, log_size=1 << 16)}


@contextmanager
def replying(task):
    reply = {"pid": os.getpid()}
    try:
        yield reply
    except SoftTimeLimitExceeded:
        raise
    except Exception:
        reply["error"] = traceback.format_exc()
    replies.rpush(task.request.id, json.dumps(reply))


@app.task(name="answer", bind=True)
def answer(task, action, argument):
    with replying(task) as reply:
        reply["answer"] = counter_app.answer(action, argument)


def add_to_total(rows, transaction):
    transaction.table("rows").put_many(rows)
    totals = transaction.table("totals", keys="str", values="msgpack")
    totals["rows"] = totals.get("rows", 0) + len(rows)


def prepare(operation, store, tenant, table, rows):
    """The call that is to be interrupted. Once it has returned, the rows are acknowledged."""
    if operation == "load":
        return partial(table.load, rows)
    if operation == "transact":
        return partial(tenant.transact, partial(add_to_total, rows))
    if operation == "flush":
        table.put_many(rows)
        return store.flush
    (row,) = rows
    return partial(table.put, *row)


@app.task(name="overrun", bind=True)
def overrun(task, operation, width, sync):
    """Repeats one operation, on `width` new rows each time, until the soft time limit strikes."""
    name, store = task.request.id, stores[sync]
    with replying(task) as reply:
        tenant = store.tenant(operation)
        table, steps, call, struck = tenant.table("rows"), 0, None, False
        # Python discards an exception that strikes in a finalizer, so the loop needs an end of its own.
        end = time.monotonic() + 2
        try:
            while time.monotonic() < end:
                rows = [((name, steps, row), name * 8) for row in range(width)]
                call = prepare(operation, store, tenant, table, rows)
                call()
                steps, call = steps + 1, None
        except SoftTimeLimitExceeded:
            # A put may be compiled code throughout, and then the handler runs as it returns, leaving no frame to find.
            struck = call is not None
        reply |= {"name": name, "steps": steps, "struck": struck, "seen": table.count(prefix=(name,))}

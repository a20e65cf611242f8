"""A WSGI service that opens its store before gunicorn forks."""

import os

import keyrange

store = keyrange.open(os.environ["STORE"], log_size=8192)
tenant = store.tenant("site")
visits = tenant.table("visits", keys="str", values="msgpack")


def record(transaction, name):
    table = transaction.table("visits")
    if name not in table:
        table[name] = os.getpid()
        table["total"] = table.get("total", 0) + 1


def application(environ, start_response):
    name = environ["PATH_INFO"]
    if environ["REQUEST_METHOD"] == "POST":
        tenant.transact(lambda transaction: record(transaction, name))
    start_response("200 OK", [])
    return [f"{os.getpid()} {name in visits}".encode()]

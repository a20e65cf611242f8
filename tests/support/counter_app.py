"""A WSGI service that opens its store before the server forks."""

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


def answer(action, argument):
    """Every action gives a number, and is harmless to repeat."""
    if action == "tenants":
        return sum(store.tenant(f"shop {number}").table("stock")["pears"] for number in range(int(argument)))
    name = f"/{argument}"
    if action == "visit":
        tenant.transact(lambda transaction: record(transaction, name))
    return int(name in visits)


def application(environ, start_response):
    _, action, argument = environ["PATH_INFO"].split("/", 2)
    body = f"{os.getpid()} {answer(action, argument)}".encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]

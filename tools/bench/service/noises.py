"""What a noisy tenant sends: the worst requests that the service allows, and the worst that it refuses."""

import json
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from keyrange import AbstractStore, Column, Point
from keyrange.tools.servers import LOOPBACK

MIB = 1 << 20
RECORDS, PADDED = "/v1/collections/big", "/v1/collections/padded"


class Noise(NamedTuple):
    """Each of `connections` sends the same bytes again and again. `request` makes them from a key."""

    request: Callable[[str], bytes]
    connections: int
    reads_reply: bool = True


def _head(method: str, path: str, key: str, framing: str) -> bytes:
    return f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n{framing}\r\n\r\n".encode()


def _call(method: str, path: str, make_body: Callable[[], Any] = bytes) -> Callable[[str], bytes]:
    def request(key: str) -> bytes:
        body = made if isinstance(made := make_body(), bytes) else json.dumps(made).encode()
        return _head(method, path, key, f"Content-Length: {len(body)}") + body

    return request


def _batch() -> dict[str, Any]:
    return {"records": [{"id": str(n), "record": {"n": n, "words": "some words " * 70}} for n in range(10_000)]}


def _repeated(start: bytes, item: bytes, end: bytes) -> Callable[[], bytes]:
    return lambda: start + b",".join([item] * ((8 * MIB - 100) // (len(item) + 1))) + end


_nearby = _call("GET", f"{RECORDS}/nearby?lat=1&lon=1")
_page = _call("GET", f"{PADDED}/records?limit=1000")
_upload = _call("PUT", f"{RECORDS}/records/x", lambda: b"{}".ljust(8 * MIB))
_slow = _call("POST", f"{RECORDS}/count", lambda: {"where": {"$or": [{"words": f"no{n}"} for n in range(499)]}})


def _wordy(key: str) -> bytes:
    """A put and then a delete, since putting the same words again would write nothing to the index."""
    put = _call("PUT", f"{RECORDS}/records/x", lambda: {"words": " ".join(f"{n:x}" for n in range(1_000_000))})
    return put(key) + _call("DELETE", f"{RECORDS}/records/x")(key)


NOISES = {
    "searches of 499 conditions": Noise(_slow, 24),
    "heat maps of a cell for each record": Noise(_call("POST", f"{RECORDS}/cells", lambda: {"precision": 12}), 8),
    "batches of 8 MB": Noise(_call("POST", f"{RECORDS}/records", _batch), 8),
    "records of 2.8 million lists": Noise(
        _call("PUT", f"{RECORDS}/records/x", _repeated(b'{"any":[', b"[]", b"]}")), 8
    ),
    "records of a million different words": Noise(_wordy, 1),
    "pages of 300 kB defaults": Noise(_page, 16),
    "the same pages, never read": Noise(_page, 100, reads_reply=False),
    "index builds": Noise(_call("POST", f"{RECORDS}/reindex"), 4),
    "jobs": Noise(
        _call("POST", f"{RECORDS}/jobs", lambda: {"kind": "update_where", "where": {}, "changes": {"n": 1}}), 2
    ),
    "a flood of quick searches": Noise(_nearby, 100),
    "the same on 1,000 connections": Noise(_nearby, 1000),
    "a flood of puts": Noise(_call("PUT", f"{RECORDS}/records/x", lambda: {"n": 1}), 100),
    "a flood of pipelined searches": Noise(lambda key: _nearby(key) * 2000, 16, reads_reply=False),
    "8 MB of invalid vector": Noise(_call("POST", f"{RECORDS}/search", _repeated(b'{"vector":[', b'""', b"]}")), 8),
    "64 kB of invalid records": Noise(_call("POST", f"{RECORDS}/records", lambda: {"records": [{}] * 16_000}), 32),
    "bodies of 20 MB": Noise(_call("PUT", f"{RECORDS}/records/x", lambda: bytes(20 * MIB)), 16),
    "unfinished uploads": Noise(lambda key: _upload(key)[:-1], 100),
    "bodies in chunks of one byte": Noise(
        lambda key: _head("PUT", f"{RECORDS}/records/x", key, "Transfer-Encoding: chunked") + b"1\r\n \r\n" * MIB, 16
    ),
    "a flood with a wrong key": Noise(lambda key: _nearby(key[:-4] + "AAAA"), 100),
}


def load_noisy_tenant(store: AbstractStore, count: int) -> str:
    """Returns its key."""
    tenant = store.tenant("noisy")
    columns = [Column("n", "int", index=True), Column("words", "text", search=True), Column("at", "point")]
    tenant.create_collection("big", [*columns, Column("any", "json")]).load(
        (str(n), {"n": n, "words": f"w{n % 999} x{n}", "at": Point(lat=n * 0.618 % 80, lon=n * 0.414 % 170)})
        for n in range(count)
    )
    padded = tenant.create_collection("padded", [])
    padded.put_many((str(n), {}) for n in range(1000))
    padded.add_column(Column("padding", "text", default="x" * 300_000))
    return store.create_access_key("noisy")


def make_noise(name: str, port: int, key: str, control: Connection) -> None:
    """For a process of its own. It says when it is ready, starts on a word, and on the next sends its statuses."""
    # It stands for another machine, whose work would not be on the server's cores.
    os.nice(19)
    noise, statuses = NOISES[name], Counter[str]()
    request = noise.request(key)

    def send_again_and_again() -> None:
        while True:
            with suppress(OSError, HTTPException), socket.create_connection((LOOPBACK, port)) as connection:
                # Filling megabytes of buffer for each connection would also be the other machine's work.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB // 8)
                while True:
                    connection.sendall(request)
                    while not noise.reads_reply:
                        time.sleep(60)
                    (response := HTTPResponse(connection)).begin()
                    while response.read(MIB):
                        pass
                    statuses[str(response.status)] += 1

    control.send("ready")
    control.recv()
    for _ in range(noise.connections):
        threading.Thread(target=send_again_and_again, daemon=True).start()
    control.recv()
    control.send(dict(statuses))

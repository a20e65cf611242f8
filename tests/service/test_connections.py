"""What a connection can do before and between requests."""

import socket
import sys
import threading

import pytest
import uvicorn
from children import eventually

from keyrange.service import bounds
from keyrange.service.traffic import connections

GET = b"GET /%d HTTP/1.1\r\nHost: x\r\n\r\n"


async def app(scope, receive, send):
    """Answers with the path and the size of the body, or with as many bytes as /bytes/N asks for."""
    size, message = 0, {"more_body": scope["path"] != "/refuse"}
    while message.get("more_body"):
        size += len((message := await receive()).get("body", b""))
    number = scope["path"].partition("/bytes/")[2]
    body = bytes(int(number)) if number else f"<{scope['path']} {size}>".encode()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
    await send({"type": "http.response.body", "body": body})


@pytest.fixture(scope="module")
def server():
    config = uvicorn.Config(
        app, http=connections.BoundedProtocol, lifespan="off", ws="none", log_config=None, timeout_keep_alive=99
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(config)
        server.address = listener.getsockname()
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        eventually(lambda: server.started)
        yield server
        server.should_exit = True
        thread.join()


@pytest.fixture
def connect(server):
    opened = []
    yield lambda: opened.append(socket.create_connection(server.address, 30)) or opened[-1]
    for each in opened:
        each.close()
    eventually(lambda: not server.server_state.connections)


def read_until(connection, end):
    received = b""
    while not received.endswith(end):
        received += (piece := connection.recv(1 << 20))
        assert piece, received[-200:]
    return received


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nName: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"a:b\r\n"),
        (b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ", b"a"),
    ],
)
def test_a_head_without_end_is_cut_off(connect, start, repeated):
    with pytest.raises(ConnectionError):
        connect().sendall(start + repeated * (20 << 20))


@pytest.mark.parametrize(
    "sent", [b"", b"GET / HTTP/1.1\r\nHo", b"GET /bytes/50000000 HTTP/1.1\r\n\r\n", GET % 1 + b"G"]
)
def test_a_connection_that_stands_still_is_closed(server, connect, monkeypatch, sent):
    monkeypatch.setattr(connections, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(bounds, "STALL_SECONDS", 0.3)
    connect().sendall(sent)
    eventually(lambda: server.server_state.connections)
    eventually(lambda: not server.server_state.connections)


def test_pipelined_requests_are_all_answered_but_few_are_parsed_ahead(server, connect):
    (connection := connect()).sendall(b"GET /bytes/20000000 HTTP/1.1\r\n\r\n" + b"".join(GET % n for n in range(2000)))
    eventually(lambda: any(each.pipeline for each in list(server.server_state.connections)))
    assert max(len(each.pipeline) for each in list(server.server_state.connections)) < 100
    answers = read_until(connection, b"</1999 0>").rpartition(b"\0")[2]
    assert [each.partition(b" ")[0] for each in answers.split(b"</")[1:]] == [b"%d" % n for n in range(2000)]


def test_bodies_arrive_whole_however_they_are_cut_and_a_refused_one_is_passed_over(connect):
    sized = b"PUT /%s HTTP/1.1\r\nContent-Length: 3000000\r\n\r\n"
    chunked = b"PUT /chunks HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\n \r\n" * 20_000 + b"0\r\n\r\n"
    (connection := connect()).sendall(
        sized % b"refuse" + bytes(3_000_000) + chunked + sized % b"sized" + bytes(3_000_000)
    )
    answers = read_until(connection, b"</sized 3000000>")
    assert b"</refuse 0>" in answers and b"</chunks 20000>" in answers


@pytest.mark.parametrize("last", [b"Upgrade", b"close, Upgrade"])
@pytest.mark.parametrize("protocol", [b"h2c", b"websocket"])
def test_an_offer_to_upgrade_is_ignored_and_costs_no_body(connect, protocol, last):
    def head(path, connection, length):
        return b"PUT /%s HTTP/1.1\r\nConnection: %s\r\nUpgrade: %s\r\n%s\r\n\r\n" % (path, connection, protocol, length)

    (connection := connect()).sendall(
        head(b"none", b"Upgrade", b"Host: x")
        + head(b"chunks", b"Upgrade, HTTP2-Settings", b"Transfer-Encoding: chunked")
        + b"2\r\n{}\r\n0\r\n\r\n"
        + head(b"sized", last, b"Content-Length: 100000")
        + bytes(100_000)
    )
    answers = read_until(connection, b"</sized 100000>")
    assert b"</none 0>" in answers and b"</chunks 2>" in answers and answers.count(b"HTTP/1.1") == 3


def test_an_idle_connection_makes_room_for_a_new_one(server, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 5)
    (uploading := connect()).sendall(b"PUT /slow HTTP/1.1\r\nContent-Length: 2\r\n\r\n.")
    eventually(lambda: server.server_state.tasks)
    for n in range(20):
        (newest := connect()).sendall(GET % n)
        read_until(newest, b"0>")
    eventually(lambda: len(server.server_state.connections) <= 5)
    uploading.sendall(b".")
    read_until(uploading, b"</slow 2>")


def test_the_oldest_resting_connection_gives_way_and_leaves_quietly(server, connect, monkeypatch, caplog):
    monkeypatch.setattr(connections, "MAX_RESTING", 3)
    for number in range(3):
        connect().sendall(b"GET /bytes/20000000 HTTP/1.1\r\n\r\n" + GET % 1 * 500)
        eventually(lambda number=number: len(connections.BoundedProtocol._resting) > number)
    (newest := connect()).sendall(
        b"PUT /chunks HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\n \r\n" * 20_000 + b"0\r\n\r\n"
    )
    read_until(newest, b"</chunks 20000>")
    eventually(lambda: len(server.server_state.tasks) == 2)
    assert not caplog.records


@pytest.mark.skipif(sys.platform != "linux", reason="other systems size their buffers differently")
def test_the_system_takes_little_of_a_reply_ahead_of_its_client(server, connect):
    (connection := connect()).sendall(b"GET /bytes/20000000 HTTP/1.1\r\n\r\n")
    connection.recv(1)
    eventually(lambda: not server.server_state.tasks)
    (protocol,) = server.server_state.connections
    assert protocol.transport.get_write_buffer_size() > 19_000_000

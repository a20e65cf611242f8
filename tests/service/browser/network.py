"""Servers on loopback that stand between the browser and the service, or beside it."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn

from keyrange.tools.servers import LOOPBACK, free_port

# The proxy strips the first, and a host app has the service mounted under the second.
PREFIX, MOUNT = "/some/prefix", "/data"
# Only a test that has already failed waits this long.
PATIENCE = 30


def self_signed(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -nodes -days 2 -subj /CN=localhost -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextmanager
def running(app):
    """Serves `app` from a thread, and yields its port."""
    config = uvicorn.Config(app, host=LOOPBACK, port=free_port(), log_config=None, access_log=False)
    server, listener = uvicorn.Server(config), config.bind_socket()
    listener.listen()
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield config.port
    finally:
        server.should_exit = True
        thread.join()


class Hold:
    def __init__(self):
        self._arrived, self._released = threading.Event(), threading.Event()

    def __call__(self, answer):
        self._arrived.set()
        self._released.wait(PATIENCE)
        return answer

    def wait(self):
        assert self._arrived.wait(PATIENCE), "the request that was to be held never came"

    def release(self):
        self._released.set()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # The browser hangs up on an answer that it no longer wants.
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.answer(self, body)
        self.send_response_only(status)
        headers = {"content-length": len(content)} | headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        self.close_connection = int(headers["content-length"]) > len(content)

    do_POST = do_GET


class TlsServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls):
        super().__init__((LOOPBACK, 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.origin = f"https://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Tiles(TlsServer):
    """Answers 500, after `hold` has been released if there is one."""

    hold = None

    def answer(self, request, body):
        failure = 500, {}, b"no tiles today"
        return failure if (hold := self.hold) is None else hold(failure)


class Proxy(TlsServer):
    """Passes on what is under PREFIX, without it. `calls` lists those to the API, as (path, body, status)."""

    def __init__(self, tls, port):
        super().__init__(tls)
        self.address, self.calls = f"{self.origin}{PREFIX}{MOUNT}/", []
        self._port, self._rules, self._holds = port, {}, []

    def hold(self, ending, instead=None):
        """The next answer to a path with this ending is fetched, and then kept until it is released.

        `instead` is a (status, headers, content) to send in its place.
        """
        self._holds.append(hold := Hold())
        self._rules[ending] = lambda answer: hold(instead or answer)
        return hold

    def replace(self, ending, status, content, headers=None):
        self._rules[ending] = lambda _: (status, headers or {}, content)

    def cut_off(self, ending):
        """The connection ends in the middle of the answer. If it ended before, the browser would just ask again."""
        self.replace(ending, 200, b'{"hits": [', {"content-length": 1000})

    def reset(self):
        self._rules.clear()
        self.calls = []
        while self._holds:
            self._holds.pop().release()

    def answer(self, request, body):
        if not request.path.startswith(f"{PREFIX}/"):
            return 404, {}, b"outside the prefix"
        target, calls = request.path.removeprefix(PREFIX), self.calls
        path = target.partition("?")[0].removeprefix(MOUNT)
        rule = next((self._rules.pop(ending, None) for ending in list(self._rules) if path.endswith(ending)), None)
        upstream = HTTPConnection(LOOPBACK, self._port, timeout=PATIENCE)
        upstream.request(request.command, target, body or None, dict(request.headers))
        response = upstream.getresponse()
        answer = response.status, {name.lower(): value for name, value in response.getheaders()}, response.read()
        upstream.close()
        if path.startswith("/v1/"):
            calls.append((path, json.loads(body or "null"), response.status))
        return answer if rule is None else rule(answer)

"""Networks of named hosts whose links a test can cut and slow down.

`Namespaces` is the real thing, in which the kernel drops packets and TCP does what it does about that. `Proxies` stands
in where a test may not make namespaces. Both have the same methods.
"""

import asyncio
import ctypes
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager, nullcontext, suppress

from keyrange.tools.servers import LOOPBACK

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
ROUTER = "router"
# A test that times out ends without cleaning up, so the kernel is told to end its processes with it.
ENDS_WITH_THE_TEST = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class NoNamespaces(Exception):
    pass


def _libc(function, *arguments):
    """Python has `os.unshare` and `os.setns` only from 3.12 on."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


@contextmanager
def _moved_by(function, *arguments):
    """Moves the calling thread to another network namespace, and back after the block."""
    with open(OWN_NAMESPACE, "rb") as home:
        _libc(function, *arguments, CLONE_NEWNET)
        try:
            yield
        finally:
            _libc("setns", home.fileno(), CLONE_NEWNET)


class Namespaces:
    """Each host is a network namespace, with a veth pair to a router that has a namespace too.

    Nothing touches the machine's own network. The namespaces have no names, only open descriptors, so they go with this
    process and its children however those end.
    """

    description = "network namespaces"

    def __init__(self, hosts):
        self._numbers = {host: number for number, host in enumerate(hosts, 1)}
        self._descriptors, self._cuts, self._rates = {}, Counter(), {host: [] for host in hosts}
        if sys.platform != "linux" or not all(map(shutil.which, ("ip", "tc", "nsenter"))):
            raise NoNamespaces("they need Linux with ip, tc and nsenter")
        try:
            self._build()
        except OSError as error:
            self.close()
            raise NoNamespaces(str(error)) from error

    def _build(self):
        for host in ROUTER, *self._numbers:
            with _moved_by("unshare"):
                self._descriptors[host] = os.open(OWN_NAMESPACE, os.O_RDONLY)
        # With the reverse path filter, a cut in one direction would drop the other too.
        settings = {"ip_forward": "1", "conf/all/rp_filter": "0", "conf/default/rp_filter": "0"}
        with self.inside(ROUTER):
            for name, value in settings.items():
                with open(f"/proc/sys/net/ipv4/{name}", "w") as setting:
                    setting.write(value)
        for host, number in self._numbers.items():
            gateway = f"10.77.{number}.1"
            self._run(
                ROUTER,
                "ip",
                f"link add name port{number} type veth peer name uplink netns {self._path(host)}",
                f"address add {gateway}/24 dev port{number}",
                f"link set port{number} up",
            )
            self._run(
                host,
                "ip",
                f"address add {self.listens_on(host)}/24 dev uplink",
                "link set uplink up",
                "link set lo up",
                f"route add default via {gateway}",
            )
        # Not every kernel can limit a rate, and it is better to learn that now.
        with self.slow(next(iter(self._numbers)), 1 << 20):
            pass

    def _path(self, host):
        return f"/proc/{os.getpid()}/fd/{self._descriptors[host]}"

    def _run(self, host, program, *lines):
        command = self.command_on(host, [program, "-batch", "-"])
        done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"{program} {lines}: {done.stderr.strip()}")

    def listens_on(self, host):
        return f"10.77.{self._numbers[host]}.2"

    def address(self, source, target, port):
        """Where `source` connects to reach a port of `target`."""
        return self.listens_on(target), port

    def command_on(self, host, command):
        return [*ENDS_WITH_THE_TEST, "nsenter", f"--net={self._path(host)}", *command]

    def route_settings(self):
        """What the `cluster` section of a NATS server needs on this network."""
        return {}

    def inside(self, host):
        """Puts the calling thread on a host, and with it the threads and sockets that it makes meanwhile."""
        return _moved_by("setns", self._descriptors[host])

    @contextmanager
    def losing(self, directions):
        """Silently drops all that goes from the first host of each pair to the second. Cuts may overlap."""
        directions = set(directions)

        def change(verb):
            rules = [
                f"rule {verb} from {self.listens_on(source)} to {self.listens_on(target)} priority 1 blackhole"
                for source, target in directions
                if not self._cuts[source, target]
            ]
            self._run(ROUTER, "ip", *rules)

        change("add")
        self._cuts.update(directions)
        try:
            yield
        finally:
            self._cuts.subtract(directions)
            change("delete")

    @contextmanager
    def slow(self, host, bytes_per_second):
        """Limits what a host sends, and what it receives."""

        def apply():
            for place, device in (ROUTER, f"port{self._numbers[host]}"), (host, "uplink"):
                if rates := self._rates[host]:
                    self._run(place, "tc", f"qdisc replace dev {device} root tbf rate {min(rates)}bps {queue}")
                else:
                    self._run(place, "tc", f"qdisc delete dev {device} root")

        queue = "burst 16k latency 300ms"
        self._rates[host].append(bytes_per_second)
        apply()
        try:
            yield
        finally:
            self._rates[host].remove(bytes_per_second)
            apply()

    def close(self):
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


class Proxies:
    """All hosts are on loopback, and each reaches each port of another through a TCP proxy of its own.

    A cut holds bytes back until it heals, as TCP would by sending them again.
    """

    POLL_SECONDS = 0.02

    def __init__(self, hosts, why="they were not asked for"):
        self.description = f"TCP proxies on loopback (no network namespaces: {why})"
        self._cuts, self._rates = Counter(), {host: [] for host in hosts}
        # By host and direction, when the bytes so far will have passed its slow link.
        self._busy_until = Counter()
        self._listeners, self._relays = {}, set()
        # A port that is ours and never listens.
        self._nowhere = socket.socket()
        self._nowhere.bind((LOOPBACK, 0))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _wait_for(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def listens_on(self, host):
        return LOOPBACK

    def address(self, source, target, port):
        def accept(reader, writer):
            self._relays.add(relay := self._loop.create_task(self._relay(source, target, port, reader, writer)))
            relay.add_done_callback(self._relays.discard)

        if (source, target, port) not in self._listeners:
            self._listeners[source, target, port] = self._wait_for(asyncio.start_server(accept, LOOPBACK, 0))
        return self._listeners[source, target, port].sockets[0].getsockname()

    async def _relay(self, source, target, port, from_source, to_source):
        with closing(to_source), suppress(OSError):
            await self._until_open(source, target)
            await self._until_open(target, source)
            from_target, to_target = await asyncio.open_connection(LOOPBACK, port)
            await asyncio.gather(
                self._pump(source, target, from_source, to_target), self._pump(target, source, from_target, to_source)
            )

    async def _until_open(self, source, target):
        while self._cuts[source, target]:
            await asyncio.sleep(self.POLL_SECONDS)

    async def _pump(self, source, target, reader, writer):
        with closing(writer):
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    for host, direction in (source, "out"), (target, "in"):
                        if rate := min(self._rates[host], default=None):
                            free = max(self._busy_until[host, direction], self._loop.time()) + len(data) / rate
                            self._busy_until[host, direction] = free
                            await asyncio.sleep(free - self._loop.time())
                    await self._until_open(source, target)
                    writer.write(data)
                    await writer.drain()
            # The news that one end has gone does not cross a cut either.
            await self._until_open(source, target)

    def command_on(self, host, command):
        return [*ENDS_WITH_THE_TEST, *command]

    def route_settings(self):
        """Servers would tell their clients and each other their own addresses, which lead round the proxies."""
        return {"no_advertise": True, "advertise": "{}:{}".format(*self._nowhere.getsockname())}

    def inside(self, host):
        return nullcontext()

    @contextmanager
    def losing(self, directions):
        directions = set(directions)
        self._cuts.update(directions)
        try:
            yield
        finally:
            self._cuts.subtract(directions)

    @contextmanager
    def slow(self, host, bytes_per_second):
        self._rates[host].append(bytes_per_second)
        try:
            yield
        finally:
            self._rates[host].remove(bytes_per_second)

    def close(self):
        async def end():
            for listener in self._listeners.values():
                listener.close()
            self._cuts.clear()
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

        self._wait_for(end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._nowhere.close()


def best_network(hosts):
    """Namespaces if they can be made. KEYRANGE_PROXIES=1 tries the other kind on a machine that has them."""
    if os.environ.get("KEYRANGE_PROXIES"):
        return Proxies(hosts, "KEYRANGE_PROXIES is set")
    try:
        return Namespaces(hosts)
    except NoNamespaces as error:
        return Proxies(hosts, str(error))

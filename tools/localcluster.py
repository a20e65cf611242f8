"""A whole cluster on loopback, for the demo, the benchmark and the tests."""

import asyncio
import json
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import keyrange
from keyrange.tools.servers import ENGINE, LOOPBACK, START_SECONDS, Server, free_port

if TYPE_CHECKING:
    from nats.js.api import StreamInfo

SERVERS = 3
# With NATS's defaults, a frozen server holds up the other two for over a minute.
ROUTE_PINGS = {"ping_interval": "2s", "ping_max": 2}


async def _ignore(_: Exception) -> None:
    """nats-py would log a traceback for each server that has been killed."""


class LocalCluster:
    """Three NATS servers and some nodes, as child processes.

    `settings` are added to each server's configuration, also within its sections `jetstream` and `cluster`, and
    `node_options` to each node's command. A subclass can put the processes on a network of its own: it overrides
    `_listens_on`, `_url`, `_address_for` and `_command_on`, where a host has the name of its process.
    """

    def __init__(
        self,
        folder: Path,
        shards: int,
        nodes: int = 3,
        node_options: tuple[object, ...] = (),
        settings: dict[str, Any] | None = None,
        **nats_options: Any,
    ) -> None:
        program = shutil.which("nats-server")
        if program is None:
            raise keyrange.UnavailableError("nats-server is not on the PATH; docs/operating.md says where to get it")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._node_options = folder.resolve(), ("--shards", shards, *node_options)
        self._nats_options = nats_options
        self.servers: list[Server] = []
        self.nodes: dict[str, Server] = {}
        self._client_ports, self._route_ports = (
            {f"nats-{number}": free_port() for number in range(SERVERS)} for _ in range(2)
        )
        self.address = ",".join(self.urls_for("operator"))
        try:
            for name in self._client_ports:
                self._start_server(program, name, settings or {})
            for server in self.servers:
                server.wait_for_port()
            for number in range(nodes):
                self.add_node(f"node-{number}")
            if nodes:
                self.settle()
        except BaseException:
            self.close()
            raise

    def _listens_on(self, host: str) -> str:
        return LOOPBACK

    def _url(self, source: str, target: str, port: int) -> str:
        return f"nats://{LOOPBACK}:{port}"

    def _command_on(self, host: str, command: list[object]) -> list[object]:
        return command

    def _address_for(self, host: str) -> str:
        return self.address

    def urls_for(self, host: str) -> list[str]:
        return [self._url(host, server, port) for server, port in self._client_ports.items()]

    def _start_server(self, program: str, name: str, settings: dict[str, Any]) -> None:
        host, port = self._listens_on(name), self._client_ports[name]
        routes = [self._url(name, other, each) for other, each in self._route_ports.items() if other != name]
        sections: dict[str, dict[str, Any]] = {
            "jetstream": {"store_dir": str(self.folder / name), "sync_interval": "always"},
            "cluster": {"name": "local", "listen": f"{host}:{self._route_ports[name]}", "routes": routes} | ROUTE_PINGS,
        }
        configuration = settings | {"server_name": name, "listen": f"{host}:{port}"}
        configuration |= {section: own | settings.get(section, {}) for section, own in sections.items()}
        path = self.folder / f"{name}.conf"
        path.write_text(json.dumps(configuration, indent=2, ensure_ascii=False), encoding="utf-8")
        self.servers.append(Server(self._command_on(name, [program, "-c", path]), path.with_suffix(".log"), port, host))

    def add_node(self, name: str, engine: Sequence[object] = ENGINE) -> None:
        """Starts a node, or the successor of one that has ended. `engine` can be the command of another release."""
        command = [*engine, "node", self.folder / name, self._address_for(name), "--name", name, *self._node_options]
        self.nodes[name] = Server(self._command_on(name, command), self.folder / f"{name}.log")

    def connect(self, **options: Any) -> "keyrange.ConnectedStore":
        return keyrange.connect(self.address, **self._nats_options | options)

    def settle(self) -> None:
        """Waits until the running nodes hold what the map says, and have applied everything."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            running = {name for name, node in self.nodes.items() if node.is_running}
            with suppress(keyrange.NotFoundError, keyrange.UnavailableError), self.connect(timeout=2) as store:
                replicas = [replica for replica in store.status() if replica.node in running]
                if {replica.node for replica in replicas} == running and all(
                    (replica.status, replica.lag, replica.leaving) == ("serving", 0, False) for replica in replicas
                ):
                    return
            time.sleep(0.1)
        logs = " ".join(node.log.read_text(errors="replace")[-500:] for node in self.nodes.values())
        raise keyrange.UnavailableError(f"the cluster did not settle: {logs}")

    def leader_of(self, shard: int) -> Server:
        """The NATS server that leads the shard's stream."""
        deadline = time.monotonic() + START_SECONDS
        while not ((stream := self.stream_of(shard)) and stream.cluster and stream.cluster.leader):
            if time.monotonic() > deadline:
                raise keyrange.UnavailableError(f"the stream of shard {shard} has no leader")
            time.sleep(0.1)
        return self.servers[int(stream.cluster.leader.removeprefix("nats-"))]

    def stream_of(self, shard: int) -> "StreamInfo | None":
        """What a server says of the shard's stream, or None if there is no answer."""
        import nats  # It needs an extra.

        async def ask() -> "StreamInfo":
            # With its defaults, nats-py would go on trying for minutes while every server is down.
            once = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
            options = {"error_cb": _ignore} | once | self._nats_options
            async with await nats.connect(self.address.split(","), **options) as client:
                # docs/format.md gives the names of the streams.
                return await client.jetstream(timeout=2).stream_info(f"keyrange-shard-{shard:03}")

        with suppress(nats.errors.Error, OSError):
            return asyncio.run(ask())
        return None

    def close(self) -> None:
        for process in (*self.nodes.values(), *self.servers):
            process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""A real S3 server on loopback, for the tests and the benchmark: SeaweedFS, whose program is `weed`."""

import json
import shutil
from pathlib import Path
from typing import Any

from keyrange import Backups
from keyrange.tools.servers import LOOPBACK, Server, free_port

PROGRAM = "weed"
BUCKET, KEY, SECRET = "backups", "local", "only-on-loopback"
SERVICES = "master", "volume", "filer", "s3"


def has_seaweedfs() -> bool:
    return shutil.which(PROGRAM) is not None


class LocalBucket:
    """It starts in the background."""

    def __init__(self, folder: Path) -> None:
        (data := folder / "data").mkdir(parents=True)
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        users = {"identities": [{"name": KEY, "credentials": credentials, "actions": ["Admin"]}]}
        (config := folder / "s3.json").write_text(json.dumps(users))
        flags = {f"{name}.{kind}": free_port() for name in SERVICES for kind in ("port", "port.grpc")}
        self.port = flags["s3.port"]
        command = [
            *(PROGRAM, "server", "-filer", "-s3", f"-dir={data}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
            *(f"-{name}={port}" for name, port in flags.items()),
            *(f"-s3.config={config}", "-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=4096", "-volume.max=100", "-volume.preStopSeconds=0"),
        ]
        self.server = Server(list(command), folder / "log", self.port)

    def wait_until_ready(self) -> None:
        from obstore.store import S3Store

        self.server.wait_for_port()
        client = S3Store(BUCKET, client_options={"allow_http": True}, **self.options())
        # The first put makes the bucket. The second waits out the 15 s for which a new server then takes no more.
        for name in "first", "second":
            client.put(name, name.encode())

    def options(self, port: int | None = None) -> dict[str, Any]:
        """For `Backups`. With another `port`, for a proxy on it."""
        return {"endpoint": f"http://{LOOPBACK}:{port or self.port}", "access_key_id": KEY, "secret_access_key": SECRET}

    def url(self, name: str) -> str:
        return f"s3://{BUCKET}/{name}"

    def backups(self, name: str) -> Backups:
        return Backups(self.url(name), **self.options())

    def close(self) -> None:
        self.server.kill()

"""Writes what a release offers into listings/VERSION/. A release's listings are never written again.

Install the release with its `dev` extra in an environment of its own, put nats-server on the PATH, and run this from
the root of the clone:

    RELEASE_VENV/bin/python -m tests.released.write_listings
"""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from keyrange.tools.localcluster import LocalCluster

from .listing import list_commands, list_connected, list_python, list_routes
from .listing_files import FOLDER, write_listing


def main():
    with TemporaryDirectory() as scratch, LocalCluster(Path(scratch, "cluster"), shards=3) as cluster:
        with cluster.connect() as store:
            connected = list_connected(store)
        parts = {
            "python": list_python(Path(scratch)),
            "connected": connected,
            "commands": list_commands(),
            "routes": list_routes(Path(scratch)),
        }
    release = FOLDER / version("keyrange")
    release.mkdir(parents=True)
    for part, listing in parts.items():
        write_listing(release / f"{part}.json", listing)


if __name__ == "__main__":
    main()

"""Servers that have users, permissions and certificates."""

import json
import os
import re
import signal
import ssl
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlparse

import pytest
from children import eventually
from commandline import engine
from nats.aio.client import Client, Server

import keyrange
from keyrange.cluster.connection import DEFAULTS
from keyrange.cluster.steering import Steering
from keyrange.tools.localcluster import LocalCluster

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


class GuardedCluster(LocalCluster):
    def __init__(self, folder, **user):
        super().__init__(folder, 1, 1, settings=self.settings_for(user), user="ada", password="sesame")

    @staticmethod
    def settings_for(user):
        return {"authorization": {"users": [{"user": "ada", "password": "sesame"} | user]}}

    def _address_for(self, host):
        return self.address.replace("//", "//ada:sesame@")

    def change_user(self, **user):
        self.change(self.settings_for(user))

    def change(self, settings):
        for server in self.servers:
            path = server.log.with_suffix(".conf")
            path.write_text(json.dumps(json.loads(path.read_text()) | settings))
            os.kill(server.pid, signal.SIGHUP)


def documented_permissions():
    rows = dict(re.findall(r"^\| (Publish|Subscribe) \|(.*)\|$", MANUAL.read_text(), re.MULTILINE))
    return {right.lower(): re.findall("`(.*?)`", row.replace("CLUSTER", "keyrange")) for right, row in rows.items()}


def refusal_of(table):
    for _ in range(100):
        try:
            table.put(b"tried", b"")
        except keyrange.UnavailableError as error:
            return str(error).lower()
        time.sleep(0.1)
    pytest.fail("NATS has not taken its new settings")


def test_nodes_and_clients_come_back_after_a_password_was_wrong_for_a_while(nats_server, tmp_path):
    with GuardedCluster(tmp_path) as cluster, cluster.connect(timeout=3) as store:
        table = store.tenant("a").table("t")
        cluster.change_user(password="mistyped")
        assert "authorization violation" in refusal_of(table)
        cluster.change_user()
        cluster.settle()
        table.put(b"k", b"v")
        assert table[b"k"] == b"v"
        assert "authorization violation" in (log := cluster.nodes["node-0"].log.read_text().lower())
        assert "sesame" not in log


@pytest.mark.parametrize("kept", ["keyrange.>", "_INBOX.>"])
def test_subscriptions_come_back_with_their_permission(nats_server, tmp_path, kept):
    with GuardedCluster(tmp_path) as cluster, cluster.connect(timeout=3) as store:
        table = store.tenant("a").table("t")
        cluster.change_user(permissions={"subscribe": [kept]})
        refusal_of(table)
        cluster.change_user()

        def works():
            with suppress(keyrange.UnavailableError):
                return table.setdefault(b"k", b"v") == b"v"

        eventually(works)


def test_large_values_pass_again_after_max_payload_was_lowered_for_a_while(nats_server, tmp_path):
    with GuardedCluster(tmp_path) as cluster, cluster.connect(timeout=3) as store:
        table, client, large = store.tenant("a").table("t"), store._link.client, os.urandom(200_000)

        def works():
            with suppress(keyrange.UnavailableError):
                table.put(b"k", large)
                return table[b"k"] == large

        def has_met_the_limit():
            works()
            return client.max_payload == 65536

        assert works()
        cluster.change({"max_payload": 65536})
        eventually(has_met_the_limit)
        cluster.change({"max_payload": 1 << 20})
        eventually(works)


def test_a_client_that_is_turned_away_knocks_less_often():
    steering, servers = Steering(Client(), DEFAULTS), [Server(urlparse("nats://127.0.0.1:1"))]
    steering.next_server(servers, {})
    assert steering.next_server(servers, {})[1] <= DEFAULTS["reconnect_time_wait"]
    steering.note_turned_away()
    assert steering.next_server(servers, {})[1] > 1


def test_the_documented_permissions_are_enough_and_a_missing_one_is_named(nats_server, tmp_path):
    permissions = documented_permissions()
    assert permissions.keys() == {"publish", "subscribe"}
    with GuardedCluster(tmp_path, permissions=permissions) as cluster, cluster.connect(timeout=5) as store:
        table = store.tenant("a").table("t")
        table.put(b"k", value := os.urandom(2 << 20))
        cluster.add_node("node-1")
        cluster.settle()
        assert table[b"k"] == value
        assert engine("backup", cluster._address_for(""), tmp_path / "saved").status == 0
        assert not any("violation" in each.log.read_text().lower() for each in cluster.servers)
        cluster.change_user(permissions={"publish": ["$JS.API.>", "_INBOX.>"]})
        assert "permissions violation for publish to" in refusal_of(table)


def test_a_client_leaves_a_frozen_server_for_one_that_was_announced_without_its_name(nats_server, tmp_path):
    class NamedCluster(LocalCluster):
        def urls_for(self, host):
            return [url.replace("127.0.0.1", "localhost") for url in super().urls_for(host)]

    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    settings, tls = {"tls": {"cert_file": str(pem), "key_file": str(key)}}, ssl.create_default_context(cafile=pem)
    with (
        NamedCluster(tmp_path, 1, 1, ("--tls-ca", pem), settings, tls=tls) as cluster,
        # With these, nats-py would not notice the frozen server by itself.
        keyrange.connect(cluster.urls_for("")[0], timeout=60, tls=tls, ping_interval=600) as store,
    ):
        table = store.tenant("a").table("t")
        table.put(b"k", b"before")
        cluster.servers[0].freeze()
        table.put(b"k", b"v")
        assert table[b"k"] == b"v"


@pytest.mark.parametrize("command", [("backups", "list"), ("rebuild", "nats://127.0.0.1:1")])
def test_an_address_in_the_place_of_a_folder_is_quoted_without_its_password(command):
    outcome = engine(*command, "nats://ada:open, sesame@127.0.0.1:1,nats://sesame@127.0.0.1:2")
    assert outcome.status == 1 and "127.0.0.1:2" in outcome.err and "sesame" not in outcome.err

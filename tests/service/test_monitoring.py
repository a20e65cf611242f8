"""/health and /metrics."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from stores import flip

import keyrange
from keyrange import Column, CorruptionError
from keyrange.service import create_app

HOST = """
import sys, keyrange, prometheus_client
from fastapi import FastAPI
from fastapi.testclient import TestClient
from keyrange.service import create_app

for name in "payroll", "keyrange_payroll":
    prometheus_client.Counter(name, "The host's own.").inc()
with keyrange.open(sys.argv[1]) as store:
    (host := FastAPI()).mount("/data", create_app(store))
    TestClient(host).get("/data/v1/usage")
    print(TestClient(host).get("/data/metrics").text)
"""


def sample(text, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])


def test_metrics_add_up_a_hosts_workers_and_leave_out_the_hosts_own(folder, tmp_path):
    (shared := tmp_path / "metrics").mkdir()
    environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(shared)}
    _, text = (subprocess.check_output([sys.executable, "-c", HOST, folder], env=environment, text=True) for _ in "12")
    assert "payroll" not in text and "keyrange_flushes_total" in text
    assert sample(text, 'keyrange_request_seconds_count{route="none",status="401"}') == 2


def test_metrics_have_the_stores_own_counts(client, local):
    for _ in range(2):
        client.put("/collections/places/records/1", json={})
        local.flush()
        text = client.get("http://host/data/metrics").text
        assert sample(text, "keyrange_flushes_total") == local.metrics()["flushes"] > 0
    assert all(f"keyrange_{name}_total " in text for name in local.metrics())


def test_health_counts_damage_names_nobody_and_stays_200(folder):
    with keyrange.open(folder) as store:
        store.tenant("victim").table("payroll").load((b"%d" % n, bytes(50)) for n in range(100))
        store.tenant("sound").create_collection("c", [Column("n", "int")])
        key = {"Authorization": f"Bearer {store.create_access_key('sound')}"}
        assert TestClient(create_app(store)).get("/health").json() == {"status": "ok"}
        file, offset, _ = store.tenant("victim").table("payroll").extents()[0]
    flip(Path(folder, file), offset + 20)
    with keyrange.open(folder) as store, TestClient(create_app(store)) as client:
        with pytest.raises(CorruptionError):
            list(store.tenant("victim").table("payroll").scan())
        health = client.get("/health")
        assert (health.status_code, health.json()) == (200, {"status": "degraded", "problems": {"damage": 1}})
        assert client.get("/v1/collections/c", headers=key).status_code == client.get("/metrics").status_code == 200
        store.close()
        assert client.get("/health").status_code == 503

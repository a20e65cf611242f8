"""Against `engine serve` itself."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from scale import rounds

from keyrange.tools.servers import serving


@pytest.fixture
def served(store, fill, tmp_path):
    fill(store.tenant("acme"))
    key, log = store.create_access_key("acme"), tmp_path / "serve.log"
    with serving(store.path, log, "--workers", 2, "--access-log") as address:
        yield address, key
    assert "/v1/" in log.read_text() and key.rpartition(".")[2] not in log.read_text()
    assert "Traceback" not in log.read_text()


def test_schemathesis_finds_no_server_error(served, tmp_path):
    address, key = served
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.collection" = "places"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}/openapi.json", "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {key}", "--checks", "not_a_server_error,status_code_conformance"]
    command += ["--phases", "examples,fuzzing", "--max-examples", str(rounds(15, 1000))]
    # Dropping the collection comes last, or the other routes would only ever say 404.
    for selection in "--exclude-operation-id-regex", "--include-operation-id-regex":
        run = subprocess.run([*command, selection, "^drop_col"], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-5000:]
    assert "keyrange_request_seconds_count" in httpx.get(f"{address}/metrics").text

import pytest
from commandline import engine

from keyrange.tools.bench import peers
from keyrange.tools.bench.results import Race

SMALL = "--rows", 2000, "--rounds", 1, "--shape", "user"


def test_every_suite_runs_and_cleans_up(tmp_path):
    results = engine("bench", *SMALL, "--folder", tmp_path, "--chart", tmp_path / "chart.svg", "--json").json["results"]
    (get,) = (result for result in results if result.get("work") == "Random get")
    assert set(get["medians"]) == {"keyrange", "LMDB", "RocksDB", "LevelDB", "SQLite"}
    assert any(result.get("name") == "Write amplification" and result["value"] > 1 for result in results)
    assert [path.name for path in tmp_path.iterdir()] == ["chart.svg"]
    assert "Random get" in (tmp_path / "chart.svg").read_text()


def test_a_peer_that_answers_differently_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(peers.Sqlite, "scan_up", lambda *_: [])
    outcome = engine("bench", "keyvalue", *SMALL, "--folder", tmp_path)
    assert outcome.status == 1 and "SQLite answered differently" in outcome.err


def test_the_ratio_is_to_the_fastest_peer():
    race = Race("get", "keys", {"keyrange": 2.0, "slow": 9.0, "fast": 2.5}, {}, 1.5)
    assert (race.fastest_peer, race.ratio, race.met) == ("fast", pytest.approx(1.25), False)

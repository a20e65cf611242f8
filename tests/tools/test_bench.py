import pytest
from commandline import engine

from keyrange.tools.bench import peers
from keyrange.tools.bench.results import Race
from keyrange.tools.bench.timing import DisagreementError
from keyrange.tools.bench.volumes import large, subjects

SMALL = "--rows", 2000, "--rounds", 1, "--shape", "user"


def test_every_suite_runs_and_cleans_up(tmp_path):
    results = engine("bench", *SMALL, "--folder", tmp_path, "--chart", tmp_path / "chart.svg", "--json").json["results"]
    (get,) = (result for result in results if result.get("work") == "Random get")
    assert set(get["medians"]) == {"keyrange", "LMDB", "RocksDB", "LevelDB", "SQLite"}
    figures = {result["name"]: result["value"] for result in results if "name" in result}
    assert figures["Write amplification"] > 1
    assert not any("descriptors" in name for name in figures)
    assert [path.name for path in tmp_path.iterdir()] == ["chart.svg"]
    assert "Random get" in (tmp_path / "chart.svg").read_text()


def test_the_large_table_runs_when_named_and_cleans_up(tmp_path):
    results = engine("bench", "volumes", "--part", "large", *SMALL, "--folder", tmp_path, "--json").json["results"]
    (memory,) = (result for result in results if "256 descriptors" in result["name"])
    assert memory["value"] > 0 and "RocksDB" in memory["detail"]
    assert not list(tmp_path.iterdir())
    assert engine("bench", "scale", "--part", "large").status == 2


def test_a_lost_overwrite_stops_the_large_run(tmp_path, monkeypatch):
    monkeypatch.setattr(subjects.Keyrange, "put_many", lambda *_: None)
    with pytest.raises(DisagreementError):
        large.live_through(subjects.Keyrange(tmp_path / "store", 1 << 16), 1000)


def test_a_peer_that_answers_differently_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(peers.Sqlite, "scan_up", lambda *_: [])
    outcome = engine("bench", "keyvalue", *SMALL, "--folder", tmp_path)
    assert outcome.status == 1 and "SQLite answered differently" in outcome.err


def test_the_ratio_is_to_the_fastest_peer():
    race = Race("get", "keys", {"keyrange": 2.0, "slow": 9.0, "fast": 2.5}, {}, 1.5)
    assert (race.fastest_peer, race.ratio, race.met) == ("fast", pytest.approx(1.25), False)

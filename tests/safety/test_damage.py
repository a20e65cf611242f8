import random
import shutil
import threading
import time
from pathlib import Path

import pytest
from children import in_child
from scale import rounds
from stores import contents, files_of, flip, lay_out, only, overwrite, rows, skip_syncs

import keyrange

TENANTS = [f"tenant{number:03d}" for number in range(90)]


def build(folder):
    """A keyfile, two segments, a sealed log, a live log, and a Table.meta of several pages."""
    with keyrange.open(folder, auto_compact=False, block_size=256) as store:
        tables = [store.tenant(name).table("t") for name in TENANTS]
        store.load((table, rows(100 if number < 3 else 2)) for number, table in enumerate(tables))
        store.compact()
        for table in tables[:40]:
            table.put_many(rows(3, b"second"))
        tables[0].delete_range(b"key000050", b"key000060")
        store.drop_tenant(TENANTS[-1])
        store.flush()
        tables[1].load(rows(40, b"loaded", start=80))
        for table in tables[:5]:
            table.put(b"sealed", b"yes")
        store._engine.writer.rotate()
        for table in tables[:8]:
            table.delete(b"key000001")
        before_last = contents(store)
        tables[2].put(b"last", b"frame")
        store._engine.upkeep.flush_sealed = lambda: None
        return contents(store), before_last


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage") / "store"
    truth, before_last = build(folder)
    files = files_of(folder)
    assert sorted(Path(name).suffix for name in files if name[0] == "0") == [
        ".keyfile",
        *[".log"] * 2,
        *[".segment"] * 2,
    ]
    return {name: data for name, data in files.items() if data}, truth, before_last


def harm(files, chance):
    name = chance.choice([*sorted(files), "Table.meta"])
    data = bytearray(files[name])
    used = len(data.rstrip(b"\0")) or len(data)
    if chance.random() < 0.2:
        size = chance.choice([0, chance.randrange(used), chance.randrange(used) // 4096 * 4096])
        return name, bytes(data[:size]), f"{name} cut to {size}"
    offset, bit = chance.randrange(used), chance.randrange(8)
    if name == "Table.meta" and chance.random() < 0.5:
        # LMDB's own structure is at the start of its pages.
        offset = offset // 4096 * 4096 + chance.randrange(160)
    data[offset] ^= 1 << bit
    return name, bytes(data), f"{name} flipped at {offset}, bit {bit}"


def read_everything(folder, allowed):
    """Whether it could all be read. Any answer that is given must be right."""
    whole = True
    try:
        with keyrange.open(folder, readonly=True) as store:
            for tenant in TENANTS:
                try:
                    table = store.tenant(tenant).table("t")
                    answer = list(table.scan())
                    assert len(table) == len(answer)
                    assert table.get_many([key for key, _ in answer]) == [value for _, value in answer]
                except keyrange.NotFoundError:
                    answer = None
                except keyrange.CorruptionError:
                    whole = False
                    continue
                assert answer in [state.get((tenant, "t")) for state in allowed], tenant
            assert store.tenants() == TENANTS[:-1]
            assert whole or store.verify().problems
    except keyrange.CorruptionError:
        return False
    return whole


def write_and_compact(folder, allowed):
    try:
        with keyrange.open(folder) as store:
            store.tenant("new").table("t").put(b"k", b"v")
            store.compact()
            assert contents(store) in [state | {("new", "t"): [(b"k", b"v")]} for state in allowed]
    except keyrange.CorruptionError:
        pass


def repair_and_read(folder, allowed):
    report = keyrange.repair(folder)
    with keyrange.open(folder) as store:
        assert store.verify().problems == []
        assert report.lost or contents(store) in allowed


def survive(folder, files, allowed):
    skip_syncs()
    results = []
    for use in read_everything, write_and_compact, repair_and_read:
        lay_out(folder, files)
        results.append(use(folder, allowed))
        shutil.rmtree(folder)
    return results[0]


@pytest.mark.parametrize("seed", range(rounds(4, 100)))
def test_flips_and_truncations_give_the_right_answer_or_an_error(original, folder, seed):
    files, truth, before_last = original
    newest_log = max(name for name in files if name.endswith(".log"))
    chance, readable = random.Random(seed), 0
    for _ in range(50):
        name, data, description = harm(files, chance)
        allowed = [truth, before_last] if name == newest_log else [truth]
        try:
            readable += in_child(survive, folder, files | {name: data}, allowed, seconds=20)
        except AssertionError as error:
            raise AssertionError(f"{description}: {error}") from None
    assert 0 < readable < 50


@pytest.mark.parametrize("suffix", [".keyfile", ".segment", ".log", ".meta"])
def test_a_missing_file_is_never_taken_for_an_empty_one(original, tmp_path, suffix):
    files, *_ = original
    for name in (name for name in files if name.endswith(suffix)):
        lay_out(tmp_path / name, {other: data for other, data in files.items() if other != name})
        with pytest.raises(keyrange.CorruptionError, match=name):
            keyrange.open(tmp_path / name)
        assert files.keys() - files_of(tmp_path / name).keys() == {name}


def test_every_byte_of_a_keyfile_is_under_a_checksum(folder):
    with keyrange.open(folder, block_size=64) as store:
        store.tenant("a").table("t").put_many([*rows(6), (b"large", bytes(150))])
        store.tenant("b").table("empty")
        store.compact()
    keyfile = only(folder, "*.keyfile")
    for offset in range(keyfile.stat().st_size):
        flip(keyfile, offset)
        try:
            with keyrange.open(folder, readonly=True) as store:
                assert store.verify().problems, offset
        except keyrange.CorruptionError:
            pass
        flip(keyfile, offset)


def test_damage_in_one_range_names_its_table_and_spares_the_others(folder):
    with keyrange.open(folder) as store:
        store.load((store.tenant(name).table("t"), rows(500)) for name in "abc")
        file, offset, _ = store.tenant("b").table("t").extents()[0]
    flip(Path(folder, file), offset + 700)
    with keyrange.open(folder) as store:
        assert [list(store.tenant(name).table("t").scan()) for name in "ac"] == [rows(500)] * 2
        with pytest.raises(keyrange.CorruptionError, match=f"{file}, tenant 'b', table 't'"):
            store.tenant("b").table("t").get(b"key000000")
        assert [problem[1:] for problem in store.verify().problems] == [(file, "b", "t")]
        store.tenant("b").table("t").delete_range(b"key000001", b"key000002")
        store.flush()


@pytest.mark.parametrize("how", ["cut", "zeroed"])
def test_a_torn_last_frame_is_wholly_absent(tmp_path, how):
    with keyrange.open(tmp_path / "store") as store:
        table = store.tenant("a").table("t")
        table.put_many(rows(3))
        start = 64 + store.stats().log_bytes
        table.put_many([(b"torn", b"1"), (b"torn too", b"2")])
    files = files_of(tmp_path / "store")
    log = files["000001.log"]
    for end in range(start, len(log.rstrip(b"\0"))):
        torn = log[:end] if how == "cut" else log[:end].ljust(len(log), b"\0")
        lay_out(tmp_path / str(end), files | {"000001.log": torn})
        with keyrange.open(tmp_path / str(end)) as store:
            store.tenant("a").table("t").put(b"next", b"")
        with keyrange.open(tmp_path / str(end)) as store:
            assert list(store.tenant("a").table("t").scan()) == [*rows(3), (b"next", b"")]


def test_damage_before_the_last_frame_raises_even_without_the_control_page(folder):
    with keyrange.open(folder) as store:
        for key, value in rows(3):
            store.tenant("a").table("t").put(key, value)
    log = only(folder, "*.log")
    overwrite(log, log.read_bytes().index(b"value1"), b"X")
    Path(folder, "control").unlink()
    with pytest.raises(keyrange.CorruptionError, match=log.name):
        keyrange.open(folder)


@pytest.mark.parametrize("failing", ["instance.upkeep.Upkeep.wake_mergers", "jobs.watching.WatchedJobQueue.wake"])
def test_an_opening_that_fails_leaves_no_thread_at_work(folder, monkeypatch, failing):
    ended = []

    def flush_until_stopped(upkeep):
        while not upkeep.stopped:
            time.sleep(0.001)
        ended.append(True)

    def damaged(*_):
        raise keyrange.CorruptionError("damaged")

    monkeypatch.setattr("keyrange.instance.upkeep.Upkeep.sealed_logs", lambda _: 1)
    monkeypatch.setattr("keyrange.instance.upkeep.Upkeep.flush_sealed", flush_until_stopped)
    monkeypatch.setattr(f"keyrange.{failing}", damaged)
    before = set(threading.enumerate())
    with pytest.raises(keyrange.CorruptionError):
        keyrange.open(folder)
    assert all(not thread.name.startswith("keyrange") or ended for thread in set(threading.enumerate()) - before)

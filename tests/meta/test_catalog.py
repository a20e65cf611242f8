import os
import struct

import lmdb
import pytest
from stores import files_of, only, overwrite, rows

import keyrange
from keyrange.keyfile.envelope import seal
from keyrange.meta import environment

ROW = b"\1at"


def edit_catalog(folder, edit):
    with (
        lmdb.open(os.path.join(folder, "Table.meta"), subdir=False, lib_version=0) as env,
        env.begin(write=True) as txn,
    ):
        return edit(txn)


def add_a_segment(folder):
    with keyrange.open(folder, auto_compact=False) as store:
        store.tenant("a").table("t").load(rows(3))


@pytest.mark.parametrize("fault", ["missing", "outdated", "altered"])
def test_a_wrong_row_is_noticed(folder, fault):
    add_a_segment(folder)
    old = edit_catalog(folder, lambda txn: txn.get(ROW))
    add_a_segment(folder)
    new = edit_catalog(folder, lambda txn: txn.get(ROW))
    wrong = {"outdated": old, "altered": bytes([new[0] ^ 1]) + new[1:]}
    edit_catalog(folder, lambda txn: txn.put(ROW, wrong[fault]) if fault in wrong else txn.delete(ROW))
    with keyrange.open(folder) as store:
        with pytest.raises(keyrange.CorruptionError, match=r"Table\.meta.*tenant 'a', table 't'"):
            store.tenant("a").table("t")
        assert [problem[1:] for problem in store.verify().problems] == [("Table.meta", "a", "t")]


def test_verify_finds_a_branch_that_leads_searches_astray(folder):
    with keyrange.open(folder) as store:
        store.load((store.tenant(f"tenant{number:03}").table("t"), rows(1)) for number in range(200))
    data = files_of(folder)["Table.meta"]
    for branch in (start for start in range(8192, len(data), 4096) if data[start + 10] == 1):
        first_key = branch + struct.unpack_from("<H", data, branch + 18)[0] + 8
        overwrite(only(folder, "Table.meta"), first_key + 1, b"T")
    with keyrange.open(folder, readonly=True) as store:
        assert [problem.file for problem in store.verify().problems] == ["Table.meta"]


def test_a_catalog_that_falls_back_a_commit_deletes_nothing(folder):
    add_a_segment(folder)
    old = files_of(folder)["Table.meta"]
    add_a_segment(folder)
    only(folder, "Table.meta").write_bytes(old)
    before = sorted(os.listdir(folder))
    with pytest.raises(keyrange.CorruptionError, match="fallen back"):
        keyrange.open(folder)
    assert sorted(os.listdir(folder)) == before


@pytest.mark.parametrize("pattern", ["Table.meta", "000002.segment", "*.log"])
def test_a_newer_format_is_refused_and_nothing_changes(folder, pattern):
    add_a_segment(folder)
    if pattern == "Table.meta":
        edit_catalog(folder, lambda txn: txn.put(b"\0", seal(struct.pack("<I", 3) + txn.get(b"\0")[4:-8], b"\0")))
    else:
        header = only(folder, pattern).read_bytes()[:56]
        overwrite(only(folder, pattern), 0, seal(header[:8] + struct.pack("<I", 3) + header[12:]))
    before = files_of(folder) | {"Table.meta-lock": None}
    for attempt in keyrange.open, keyrange.repair:
        with pytest.raises(keyrange.StorageError, match=r"has format 3.*upgrade keyrange"):
            attempt(folder)
    assert files_of(folder) | {"Table.meta-lock": None} == before


def test_the_map_grows_and_shrinking_catalogs_reopen(folder, monkeypatch):
    with keyrange.open(folder):
        pass
    monkeypatch.setattr(environment, "SPARE_MAP", 4096)
    for keep in 0, 1, 2900:
        with keyrange.open(folder, sync=False) as store:
            names = [f"{number:0150d}" for number in range(3000)]
            store.load((store.tenant(name).table("t"), rows(1)) for name in names)
            for name in names[keep:]:
                store.drop_tenant(name)
            store.flush()
        with keyrange.open(folder) as store:
            assert store.tenants() == names[:keep]
            assert store.verify().problems == []

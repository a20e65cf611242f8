"""The commands on tables with int and UUID keys, a ttl, compression or a class."""

import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from math import inf
from uuid import UUID

import pytest
from commandline import engine

import keyrange
from keyrange.tools.notation import Notation

ID = UUID("0f8fad5b-d9cb-469f-a165-70867728950e")
NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    now = [NOON.timestamp()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.fixture
def on_table(folder):
    return lambda verb, *rest, table="t": engine(verb, folder, "a", table, *rest)


@pytest.fixture
def load(on_table, tmp_path):
    def load_text(text, *options):
        (tmp_path / "file").write_text(text)
        return on_table("load", tmp_path / "file", *options, table="copy")

    return load_text


def test_negative_numbers_are_arguments_and_mistyped_options_are_not(on_table):
    assert on_table("put", -5, -1.5, "--keys", "int", "--values", "msgpack").status == 0
    on_table("put", "--json", 10, "-1e3")
    on_table("put", "--", -20, 0)
    assert on_table("get", -5).out == "-1.5\n"
    assert on_table("scan", "--start", -5).out == "-5\t-1.5\n10\t-1000.0\n"
    assert [on_table("put", -5, typo).status for typo in ("--jsno", "-x")] == [2, 2]
    on_table("delete", -5)
    on_table("delete", "--stop", -10)
    assert on_table("scan", "--json").json == {"key": 10, "value": -1000.0}


@pytest.mark.parametrize(("keys", "key"), [("int", 7), ("uuid", ID)])
def test_int_and_uuid_keys_have_no_prefix(on_table, keys, key):
    on_table("put", key, "v", "--keys", keys)
    for verb in "scan", "delete":
        assert f"--prefix does not work on {keys} keys" in on_table(verb, "--prefix", "0").err
    assert on_table("scan").out == f"{key}\tv\n"


@pytest.mark.parametrize(
    ("keys", "text", "key"), [("int", " +07 ", 7), ("uuid", f"{{{ID}}} ".upper(), ID), ("uuid", ID.hex, ID)]
)
def test_keys_are_read_as_people_spell_them(load, on_table, keys, text, key):
    assert "--skip" in load(f"id\tname\n{text}\tv\n", "--keys", keys).err
    assert "line 2: '1.0' is not" in load(f"{text}\tv\n1.0\tv\n", "--keys", keys).err
    load(f"{text}\tv\n", "--keys", keys)
    assert on_table("scan", table="copy").out == f"{key}\tv\n"


def test_a_typed_compressed_table_is_copied_by_a_scan_and_a_load(store, on_table, load):
    @dataclass
    class Invoice:
        total: Decimal
        sent: datetime
        scan: bytes

    invoices = {UUID(int=number): Invoice(Decimal("19.90"), NOON, b"\x1b" * 200) for number in range(300)}
    store.tenant("a").table("t", keys=UUID, values=Invoice, compress=True).load(invoices)
    assert on_table("get", UUID(int=1), "--json").json["value"]["total"] == "19.90"
    assert load(on_table("scan").out, "--keys", "uuid", "--values", "msgpack", "--compress").status == 0
    copy = store.tenant("a").table("copy", values=Invoice)
    assert copy.compress and dict(copy) == invoices


def test_rows_expire_when_they_are_told_to(on_table, clock):
    on_table("put", "usual", "v", "--ttl", "1h")
    for when in "90", "2030-01-31T15:00+01:00", "never":
        on_table("put", when, "v", "--expires", when)
    assert {row["key"]: row["expires"] for row in map(json.loads, on_table("scan", "--json").out.splitlines())} == {
        "usual": "2030-01-31T13:00:00+00:00",
        "90": "2030-01-31T12:01:30+00:00",
        "2030-01-31T15:00+01:00": "2030-01-31T14:00:00+00:00",
        "never": None,
    }
    clock[0] += 90
    assert on_table("get", "90").err == on_table("touch", "90").err == "error: there is no key 90\n"
    on_table("touch", "usual")
    assert on_table("get", "usual", "--expiry").out == "2030-01-31T13:01:30+00:00\n"
    on_table("touch", "usual", "--expires", "never")
    assert (on_table("get", "usual", "--expiry").out, on_table("get", "usual").out) == ("never\n", "v\n")


def test_a_copied_row_expires_with_its_original(store, on_table, load, clock):
    tokens = store.tenant("a").table("t", ttl=60)
    for key, ttl in (b"a", inf), (b"b", 5), (b"c", 100.000001):
        tokens.put(key, b"\t$expires=never", ttl)
    lines = on_table("scan", "--expiry").out
    clock[0] += 10
    status, _, warning = load(lines)
    assert status == 0 and "--ttl" in warning and store.tenant("a").table("copy")[b"a"] == b"\t$expires=never" * 2
    store.tenant("a").drop_table("copy")
    assert load(lines, "--ttl", "7d").status == 0
    copy = store.tenant("a").table("copy")
    assert dict(copy) == dict(tokens) and list(map(copy.expires, copy)) == [None, tokens.expires(b"c")]
    assert on_table("scan", "--limit", 1).out == "a\t\\x09$expires=never\n"


def test_a_row_that_expires_during_a_scan_is_not_shown_as_lasting(store, on_table, clock, monkeypatch):
    def slowly(notation, value):
        clock[0] += 3600
        return "v"

    store.tenant("a").table("t", ttl=60).put(b"k", b"v")
    monkeypatch.setattr(Notation, "show_value", slowly)
    assert on_table("scan", "--expiry").out == "k\tv\t$expires=2030-01-31T12:01:00+00:00\n"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a\tv\t$expires=never\nb\tv\t$expires=2030-01-31 12:00\n", "line 2: the expiry '2030-01-31 12:00' is not"),
        ("a\tv\nb\tv\t$expires=never\n", "line 2: this row has an expiry and the first has none"),
    ],
)
def test_a_bad_expiry_loads_nothing(store, load, lines, message):
    copy = store.tenant("a").table("copy", ttl=60)
    assert message in load(lines).err and not copy


@pytest.mark.parametrize("field", [" $Expires=2030-01-31T12:00:09Z ", '"$expires=2030-01-31T12:00:09Z"\t'])
def test_a_padded_or_quoted_expiry_is_not_taken_for_part_of_the_value(load, on_table, clock, field):
    load(f"a\tv\t{field}\nb\tv\n", "--ttl", "inf", "--expires", 5)
    assert on_table("scan", "--expiry", table="copy").out == (
        "a\tv\t$expires=2030-01-31T12:00:09+00:00\nb\tv\t$expires=2030-01-31T12:00:05+00:00\n"
    )


def test_increment_and_append(on_table, clock):
    assert on_table("increment", "k", "--ttl", 60, "--expires", 5).out == "1\n"
    assert on_table("increment", "k", "--by", -3, "--json").json == {"value": -2}
    assert on_table("increment", "k", "--by", 0.5).out == "-1.5\n"
    clock[0] += 5
    assert on_table("increment", "k").out == "1\n"
    assert on_table("append", -1, "--values", "msgpack", table="log").out == "1\n"
    on_table("delete", 1, table="log")
    assert on_table("append", "[]", "--json", table="log").json == {"key": 2}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("put plain k v --expires 5", 1, "--expires needs a table that was created with --ttl"),
        ("put new k v --expires 5", 1, "--expires needs a table that was created with --ttl"),
        ("touch plain k", 1, "--ttl"),
        ("put plain k v --ttl 5", 1, "no --ttl"),
        ("put plain k v --compress", 1, "no --compress"),
        ("put brief k v --ttl 5", 1, "--ttl 1h, which cannot be changed; --expires"),
        ("append plain v", 1, "--keys bytes, and this needs --keys int"),
        ("increment plain k", 1, "--values bytes, and this needs --values msgpack"),
        ("increment brief text", 1, "expected a number"),
        ("increment new k --by 19999999999999999999", 1, "2**64"),
        ("increment brief k --by nan", 2, "--by takes a number"),
        ("put new k v --ttl 0", 2, "--ttl takes"),
        ("put new k v --ttl 1month", 2, "--ttl takes"),
        ("put brief k v --expires 2030-01-31T12:00", 2, "with its zone"),
        ("put brief k v --expires 1900000000", 2, "Unix time"),
    ],
)
def test_a_refusal_names_flags_and_changes_nothing(folder, on_table, command, status, message):
    with keyrange.open(folder, sync=False) as store:
        tenant = store.tenant("a")
        plain, brief = tenant.table("plain"), tenant.table("brief", values="msgpack", ttl=3600)
        brief[b"text"] = "x"
        verb, table, *rest = command.split()
        outcome = on_table(verb, *rest, table=table)
        assert outcome.status == status and message in outcome.err
        assert (tenant.tables(), dict(plain), dict(brief)) == (["brief", "plain"], {}, {b"text": "x"})

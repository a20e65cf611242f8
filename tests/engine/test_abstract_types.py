"""One function, annotated once, takes a store, a tenant or a table of any kind."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
from sources import ROOT

import keyrange
from keyrange import AbstractStore, AbstractTable, AbstractTenant, Column, Quota

PROGRAM = """
import keyrange
from keyrange import AbstractStore, AbstractTable, AbstractTenant


def visit(table: AbstractTable) -> int:
    table.put("visits", table.setdefault("visits", 0) + 1)
    return int(table["visits"])


def greet(tenant: AbstractTenant) -> int:
    return visit(tenant.table("counts", keys="str", values="msgpack"))


def serve(store: AbstractStore) -> int:
    return greet(store.tenant("acme"))


def on_every_kind(address: str) -> None:
    for store in keyrange.open("a"), keyrange.open_sharded("b"), keyrange.connect(address):
        serve(store)
    serve(keyrange.open("a")), serve(keyrange.open_sharded("b")), serve(keyrange.connect(address))
    with keyrange.open("a").tenant("acme").transaction() as transaction:
        visit(transaction.table("counts"))
    as_released: keyrange.Table = keyrange.connect(address).tenant("acme").table("counts")
    serve(as_released)  # type: ignore[arg-type]
"""


def test_every_kind_implements_them(anywhere):
    program = {}
    exec(PROGRAM, program)
    assert [program["serve"](anywhere) for _ in range(2)] == [1, 2]
    tenant = anywhere.tenant("acme")
    for handle, kind in (anywhere, AbstractStore), (tenant, AbstractTenant), (tenant.table("counts"), AbstractTable):
        assert kind in type(handle).__mro__ and not type(handle).__abstractmethods__


def test_a_strict_type_checker_agrees():
    """Being strict, it would also object if the last line were no error."""
    done = subprocess.run([sys.executable, "-m", "mypy", "-c", PROGRAM], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_cluster_s_handles_have_all_the_methods_of_the_classes_they_count_as(connected):
    tenant = connected.tenant("acme")
    for handle, kind in (tenant, keyrange.Tenant), (tenant.table("t"), keyrange.Table):
        assert isinstance(handle, kind)
        assert [name for name in dir(kind) if not name.startswith("_") and name not in dir(handle)] == []


@pytest.mark.parametrize(("keys", "key"), [("bytes", b"\xff"), ("str", "é"), ("tuple", (None, 1.5, "a"))])
def test_atomic_calls_keep_none_apart_from_a_missing_row(acme, keys, key):
    table = acme.table("t", keys=keys, values="msgpack")
    assert table.setdefault(key) is None and table.setdefault(key, 5) is None
    assert table.pop(key, "missing") is None and table.pop(key, "missing") == "missing"
    table[key] = {1: [None]}
    assert table.popitem() == (key, {1: [None]}) and not table


def test_closing_shows_on_the_store_and_its_tenants(anywhere):
    tenant = anywhere.tenant("acme")
    tenant.check_access()
    assert not anywhere.closed
    anywhere.close()
    assert anywhere.closed
    with pytest.raises(keyrange.ClosedError):
        tenant.check_access()


def test_check_access_notices_a_key_revoked_through_another_opening(local):
    secret, other = local.create_access_key("acme"), local.create_access_key("acme")
    tenant = local.authenticate(secret)
    tenant.check_access()
    with (keyrange.open_sharded if keyrange.is_sharded(local.path) else keyrange.open)(local.path) as owner:
        owner.revoke_access_key(other)
        tenant.check_access()
        if isinstance(owner, keyrange.ShardedStore):
            before = owner.shard_of("acme")
            owner.reshard(1 if before else 16)
            assert owner.shard_of("acme") != before
            tenant.check_access()
        owner.revoke_access_key(secret)
    for _ in range(2):
        with pytest.raises(keyrange.NotFoundError, match="revoked"):
            tenant.check_access()


def test_a_search_may_block_under_a_quota_on_shapes_or_across_shards(sharded):
    acme, points = sharded.tenant("acme"), [Column("at", "point")]
    whole = acme.create_collection("whole", points)
    assert not whole.may_block
    assert acme.create_collection("shapes", [Column("area", "shape")]).may_block
    assert sharded.tenant("other").create_collection("spread", points, spread=True).may_block
    sharded.set_quota("acme", Quota(searches_per_second=5))
    assert whole.may_block


def test_a_column_checks_a_value_as_a_put_would():
    column = Column("code", "text", max_length=2)
    column.check("NO"), column.check(None)
    for value, problem in ("NOR", "limited to 2"), (47, "expected text"):
        with pytest.raises(keyrange.InvalidInputError, match=problem):
            column.check(value)


def test_an_export_is_verified_without_a_store(store, table, tmp_path):
    table[b"key"] = b"value"
    store.export_tenant("acme", path := tmp_path / "export")
    assert keyrange.verify_export(path) == "acme"
    path.write_bytes(path.read_bytes().replace(b"value", b"vague"))
    with pytest.raises(keyrange.CorruptionError):
        keyrange.verify_export(path)


def test_a_subclass_of_column_is_stored_as_a_plain_one(acme):
    @dataclass(frozen=True)
    class Labelled(Column):
        label: str = "Name"

    for _ in range(2):
        people = acme.create_collection("people", [Labelled("name", "text", search=True)], exist_ok=True)
        assert people.columns == [Column("name", "text", search=True)]

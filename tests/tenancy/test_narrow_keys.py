"""Access keys that expire, or are only for searching or for some collections. Hidden columns have their own file."""

import inspect
import pickle
from datetime import UTC, datetime, timedelta

import pytest
from commandline import engine

import keyrange
from keyrange import AbstractTenant, Collection, Column, InvalidInputError, NotFoundError, ReadOnlyError, Rights

COLUMNS = [Column("name", "text", search=True), Column("at", "point"), Column("cost", "int")]
BERLIN = {"name": "Berlin", "at": "u33db", "cost": 1}

# Arguments for every public method and property, so that a new one fails here until it is decided who may use it.
OF_TENANT = {
    **dict.fromkeys(["name", "rights", "jobs"]),
    **dict.fromkeys(["check_access", "count_request", "collections", "tables", "usage", "quota"], ()),
    **dict.fromkeys(["search_report", "cursor", "changes", "snapshot", "transaction"], ()),
    "collection": ("shops",),
    "table": ("notes",),
    "drop_table": ("notes",),
    "transact": (print,),
    "create_collection": ("shops", COLUMNS, True),
    "drop_collection": ("shops",),
}
OF_COLLECTION = {
    **dict.fromkeys(["name", "may_block", "columns", "first_defaults", "indexes", "published", "synonyms"]),
    **dict.fromkeys(["search", "count", "explain", "scan", "to_arrow", "reindex", "publish", "unpublish"], ()),
    **dict.fromkeys(["get", "source_version", "delete", "__contains__"], ("b",)),
    **dict.fromkeys(["get_many", "size_of", "delete_many"], (["b"],)),
    **dict.fromkeys(["put", "update"], ("b", {"name": "x"})),
    **dict.fromkeys(["put_many", "load"], ([("b", {})],)),
    **dict.fromkeys(["add_index", "drop_index"], (["name", "cost"],)),
    **dict.fromkeys(["alter_column", "drop_columns"], ("name",)),
    "__len__": (),
    "count_cells": (3,),
    "update_where": ({}, {"name": "x"}),
    "delete_where": ({},),
    "add_column": (Column("new", "int"),),
    "set_synonyms": ([],),
}
ANY_KEY = {"name", "rights", "check_access", "count_request", "collections", "collection"}
SEARCHING = {"name", "may_block", "columns", "indexes", "published", "synonyms", "search", "count", "count_cells"}
SEARCHING |= {"first_defaults", "size_of", "__len__"}
READING = SEARCHING | {"explain", "scan", "to_arrow", "get", "get_many", "source_version", "__contains__"}


@pytest.fixture(params=["plain", "sharded", "sharded spread", "connected", "connected spread"])
def filled(request):
    store = request.getfixturevalue(request.param.split()[0].replace("plain", "store"))
    acme = store.tenant("acme")
    acme.table("notes").put(b"k", b"v")
    for name in "shops", "staff":
        spread = request.param.endswith("spread")
        acme.create_collection(name, COLUMNS, spread=spread, indexes=[["name", "cost"]]).put("b", BERLIN)
    return store


def keyed(store, **rights):
    return store.authenticate(store.create_access_key("acme", **rights))


def allowed(handle, calls):
    names = set()
    for name, arguments in calls.items():
        try:
            found = getattr(handle, name)
            if arguments is not None:
                found(*arguments)
        except ReadOnlyError as error:
            assert "this access key may only" in str(error)
        else:
            names.add(name)
    return names


def error_of(call, *arguments):
    with pytest.raises(keyrange.Error) as raised:
        call(*arguments)
    return type(raised.value), str(raised.value)


def test_every_method_is_tried():
    for kind, calls in (AbstractTenant, OF_TENANT), (Collection, OF_COLLECTION):
        assert {name for name, _ in inspect.getmembers(kind) if not name.startswith("_")} <= calls.keys()


@pytest.mark.parametrize(
    ("rights", "expected"), [({"search_only": True}, SEARCHING), ({"columns": ["name", "at", "cost"]}, READING)]
)
def test_what_a_reading_key_may_do(filled, rights, expected):
    tenant = keyed(filled, **rights)
    assert tenant.rights.readonly
    assert isinstance(tenant, keyrange.Tenant)
    for each in tenant, pickle.loads(pickle.dumps(tenant)):
        assert allowed(each, OF_TENANT) == ANY_KEY
    shops = tenant.collection("shops")
    for each in shops, pickle.loads(pickle.dumps(shops)):
        assert allowed(each, OF_COLLECTION) == expected
    with pytest.raises(ReadOnlyError):
        filled.load([(shops, [("c", {})])])
    assert keyrange.parse_query("coffee in Berlin", shops).where.id == "b"


def test_a_hidden_columns_first_default_is_hidden_too(filled):
    shops = filled.tenant("acme").collection("shops")
    for name in "shown", "hidden":
        shops.add_column(Column(name, "text", default=name))
    assert keyed(filled, columns=["name", "shown"]).collection("shops").first_defaults == {
        "name": None,
        "shown": "shown",
    }


def test_a_key_for_some_collections(filled, tmp_path):
    tenant = pickle.loads(pickle.dumps(keyed(filled, collections=["shops", "later"])))
    assert tenant.rights == Rights(collections=("shops", "later"))
    assert tenant.collections() == ["shops"]
    calls = tenant.collection, tenant.drop_collection, lambda name: tenant.jobs.delete_where(name, {})
    hidden = [error_of(call, "staff") for call in calls] + [error_of(tenant.create_collection, "staff", COLUMNS)]
    filled.tenant("acme").drop_collection("staff")
    absent = error_of(filled.tenant("acme").collection, "staff")
    assert hidden == [absent] * 3 + [error_of(tenant.create_collection, "staff", COLUMNS)]
    assert hidden[-1][0] is ReadOnlyError

    (file := tmp_path / "rows.csv").write_text("id,cost\na,1\n")
    with pytest.raises(ReadOnlyError):
        keyrange.import_file(tenant, "staff", file)
    keyrange.import_file(tenant, "later", file)
    filled.load([(keyed(filled, collections=["shops"]).collection("shops"), [("c", {})])])
    assert (len(tenant.collection("later")), len(tenant.collection("shops"))) == (1, 2)
    spread = {"create_collection": ("later", COLUMNS[2:], True)}
    assert allowed(tenant, OF_TENANT | spread) == ANY_KEY | {"jobs", "create_collection", "drop_collection"}


def test_a_key_sees_only_its_collections_jobs(store):
    acme = store.tenant("acme")
    for name in "shops", "staff":
        acme.create_collection(name, COLUMNS)
    jobs = keyed(store, collections=["shops"]).jobs
    other, own = acme.jobs.upload("staff", [("b", BERLIN)]), jobs.upload("shops", [("b", BERLIN)])
    assert [job.id for job in jobs] == [jobs.get(own.id).id]
    assert error_of(jobs.get, other.id) == (NotFoundError, f"there is no job {other.id!r}")
    assert own.wait().status == other.wait().status == "done"
    with pytest.raises(ReadOnlyError):
        keyed(store, collections=["shops"], readonly=True).jobs.upload("shops", [])


def test_revoking_a_narrow_key_stops_its_handles(filled):
    tenant = filled.authenticate(secret := filled.create_access_key("acme", columns=["name"], collections=["shops"]))
    shops = tenant.collection("shops")
    assert shops.get("b") == {"name": "Berlin"}
    filled.revoke_access_key(secret)
    for call in shops.search, shops.reindex, tenant.collections, tenant.usage, lambda: tenant.collection("staff"):
        assert error_of(call) == (NotFoundError, "the access key has been revoked")


@pytest.mark.parametrize("filled", ["plain", "sharded", "sharded spread"], indirect=True)
def test_every_handle_stops_when_its_key_expires(filled, clock):
    filled.set_history("acme", 3600)
    secret = filled.create_access_key("acme", expires=timedelta(minutes=1))
    tenant, narrow = filled.authenticate(secret), keyed(filled, search_only=True, expires=timedelta(minutes=1))
    assert tenant.rights == Rights(expires=datetime.fromtimestamp(clock.now + 60, UTC))
    table, shops, whole = tenant.table("notes"), tenant.collection("shops"), tenant.create_collection("whole", COLUMNS)
    job = tenant.jobs.upload("whole", [])
    job.wait()
    snapshot, changes = tenant.snapshot(), tenant.changes()
    in_snapshot = snapshot.table("notes"), snapshot.collection("whole")
    copies = pickle.loads(pickle.dumps((tenant, table, shops, narrow)))
    calls = [
        lambda: filled.authenticate(secret),
        *(
            tenant.check_access,
            tenant.count_request,
            tenant.tables,
            tenant.snapshot,
            job.state,
            lambda: next(changes, None),
        ),
        *(lambda: tenant.table("notes"), lambda: tenant.collection("whole"), narrow.collection("shops").search),
        *(lambda: table.put(b"k", b"w"), lambda: table.get(b"k"), table.__len__, lambda: table.load([])),
        *(lambda: shops.put("c", {}), lambda: shops.get("b"), shops.search, lambda: whole.get("b"), whole.count),
        *(lambda: in_snapshot[0].get(b"k"), in_snapshot[1].search),
        *(copies[0].check_access, copies[1].__len__, copies[2].search, copies[3].collections),
    ]
    for call in calls:
        call()
    # Reads that follow no write are the ones that could be answered from what a handle has kept.
    table.get(b"k"), whole.get("b")
    clock.now += 60
    assert {error_of(call)[0] for call in calls} == {NotFoundError}


@pytest.mark.parametrize("write", ["table", "collection", "load"])
def test_a_write_cannot_end_after_its_key_has_expired(store, clock, write):
    tenant = keyed(store, expires=timedelta(minutes=1))
    notes, shops = tenant.table("notes"), tenant.create_collection("shops", COLUMNS)

    def rows():
        yield b"k", b"v"
        clock.now += 60

    def late(transaction):
        transaction.table("notes").put(b"k", b"v") if write == "table" else transaction.collection("shops").put(
            "b", BERLIN
        )
        clock.now += 60

    with pytest.raises(NotFoundError):
        notes.load(rows()) if write == "load" else tenant.transact(late)
    assert store.tenant("acme").usage().records == 0
    assert error_of(shops.count)[0] is NotFoundError


@pytest.mark.parametrize(
    ("rights", "error"),
    [
        ({"collections": "shops"}, TypeError),
        ({"columns": [1]}, TypeError),
        ({"search_only": "no"}, TypeError),
        ({"expires": 60}, TypeError),
        ({"collections": []}, InvalidInputError),
        ({"columns": []}, InvalidInputError),
        ({"columns": [""]}, InvalidInputError),
        ({"expires": datetime(2030, 1, 1)}, InvalidInputError),
        ({"expires": timedelta.max}, InvalidInputError),
    ],
)
def test_bad_rights_make_no_key(store, rights, error):
    with pytest.raises(error, match=next(iter(rights)).removesuffix("s")):
        store.create_access_key("acme", **rights)
    assert store.access_keys("acme") == []


def test_keys_are_listed_with_their_rights(store):
    past, far = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    assert keyed(store).rights == store.tenant("acme").rights == Rights()
    assert keyed(store, search_only=True, collections=["a", "b", "a"], columns=iter("c"), expires=far).rights.is_narrow
    assert error_of(store.authenticate, store.create_access_key("acme", expires=past))[0] is NotFoundError
    listed = pickle.loads(pickle.dumps(store.access_keys("acme")))
    assert [(len(key), key.readonly, key.search_only, key.collections, key.columns, key.expires) for key in listed] == [
        (4, False, False, None, None, None),
        (4, True, True, ("a", "b"), ("c",), far),
        (4, False, False, None, None, past),
    ]


def test_the_commands(store, folder):
    store.tenant("acme").table("notes")
    flags = "--search-only --collection a --collection b --column c --expires 2100-01-31T12:00:00Z".split()  # noqa: SIM905
    engine("tenant", "create-key", folder, "acme", *flags)
    engine("tenant", "create-key", folder, "acme", "--expires", "1h")
    first, second = engine("tenant", "keys", folder, "acme", "--json").json
    assert (first["search_only"], first["collections"], first["columns"]) == (True, ["a", "b"], ["c"])
    assert timedelta(minutes=59) < datetime.fromisoformat(second["expires"]) - datetime.now(UTC) <= timedelta(hours=1)
    assert "collections a, b; columns c; expires 2100-01-31 12:00 UTC" in engine("tenant", "keys", folder, "acme").out
    engine("tenant", "quota", folder, "acme", "--requests-per-second", "2.5")
    assert store.get_quota("acme").requests_per_second == 2.5


def test_a_listed_key_prints_its_restrictions_and_the_command_makes_no_dead_key(store, folder):
    store.create_access_key("acme", collections=["shops"])
    assert repr(store.access_keys("acme")[0]).endswith("label=None, collections=('shops',))")
    refused = engine("tenant", "create-key", folder, "acme", "--expires", "2020-01-01T00:00:00Z")
    assert refused.status == 2 and len(store.access_keys("acme")) == 1

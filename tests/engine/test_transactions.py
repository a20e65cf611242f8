import asyncio
import gc
import itertools
import signal
import weakref
from contextlib import suppress
from functools import partial

import pytest
from hostile import Interruption, at_line, call_apart, interrupt
from stores import rows

import keyrange

READS = {
    "get": lambda table: table.get(b"key000005"),
    "missing": lambda table: b"key000005+" in table,
    "get_many": lambda table: table.get_many([b"key000002", b"key000005"]),
    "scan": lambda table: list(table.scan(b"key000004", b"key000007")),
    "first": lambda table: list(table.scan(limit=2)),
    "last": lambda table: next(table.scan(reverse=True)),
    "count": lambda table: table.count(b"key000004", b"key000007"),
    "len": len,
}
WRITES = {
    "put 5": lambda table: table.put(b"key000005", b"changed"),
    "insert 5+": lambda table: table.put(b"key000005+", b"phantom"),
    "delete 1": lambda table: table.delete(b"key000001"),
    "delete 7 on": lambda table: table.delete_range(b"key000007"),
    "load": lambda table: table.load([(b"elsewhere", b"")]),
}
CONFLICTS = {
    "put 5": {"get", "get_many", "scan", "count", "len"},
    "insert 5+": {"missing", "scan", "count", "len"},
    "delete 1": {"first", "len"},
    "delete 7 on": {"last", "len"},
    "load": set(READS),
}


@pytest.fixture
def acme(store, table):
    table.put_many(rows(10))
    return store.tenant("acme")


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_exactly_the_changes_to_what_was_read_conflict(store, acme, table, write, rotated):
    conflicts = set()
    for name, read in READS.items():
        table.clear()
        table.put_many(rows(10))
        try:
            with acme.transaction() as transaction:
                read(transaction.table("events"))
                transaction.table("outcome").put(name.encode(), b"")
                WRITES[write](table)
                store.tenant("neighbour").table("events").put_many(rows(10))
                if rotated:
                    store.compact()
        except keyrange.ConflictError:
            conflicts.add(name)
    # With the load's marker flushed away unseen, the rows are compared, and only those that it changed conflict.
    assert conflicts == ({"first", "len"} if write == "load" and rotated else CONFLICTS[write])
    assert {key.decode() for key in acme.table("outcome")} == READS.keys() - conflicts


def test_blind_writes_never_conflict(acme, table):
    with acme.transaction() as transaction:
        transaction.table("events").put(b"k", b"last")
        table.put(b"k", b"first")
        assert table[b"k"] == b"first"
    assert table[b"k"] == b"last"


def test_write_skew_is_refused(acme):
    with pytest.raises(keyrange.ConflictError), acme.transaction() as outer:
        with acme.transaction() as inner:
            inner.table("events").put(b"key000001", inner.table("events")[b"key000002"])
        outer.table("events").put(b"key000002", outer.table("events")[b"key000001"])


@pytest.mark.parametrize("change", ["drop", "create", "same name", "read only"])
def test_other_conflicts(acme, table, change):
    with pytest.raises(keyrange.ConflictError), acme.transaction() as transaction:
        if change == "read only":
            transaction.table("events").get(b"k")
            table.put(b"k", b"")
        else:
            transaction.table("events").put(b"k", b"")
        if change == "drop":
            acme.drop_table("events")
        elif change in ("create", "same name"):
            transaction.tables() if change == "create" else transaction.table("new")
            acme.table("new")


def test_an_error_rolls_everything_back(acme, table):
    with pytest.raises(ZeroDivisionError), acme.transaction() as transaction:
        transaction.table("events").clear()
        transaction.table("new").put(b"k", b"%d" % (1 // len(transaction.table("events"))))
    assert (len(table), acme.tables()) == (10, ["events"])


def test_handles_end_with_their_block(acme):
    for begin in acme.snapshot, acme.transaction:
        with begin() as scope:
            table = scope.table("events")
            assert len(table) == 10
        for use in (table.get, table.delete, lambda _, scope=scope: scope.table("events")):
            with pytest.raises(keyrange.ClosedError):
                use(b"k")


def test_transact_retries_as_often_as_asked(acme, table):
    def contended(transaction):
        attempts.append(transaction.table("events").get(b"n"))
        if len(attempts) < 4:
            table.put(b"n", b"%d" % len(attempts))
        transaction.table("events").put(b"done", b"")
        return "result"

    attempts = []
    with pytest.raises(keyrange.ConflictError):
        acme.transact(contended, attempts=2)
    assert b"done" not in table
    assert acme.transact(contended) == "result"
    assert attempts == [None, b"1", b"2", b"3"]


def test_a_snapshot_is_frozen_and_creates_nothing(store, acme, table):
    with acme.snapshot() as view:
        store.drop_tenant("acme")
        acme.table("later")
        store.compact()
        assert (view.tables(), list(view.table("events").scan())) == (["events"], rows(10))
        with pytest.raises(keyrange.NotFoundError):
            view.table("later")
        with pytest.raises(keyrange.ReadOnlyError):
            view.table("events").pop(b"key000001")


async def write_later(transaction):
    transaction.table("events").put(b"later", b"")


async def stream_later(transaction):
    yield transaction.table("events").put(b"later", b"")


def generate_later(transaction):
    yield transaction.table("events").put(b"later", b"")


async def write_to_all(tables):
    for table in tables.values() if isinstance(tables, dict) else tables:
        table.put(b"later", b"")


class AsyncCallable:
    async def __call__(self, transaction):
        await write_later(transaction)


def write_and_defer(transaction):
    transaction.table("events").put(b"first", b"")
    return write_later(transaction)


class Repository:
    def __init__(self, transaction):
        self.events = transaction.table("events")
        self.events.put(b"first", b"")

    async def write_later(self):
        self.events.put(b"later", b"")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        write_later,
        stream_later,
        generate_later,
        AsyncCallable(),
        lambda each: write_later(each),
        write_and_defer,
        lambda each: Repository(each).write_later(),
        lambda each: asyncio.to_thread(each.table("events").put, b"later", b""),
        lambda each: write_to_all([each.table("events")]),
        lambda each: write_to_all({"events": each.table("events")}),
        lambda each: (each.table(name).put(b"later", b"") for name in ["events"]),
    ],
)
def test_a_function_that_would_run_later_is_refused(store, table, function):
    with pytest.raises(TypeError, match="only after the transaction had ended"):
        store.tenant("acme").transact(function)
    assert not table


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "wrap",
    [
        asyncio.create_task,
        asyncio.gather,
        lambda work: asyncio.wait_for(work, 5),
        lambda work: asyncio.create_task(asyncio.wait_for(work, 5)),
    ],
)
def test_a_function_that_leaves_its_work_to_asyncio_is_refused(store, table, wrap):
    async def handle_a_request():
        with pytest.raises(TypeError, match="only after the transaction had ended"):
            store.tenant("acme").transact(lambda each: wrap(write_and_defer(each)))
        await store.tenant("acme").transact(lambda _: asyncio.create_task(asyncio.sleep(0)))

    asyncio.run(handle_a_request())
    gc.collect()
    assert not table


def test_a_function_that_has_done_its_work_may_return_anything(store, table):
    async def notify():
        return "sent"

    acme = store.tenant("acme")
    assert asyncio.run(acme.transact(lambda each: each.table("events").put(b"k", b"") or notify())) == "sent"
    assert list(acme.transact(lambda each: (key for key in list(each.table("events"))))) == [b"k"]
    assert asyncio.run(acme.transact(lambda each: each.table("events")[b"k"] or notify())) == "sent"


def test_a_generator_that_only_shapes_what_was_read_may_be_returned(store, table):
    class Names:
        encoding = "ascii"

        def read(self, transaction):
            self.transaction = transaction
            return (key.decode(self.encoding) for key in list(transaction.table("events")))

    class Proxy:
        __slots__ = ()

        def __getattr__(self, name):
            return {"size": 1}[name]

    def size_of(proxy):
        yield proxy.size

    table.put(b"k", b"")
    assert list(store.tenant("acme").transact(Names().read)) == ["k"]
    assert list(store.tenant("acme").transact(lambda _: size_of(Proxy()))) == [1]


def test_an_object_that_keeps_its_transaction_may_return_work_that_does_not_use_it(store, table):
    class Service:
        def run(self, transaction, afterwards):
            self.transaction = transaction
            return afterwards(list(transaction.table("events")))

        def shape(self, keys):
            yield from keys

        async def notify(self, keys):
            return keys

    class Proxy:
        __module__ = property(lambda _: "elsewhere")

    def render(context):
        yield from context["keys"]

    def labelled(transaction):
        events = transaction.table("events")
        return ((events.name, key) for key in list(events))

    table.put(b"k", b"")
    acme, service = store.tenant("acme"), Service()
    assert list(acme.transact(partial(service.run, afterwards=service.shape))) == [b"k"]
    assert asyncio.run(acme.transact(partial(service.run, afterwards=service.notify))) == [b"k"]
    assert list(acme.transact(labelled)) == [("events", b"k")]
    assert list(acme.transact(lambda each: render({"transaction": each, "keys": list(each.table("events"))}))) == [b"k"]
    assert len(list(acme.transact(lambda _: service.shape([Proxy()])))) == 1


def test_a_helper_that_shares_a_decorator_with_a_handler_is_not_taken_for_it(store, table):
    def logged(function):
        return lambda *given: function(*given)

    acme, before = store.tenant("acme"), signal.signal(signal.SIGUSR1, logged(print))
    helper = logged(lambda _: acme.transact(lambda inner: inner.table("events").put(b"inner", b"")))
    try:
        with pytest.raises(keyrange.InvalidInputError, match="cannot run inside"):
            acme.transact(helper)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not table


@pytest.mark.parametrize("inner", ["transact", "transaction", "another opening", "by way of another tenant"])
def test_a_transaction_inside_transact_is_refused(local, inner):
    def add(transaction):
        counter = transaction.table("counter", values="msgpack")
        counter[b""] = counter.get(b"", 0) + 1

    def outer(transaction):
        add(transaction)
        if inner == "transaction":
            with acme.transaction() as second_transaction:
                add(second_transaction)
        elif inner == "by way of another tenant":
            local.tenant("other").transact(lambda _: acme.transact(add))
        else:
            (acme if inner == "transact" else second.tenant("acme")).transact(add)

    acme, opener = local.tenant("acme"), keyrange.open if type(local) is keyrange.Store else keyrange.open_sharded
    with opener(local.path) as second, pytest.raises(keyrange.InvalidInputError, match="cannot run inside"):
        acme.transact(outer)
    assert acme.tables() == []
    acme.transact(lambda transaction: (add(transaction), local.tenant("other").transact(add)))
    assert acme.table("counter")[b""] == local.tenant("other").table("counter")[b""] == 1


def test_a_transaction_inside_transact_may_read(store, table):
    def read_apart(_):
        with store.tenant("acme").transaction() as inner:
            return inner.table("events")[b"k"]

    table.put(b"k", b"v")
    assert store.tenant("acme").transact(read_apart) == b"v"
    acme = store.tenant("acme")
    assert acme.transact(lambda _: acme.transact(lambda inner: inner.table("events")[b"k"])) == b"v"
    assert acme.transact(lambda _: acme.transact(lambda inner: inner.table("new").get(b"k", b"none"))) == b"none"


@pytest.mark.parametrize(
    "intruder", ["handler", "handler that deletes", "__del__", "weakref.finalize", "weakref.ref", "generator"]
)
def test_a_handler_or_finalizer_that_interrupts_transact_may_transact(store, table, intruder):
    def write(*_):
        acme.transact(lambda inner: inner.table("events").put(b"intruder", b""))

    def outer(transaction):
        transaction.table("events").put(b"outer", b"")
        if intruder.startswith("handler"):
            signal.raise_signal(signal.SIGUSR1)
        elif intruder == "__del__":
            type("Doomed", (), {"__del__": __del__})()
        elif intruder == "generator":
            next(write_in_the_end())
        elif intruder == "weakref.ref":
            doomed = set()
            reference = weakref.ref(doomed, write)
            del doomed
            assert reference() is None
        else:
            weakref.finalize(set(), write)

    def write_in_the_end():
        try:
            yield
        finally:
            write()

    def delete_arguments(number, frame):
        del number, frame
        write()

    def __del__(_):
        write()

    handler = write if intruder == "handler" else partial(delete_arguments)
    acme, before = store.tenant("acme"), signal.signal(signal.SIGUSR1, handler)
    try:
        acme.transact(outer)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert list(table) == [b"intruder", b"outer"]


@pytest.mark.parametrize("kind", ["table", "collection"])
def test_a_transaction_that_carries_on_after_an_interruption_commits_no_half_of_a_write(store, kind):
    acme = store.tenant("acme")
    acme.create_collection("c", [keyrange.Column("t", "text", search=True)])
    acme.table("t", keys="str", values="msgpack")

    def of(tenant):
        return tenant.table("t") if kind == "table" else tenant.collection("c")

    for number in itertools.count():
        id = str(number)
        with suppress(keyrange.ClosedError), acme.transaction() as transaction:
            target = of(transaction)
            with suppress(Interruption), at_line(number, interrupt) as struck:
                call_apart(partial(target.put, id, {"t": "word"}))
            inside = target.get(id)
        assert of(acme).get(id) in (inside, None)
        if not struck:
            break
    assert number > (5 if kind == "collection" else 1) and store.verify().problems == []


def test_closing_the_store_at_any_line_of_a_commit_ends_it_whole_or_with_closed_error(folder):
    def commit(transaction):
        with transaction:
            pass

    for number in itertools.count():
        key, committed = b"%d" % number, False
        with keyrange.open(folder, sync=False) as store:
            transaction = store.tenant("acme").transaction()
            for name in "ab":
                transaction.table(name).put(key, b"")
            with suppress(keyrange.ClosedError), at_line(number, store.close) as struck:
                call_apart(partial(commit, transaction))
                committed = True
        with keyrange.open(folder, sync=False) as store:
            found = {key in store.tenant("acme").table(name) for name in "ab"}
        assert found == {True} or (found == {False} and not committed)
        if not struck:
            break
    assert number > 5

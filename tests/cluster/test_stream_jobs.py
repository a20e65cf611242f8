"""Jobs and changes of columns on replicas without NATS, which must come out the same wherever they crash."""

import errno
import itertools
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from scale import rounds
from streams import ACME, MILLION, START, Stream

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, QuotaExceededError
from keyrange.cluster.client import jobs as client_jobs
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.tenant import RemoteTenant
from keyrange.cluster.node.duties import stepping
from keyrange.cluster.node.operations.jobs import FORGOTTEN_SECONDS, SILENT_SECONDS
from keyrange.cluster.node.replica import TOO_LARGE
from keyrange.cluster.node.state import State
from keyrange.cluster.replicastatus import SERVING
from keyrange.indexing import changes
from keyrange.indexing.writing import Writing
from keyrange.jobs import ledger, steps
from keyrange.jobs.queue import JobQueue
from keyrange.meta.names import DEFINITION, RECORDS, STATE, tenant_prefix
from keyrange.records import wire
from keyrange.records.members import collection_start
from keyrange.tables.live import LiveScope

COLUMNS = [Column("n", "int"), Column("code", "text", unique=True), Column("note", "text")]


def numbered(count):
    return ((f"{n:06}", {"n": n, "note": f"note {n % 7}"}) for n in range(count))


@pytest.fixture
def stream(tmp_path, monkeypatch):
    stream = Stream(State(str(tmp_path / "first"), "salt"))
    stream.link.piece_size, stream.proposed = MILLION, []
    monkeypatch.setattr(stepping, "monotonic", lambda: stream.seconds)
    stream.things = stream.acme.create_collection("things", COLUMNS)
    yield stream
    stream.state.store.close()


def stepper_of(stream, node="a"):
    def propose(operation, prefix, *arguments):
        stream.proposed.append((node, operation, prefix))
        return Address(stream, prefix).write(operation, *arguments)

    feed = SimpleNamespace(now=stream.now)
    replica = SimpleNamespace(state=stream.state, status=SERVING, propose=propose, feed=feed)
    return stepping.Stepper(replica, stream.state, node, ["a", "b", "c"], threading.Event())


def run_jobs(stream):
    stepper = stepper_of(stream)
    while stepper.give_turns():
        pass
    return stepper


def stored(state):
    """The rows of the tenant that every replica must have byte for byte."""
    scope, rows = state.scope(ACME).snapshot(), {}
    for key in scope.table_keys():
        table = scope.open_raw(key, scope.identity(key))
        if key.endswith(STATE):
            rows[key] = table.get(DEFINITION)
        elif key.endswith(RECORDS) or key.startswith((ACME + ledger.JOBS, ACME + ledger.UPLOAD)):
            rows[key] = list(table.scan())
        else:
            rows[key] = None
    return rows


class Killed(BaseException):
    pass


def replayed(stream, folder, monkeypatch, fault, commit):
    """A replica that met `fault` just after the given commit of each message, and was then opened again."""
    atomic, commits, strikes = LiveScope.atomic, iter(()), 0

    def faulty(scope, function):
        result = atomic(scope, function)
        if threading.current_thread() is threading.main_thread() and next(commits, None) == commit:
            raise fault
        return result

    with monkeypatch.context() as patch:
        patch.setattr(LiveScope, "atomic", faulty)
        state = State(str(folder), "salt")
        for message, expected in zip(stream.messages, stream.outcomes, strict=True):
            commits, sequence = itertools.count(), state.applied + 1
            try:
                outcome = state.apply(*message)
            except type(fault):
                commits, strikes = iter(()), strikes + 1
                state.store.close()
                state = State(str(folder), "salt")
                outcome = state.apply(*message) if state.applied < sequence else None
            commits = iter(())
            assert outcome in (None, expected)
    return state, strikes


def require_same_after_faults(stream, tmp_path, monkeypatch, fault):
    for commit in itertools.count():
        state, strikes = replayed(stream, tmp_path / f"replica {commit}", monkeypatch, fault, commit)
        with state.store as store:
            assert stored(state) == stored(stream.state) and store.verify().problems == []
            has_jobs = any(each["status"] in ledger.UNFINISHED for each in ledger.entries(state.scope(ACME)))
            assert not has_jobs or ACME in JobQueue(state.engine, state.engine).entries()
        if not strikes:
            return commit


FAULTS = pytest.mark.parametrize("fault", [Killed(), keyrange.StorageError(errno.ENOSPC, "full")], ids=["kill", "disk"])


@FAULTS
def test_replicas_have_the_same_jobs_wherever_they_fail(stream, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(client_jobs, "PART_ROWS", 100)
    jobs, clashing = stream.acme.jobs, [("x", {"code": "c"}), ("y", {"code": "c"}), ("z", {"n": object()})]
    jobs.upload("things", itertools.chain(numbered(rounds(250, 3000)), clashing))
    jobs.update_where("things", {"n": {"lt": 10}}, {"note": "low"})
    jobs.add_index("things", "note", "unique")
    jobs.add_index("things", "n")
    jobs.delete_where("things", {"n": {"gte": 200}})
    jobs.drop_columns("things", "code")
    run_jobs(stream)
    stream.seconds += 1
    jobs.add_index("things", "note", "search")
    stepper_of(stream).give_turns()
    jobs.upload("things", numbered(3))
    assert [job.status for job in jobs] == ["done", "done", "failed", "done", "done", "done", "running", "queued"]
    assert next(iter(jobs)).state().finished.timestamp() == START
    assert require_same_after_faults(stream, tmp_path, monkeypatch, fault) >= 2


@FAULTS
def test_a_change_of_columns_comes_out_the_same_wherever_it_is_cut_off(stream, tmp_path, monkeypatch, fault):
    things = stream.things
    things.put_many(numbered(30))
    with pytest.raises(keyrange.UniqueError):
        things.add_column(Column("same", "int", default=1, unique=True))
    things.add_column(Column("size", "int", default=2, index=True))
    things.add_index(["n", "size"])
    things.reindex()
    things.drop_columns("size")
    things.add_column(Column("last", "int"))
    things.put("new", {"last": 5})
    assert require_same_after_faults(stream, tmp_path, monkeypatch, fault) >= 3


def test_a_change_of_columns_is_refused_while_a_job_has_one_under_way(stream):
    stream.things.put_many(numbered(5))
    job = stream.acme.jobs.add_index("things", "n")
    stepper_of(stream).give_turns()
    with pytest.raises(keyrange.ConflictError, match="being changed"):
        things = stream.address.of("things", stream.address.read("find_collection", "things"))
        things.write("change_columns", COLUMNS, COLUMNS[:1], False)
    stream.things.load([("late", {"n": 1})])
    run_jobs(stream)
    assert job.status == "done" and stream.things.count(where={"n": 1}) == 2


def test_a_change_that_nobody_works_on_is_finished_only_by_a_message(stream, monkeypatch):
    stream.things.put_many(numbered(5))
    start, edit = collection_start(ACME, "things"), changes.altering("note", {"index": True})
    stream.state.scope(ACME).atomic(lambda scope: changes.begin(Writing(scope, start), edit))
    upkeep = stream.state.engine.upkeep
    in_background = upkeep.in_background
    monkeypatch.setattr(
        type(upkeep),
        "in_background",
        lambda _, kind, *rest: rest[-1]() if "build" in kind else in_background(kind, *rest),
    )
    stream.things.load([("late", {"n": 1})])
    assert stream.things.columns == COLUMNS
    job = stream.acme.jobs.add_index("things", "n")
    run_jobs(stream)
    run_jobs(stream)
    assert job.status == "done" and [column.index for column in stream.things.columns] == [True, False, True]


def test_tenants_take_turns_and_then_nothing_is_published(stream):
    other = RemoteTenant([stream], Address(stream, tenant_prefix("other")))
    other.create_collection("things", COLUMNS)
    jobs = stream.acme.jobs.upload("things", numbered(3000)), other.jobs.upload("things", numbered(1000))
    stepper = run_jobs(stream)
    assert [prefix for *_, prefix in stream.proposed[:6]] == [ACME, tenant_prefix("other")] * 3
    assert [job.state().applied for job in jobs] == [3000, 1000] and not stepper.has_work()


def test_steps_are_smaller_while_others_write(stream):
    job, stepper = stream.acme.jobs.upload("things", numbered(2000)), stepper_of(stream)

    def step():
        before = job.state().applied
        stepper.give_turns()
        return job.state().applied - before

    assert step() == 500
    stream.things.put("live", {})
    step()
    assert step() == 100
    stream.seconds += 1
    assert step() == 500


def test_the_other_holders_step_in_one_after_another(stream):
    job = stream.acme.jobs.upload("things", numbered(3000))
    first, second, third = (stepper_of(stream, node) for node in "abc")
    for _ in range(2):
        assert [each.give_turns() for each in (first, second, third)] == [True, False, False]
        stream.seconds += stepping.PATIENCE_SECONDS - 1
    stream.seconds += 2
    assert [each.give_turns() for each in (third, second, second, first, third)] == [False, True, True, False, False]
    while second.give_turns():
        pass
    for node in "ab":
        stream.address.write("step_job", job.id, 100, node)
    assert (job.status, job.state().applied, len(stream.things)) == ("done", 3000, 3000)


def test_a_job_that_cannot_go_on_fails_and_the_next_one_runs(stream):
    stream.address.write("set_quota", {"max_records": 10})
    stream.things.put_many(numbered(8))
    with pytest.raises(QuotaExceededError, match="max_records"):
        stream.acme.jobs.upload("things", numbered(11))
    too_many = stream.acme.jobs.upload("things", [(name, {}) for name in "abc"])
    emptying = stream.acme.jobs.delete_where("things", {})
    run_jobs(stream)
    assert (too_many.status, "max_records" in too_many.state().error) == ("failed", True)
    assert emptying.state().applied == 8


def test_a_job_waits_for_its_tenants_rate(stream):
    stream.address.write("set_quota", {"writes_per_second": 20})
    job, stepper = stream.acme.jobs.upload("things", numbered(200)), stepper_of(stream)
    while job.status in ledger.UNFINISHED:
        if not stepper.give_turns():
            stream.seconds += 0.1
    assert (job.status, job.state().applied) == ("done", 200)
    # Each of the twenty steps is refused once at most.
    assert 8 < stream.seconds - START < 12 and len(stream.proposed) <= 41


def test_a_step_that_the_replicas_give_up_fails_its_job(stream, monkeypatch):
    job, apply = stream.acme.jobs.upload("things", numbered(5)), stream.state.apply

    def out_of_memory(*_):
        raise MemoryError

    def apply_or_give_up(*message):
        try:
            return apply(*message)
        except MemoryError:
            return stream.state.give_up(*message, InvalidInputError(TOO_LARGE))

    monkeypatch.setattr(steps, "pass_uploaded", out_of_memory)
    monkeypatch.setattr(stream.state, "apply", apply_or_give_up)
    run_jobs(stream)
    assert (job.status, job.state().error) == ("failed", TOO_LARGE) and len(stream.things) == 0


def test_a_late_step_does_not_bring_a_dropped_tenant_back(stream):
    stream.acme.jobs.upload("things", numbered(2000))
    (stepper := stepper_of(stream)).give_turns()
    stream.address.write("drop_tenant")
    while stepper.has_work():
        stepper.give_turns()
    assert stream.state.store.tenants() == []


def test_a_tenant_stays_in_the_queue_while_its_job_is_being_stored(stream, monkeypatch):
    put, stepper = JobQueue.put, stepper_of(stream)
    monkeypatch.setattr(JobQueue, "put", lambda *arguments: (put(*arguments), stepper.give_turns()))
    job = stream.acme.jobs.delete_where("things", {})
    run_jobs(stream)
    assert job.status == "done"


def die_in_upload(stream, monkeypatch):
    def dying():
        yield from numbered(2)
        patch.setattr(Address, "write", lambda *_: None)
        raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(client_jobs, "PART_ROWS", 1)
        stream.acme.jobs.upload("things", dying())


def test_uploads_of_dead_clients_give_way_and_are_forgotten(stream, monkeypatch):
    jobs = stream.acme.jobs
    for _ in range(16):
        die_in_upload(stream, monkeypatch)
    with pytest.raises(QuotaExceededError, match="16 unfinished"):
        jobs.delete_where("things", {})
    assert {job.status for job in jobs} == {"receiving"}
    stream.seconds += SILENT_SECONDS + 1
    assert list(jobs) == []
    job = jobs.upload("things", [("a", {})])
    die_in_upload(stream, monkeypatch)
    stepper = run_jobs(stream)
    assert job.status == "done" and stepper.has_work() and len(stream.things) == 1
    stream.seconds += FORGOTTEN_SECONDS + 1
    stepper.give_turns()
    assert [key for key in stored(stream.state) if ledger.UPLOAD in key] == []


def test_a_slow_upload_goes_on_while_there_is_room(stream, monkeypatch):
    def slowly():
        for row in numbered(3):
            yield row
            stream.seconds += 10 * SILENT_SECONDS
            stream.acme.jobs.delete_where("things", {"n": -1})
            run_jobs(stream)

    monkeypatch.setattr(client_jobs, "PART_ROWS", 1)
    job = stream.acme.jobs.upload("things", slowly())
    run_jobs(stream)
    assert job.state().applied == 3


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize("mishap", ["error", "cancel", "replace"])
def test_an_upload_that_breaks_off_leaves_nothing_to_run(stream, monkeypatch, mishap, rows):
    def breaking():
        yield from numbered(rows)
        if mishap == "error":
            raise NotFoundError("the source")
        if mishap == "replace" or not any(job.cancel() for job in stream.acme.jobs):
            stream.acme.drop_collection("things")
            stream.acme.create_collection("things", COLUMNS[::-1])
        yield "last", {"n": 1}

    monkeypatch.setattr(client_jobs, "PART_ROWS", 2)
    with ExitStack() as expected:
        if (mishap, rows) != ("replace", 5):
            expected.enter_context(pytest.raises(NotFoundError))
        stream.acme.jobs.upload("things", breaking())
    assert not run_jobs(stream).has_work() and len(stream.acme.collection("things")) == 0
    assert {job.status for job in stream.acme.jobs} <= {"cancelled", "failed"}


def test_uploads_that_wait_are_held_to_the_quota(stream):
    stream.address.write("set_quota", {"max_bytes": 1 << 20})
    rows = [(str(n), {"note": "x" * 1000}) for n in range(900)]
    with pytest.raises(QuotaExceededError) as refusal:
        for _ in range(16):
            stream.acme.jobs.upload("things", rows)
    assert refusal.value.quota == "unfinished_job_bytes" and {job.status for job in stream.acme.jobs} == {"queued"}


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("export", []),
        ("delete_where", [{"n": {"near": 1}}, None]),
        ("update_where", [{}, {}, "more"]),
        ("add_index", ["n", {"sorted": True}]),
    ],
)
def test_a_replica_stops_at_a_job_from_a_later_release(stream, kind, arguments):
    with pytest.raises(InvalidInputError, match="unknown"):
        client_jobs.RemoteJobBackend(stream.address).submit("id", kind, "things", wire.pack(arguments))
    with pytest.raises(keyrange.StorageError, match="later release"):
        stream.address.write("submit_job", "id", kind, "things", wire.pack(arguments))

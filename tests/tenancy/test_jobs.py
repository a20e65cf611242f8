import errno
import itertools
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest
from children import Child, eventually, paused_in
from hostile import Interruption, at_line, call_apart, interrupt
from scale import rounds

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Point, QuotaExceededError
from keyrange.jobs import runner, steps
from keyrange.jobs.watching import WatchedJobQueue

COLUMNS = [Column("n", "int"), Column("code", "text", unique=True), Column("at", "point")]


def numbered(count):
    return ((f"{n:06}", {"n": n}) for n in range(count))


@pytest.fixture
def idle(folder):
    """A store that does not run its jobs."""
    with keyrange.open(folder, sync=False, run_jobs=False) as opened:
        for name in "acme", "other":
            opened.tenant(name).create_collection("things", COLUMNS)
        yield opened


def run_all(store):
    with keyrange.open(store.path, sync=False) as running:
        return [job.wait(60) for name in running.tenants() for job in running.tenant(name).jobs]


def test_each_kind_of_job_does_its_work(acme):
    things, here = acme.create_collection("things", COLUMNS), Point(lat=1, lon=2)
    jobs = [
        acme.jobs.upload("things", numbered(1500)),
        acme.jobs.delete_where("things", {"n": {"gte": 700}}),
        acme.jobs.update_where("things", {"n": {"in": {1, 2, 900}}}, {"at": here}),
        acme.jobs.add_index("things", "n"),
        acme.jobs.drop_columns("things", "code"),
    ]
    assert [(job.wait(60).status, job.state().applied, job.progress) for job in jobs] == [
        ("done", applied, 1.0) for applied in (1500, 800, 2, 0, 0)
    ]
    assert things.columns == [Column("n", "int", index=True), Column("at", "point")]
    assert [hit.id for hit in things.search(near=here)] == ["000001", "000002"]
    assert acme.usage().records == things.count(where={"n": {"lt": 9999}}) == 700
    assert [job.id for job in acme.jobs] == [job.id for job in jobs] and acme.tables() == []


def test_bad_rows_are_listed_and_the_rest_applied(acme):
    things = acme.create_collection("things", COLUMNS)
    rows = [("a", {"code": "x"}), ("b", {"n": "one"}), ("c", {"code": "x"}), (4, {}), ("e", {})]
    state = acme.jobs.upload("things", rows).wait(60)
    assert (state.status, state.applied, state.rejected, state.processed) == ("done", 2, 3, 5)
    assert sorted((error.row, error.id) for error in state.errors) == [(1, "b"), (2, "c"), (3, "4")]
    assert [id for id, _ in things.scan()] == ["a", "e"]


def test_a_job_that_cannot_work_says_why(idle):
    acme = idle.tenant("acme")
    acme.collection("things").put_many({"a": {"n": 1}, "b": {"n": 1}})
    for call in lambda: acme.jobs.delete_where("things", {"x": 1}), lambda: acme.jobs.add_index("things", "x"):
        with pytest.raises(InvalidInputError):
            call()
    acme.jobs.add_index("things", "n", "unique")
    idle.tenant("other").jobs.upload("things", numbered(3))
    idle.tenant("other").drop_collection("things")
    idle.tenant("other").create_collection("things", COLUMNS)
    unique, dropped = run_all(idle)
    assert (unique.status, dropped.status, "dropped" in dropped.error) == ("failed", "failed", True)
    acme.collection("things").put("c", {"n": 1})
    assert acme.collection("things").columns == COLUMNS


def test_the_queue_is_bounded_and_jobs_can_be_cancelled(idle):
    acme = idle.tenant("acme")
    jobs = [acme.jobs.upload("things", [(str(n), {})]) for n in range(16)]
    with pytest.raises(QuotaExceededError, match="16 unfinished"):
        acme.jobs.delete_where("things", {})
    with pytest.raises(keyrange.UnavailableError):
        jobs[0].wait(0)
    with pytest.raises(NotFoundError):
        idle.tenant("other").jobs.get(jobs[0].id)
    assert idle.stats().unfinished_jobs == 16 and all(job.cancel() for job in jobs[1:])
    assert [state.status for state in run_all(idle)] == ["done"] + ["cancelled"] * 15
    assert len(acme.collection("things")) == 1 and not jobs[0].cancel()


def test_an_upload_that_breaks_off_leaves_no_job(idle):
    def breaking():
        yield from numbered(10)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        idle.tenant("acme").jobs.upload("things", breaking())
    assert list(idle.tenant("acme").jobs) == []


def test_tenants_take_turns(idle, monkeypatch):
    order, advance = [], steps.advance
    monkeypatch.setattr(runner.Pace, "begin_step", lambda _: (100, None))
    monkeypatch.setattr(steps, "advance", lambda scope, *rest: (order.append(scope.prefix), advance(scope, *rest)))
    idle.tenant("acme").jobs.upload("things", numbered(2000))
    idle.tenant("other").jobs.upload("things", numbered(200))
    run_all(idle)
    assert order[:6] == [b"\4acme", b"\5other"] * 3


def test_the_runner_slows_down_while_others_write(store):
    pace, engine = runner.Pace(), store._engine
    pace.after_commit(engine)
    pace.before_commit(engine)
    assert pace.now == pace.quiet
    store.tenant("other").table("t").put(b"", b"")
    pace.before_commit(engine)
    assert pace.now == pace.busy


def test_the_runner_counts_its_waits_as_standing_back():
    pace = runner.Pace()
    pace._busy_until = float("inf")
    assert pace.pause_after(0.01, 0.01) == pytest.approx(0.01 * pace.busy[1])
    assert pace.pause_after(0.01, 0.015) == pytest.approx(0.01 * pace.busy[1] - 0.005)
    assert pace.pause_after(0.001, 0.1) == 0


@pytest.mark.parametrize(("waited", "breaths", "records"), [(0.0001, 5, 100), (0.006, 1, 2500)])
def test_a_step_lets_go_of_the_gil_unless_another_thread_keeps_it(monkeypatch, waited, breaths, records):
    pace, passed = runner.Pace(), [1.0]
    monkeypatch.setattr("keyrange.jobs.pace.monotonic", lambda: sum(passed))
    monkeypatch.setattr("keyrange.jobs.pace.rest", lambda _: passed.append(waited))
    assert pace.begin_step() == (500, None)
    pace._busy_until = float("inf")
    _, between_records = pace.begin_step()
    for _ in range(5):
        passed.append(0.001)
        between_records()
    assert passed.count(waited) == breaths and pace.begin_step()[0] == records


def test_a_killed_job_resumes_and_applies_no_row_twice(idle):
    acme, total = idle.tenant("acme"), rounds(20_000, 400_000)
    job, things = acme.jobs.upload("things", numbered(total)), acme.collection("things")

    def run():
        keyrange.open(idle.path, sync=False)
        time.sleep(100)

    deleted = 0
    for _ in range(rounds(4, 60)):
        before, children = job.state().processed, [Child(run), Child(run)]
        while job.state().processed == before < total:
            time.sleep(0.002)
        for child in children:
            child.kill()
        # A row that was applied again would come back.
        deleted += things.delete_where({})
        assert deleted == job.state().applied
    assert deleted < total
    assert run_all(idle)[0].applied == total == deleted + len(things)


def test_a_job_gets_past_a_writer_that_spoils_every_large_step(store, monkeypatch):
    acme = store.tenant("acme")
    things = acme.create_collection("things", [Column("size", "int"), Column("turn", "int")])
    things.load((f"{n:03}", {"size": 0}) for n in range(200))
    advance, turns = keyrange.jobs.steps.advance, []

    def disturbed(scope, id, most):
        turns.append(most)
        if most > 40:
            things.update_where({}, {"turn": len(turns)})
        return advance(scope, id, most)

    monkeypatch.setattr(keyrange.jobs.steps, "advance", disturbed)
    assert acme.jobs.update_where("things", {}, {"size": 1}).wait(60).applied == things.count(where={"size": 1}) == 200


def test_a_job_from_another_opening_starts_in_an_idle_process(idle):
    with paused_in(lambda pause: (keyrange.open(idle.path), pause())):
        for name in "acme", "other":
            job = idle.tenant(name).jobs.upload("things", numbered(3))
            eventually(lambda job=job: job.status == "done")


def test_an_idle_process_takes_over_from_a_runner_that_dies(idle):
    def run_one_step(pause):
        advance, calls = steps.advance, itertools.count()
        steps.advance = lambda *arguments: pause() if next(calls) else advance(*arguments)
        with keyrange.open(idle.path):
            time.sleep(60)

    job = idle.tenant("acme").jobs.upload("things", numbered(2000))
    with ExitStack() as standing_by:
        with paused_in(run_one_step):
            standing_by.enter_context(paused_in(lambda pause: (keyrange.open(idle.path), pause())))
            assert job.status == "running"
        eventually(lambda: job.status == "done")
    assert job.state().applied == 2000


def test_an_idle_store_runs_no_python(idle, monkeypatch):
    looks, wake = [], WatchedJobQueue.wake
    monkeypatch.setattr(WatchedJobQueue, "wake", lambda job_queue: (looks.append(job_queue.engine), wake(job_queue)))
    with keyrange.open(idle.path) as store:
        store.tenant("acme").jobs.upload("things", numbered(3)).wait(30)
        watch = store._job_queue._watch
        eventually(lambda: watch.handled == watch.word)
        looks.clear()
        for number in range(60):
            idle.tenant("acme").table("t").put(b"%d" % number, b"")
            time.sleep(0.01)
        assert looks == []


@pytest.mark.parametrize("kind", ["upload", "delete_where"])
def test_an_interrupted_submission_leaves_no_job_that_does_not_start(idle, kind):
    jobs = idle.tenant("acme").jobs
    submit = partial(jobs.upload, "things", []) if kind == "upload" else partial(jobs.delete_where, "things", {})
    with keyrange.open(idle.path, sync=False) as running:
        for number in itertools.count(0, rounds(23, 1)):
            with suppress(Interruption), at_line(number, interrupt) as struck:
                call_apart(submit)
            running._job_queue.wake()
            eventually(lambda: not idle._job_queue.entries())
            assert not {job.status for job in jobs} & {"queued", "running"}
            if not struck:
                break
    assert number > 200


def test_an_enqueued_tenant_waits_for_its_job(idle):
    jobs = idle.tenant("acme").jobs
    with keyrange.open(idle.path) as running, idle._job_queue.enqueuing(idle.tenant("acme")._scope.prefix):
        running._job_queue.wake()
        time.sleep(0.2)
        assert idle._job_queue.entries()
    assert list(jobs) == []


def test_a_runner_that_is_held_up_leaves_the_job_to_another_process(idle):
    def fail_each_step(pause):
        def fail(*_):
            held_up.append(True)
            raise keyrange.StorageError(errno.EACCES, "Permission denied")

        steps.advance, held_up = fail, []
        with keyrange.open(idle.path):
            eventually(lambda: held_up)
            pause()

    job = idle.tenant("acme").jobs.upload("things", numbered(3))
    with paused_in(fail_each_step), keyrange.open(idle.path):
        eventually(lambda: job.status == "done")

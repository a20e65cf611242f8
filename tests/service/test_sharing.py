"""Turns, pacing and overruns: how a worker is shared among tenants."""

import asyncio
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from children import in_child
from fastapi.testclient import TestClient

from keyrange.collections.local import LocalBackend
from keyrange.errors import TimedOutError
from keyrange.service import bounds, create_app
from keyrange.service.replies import RefusedError
from keyrange.service.traffic import dispatch, overruns, pacing
from keyrange.service.traffic.turns import Turn, Turns

PLACES = "/collections/places"


async def takers(turns, callers, order):
    async def take(caller):
        await turns.take(caller)
        order.append(caller)

    tasks = [asyncio.create_task(take(caller)) for caller in callers]
    await settled()
    return tasks


async def settled():
    for _ in range(10):
        await asyncio.sleep(0)


def test_the_last_turns_are_kept_for_newcomers_and_freed_ones_go_round():
    async def scene():
        turns, order = Turns(4, 2), []
        _tasks = await takers(turns, "aaaabbbcde", order)
        assert "".join(order) == "aabc"
        for caller in "aacbd":
            turns.give_back(caller)
            await settled()
        return "".join(order)

    assert asyncio.run(scene()) == "aabc" + "deab"


def test_a_wait_for_a_turn_ends_and_loses_no_turn(monkeypatch):
    async def scene():
        turns, order = Turns(1, 1), []
        _, cancelled, granted_late = await takers(turns, "abc", order)
        cancelled.cancel()
        await settled()
        turns.give_back("a")
        granted_late.cancel()
        await settled()
        monkeypatch.setattr(bounds, "TURN_SECONDS", 0.01)
        await turns.take("d")
        with pytest.raises(RefusedError, match="has changed nothing"):
            await turns.take("e")
        turns.give_back("d")
        await turns.take("f")
        return order

    assert asyncio.run(scene()) == ["a"]


def test_a_flood_is_spaced_out_only_while_another_tenant_calls(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(pacing, "monotonic", lambda: now[0])
    paces = pacing.Pacing()

    def delay(caller, calls=1):
        return [paces.note_call(caller, is_tenant=caller is not None).delay() for _ in range(calls)][-1]

    assert delay(None, 1000) == delay("busy", 1000) == 0
    assert delay("quiet") <= 0
    assert delay("busy", 1000) == pytest.approx(1000 * pacing.OVERHEAD_SECONDS / pacing.SHARE, rel=0.1)
    assert delay("quiet") <= 0 < delay(None, 1000)
    now[0] += pacing.CALLING_SECONDS + 0.1
    assert delay("busy", 1000) == 0


def test_overruns_ban_one_subject_for_a_bounded_time(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(overruns, "monotonic", lambda: now[0])
    noted = overruns.Overruns()
    for _ in range(1000):
        noted.note("brief", overruns.BRIEF_SECONDS)
    noted.note("once", 0.02)
    noted.note("long", 1000)
    assert [noted.is_over(each) for each in ("brief", "once", "long")] == [False, False, True]
    noted.note("cold", 1)
    for _ in range(5000):
        noted.note_elsewhere("cold", 0), noted.note_elsewhere("long", 1)
    assert [noted.is_over(each) for each in ("cold", "long")] == [False, True]
    now[0] += overruns.LONGEST_BAN + 1
    assert not noted.is_over("long")


def test_one_tenants_slow_searches_leave_room_for_its_gets_and_for_anothers_slow_search(
    client, local, fill, monkeypatch
):
    fill(local.tenant("other"))
    local.tenant("acme").collection("places").put("long", {"name": "x" * 100_000})
    other = {"Authorization": f"Bearer {local.create_access_key('other')}"}
    running, release, find = threading.Semaphore(0), threading.Event(), LocalBackend.find
    tries, most = [], bounds.HEAVY_TURNS[1]

    def slow(self, conditions, request):
        tries.append(request.timeout > 1)
        if request.timeout < 1:
            started = time.thread_time()
            while time.thread_time() - started < 0.02:
                pass
            raise TimedOutError
        if self.subject[0] == "acme":
            running.release()
            assert release.wait(30)
        return find(self, conditions, request)

    monkeypatch.setattr(LocalBackend, "find", slow)
    with ThreadPoolExecutor(50) as pool:
        waiting = [pool.submit(client.post, f"{PLACES}/search", json={}) for _ in range(50)]
        try:
            assert all(running.acquire(timeout=30) for _ in range(most))
            assert client.post(f"{PLACES}/search", json={}, headers=other).status_code == 200
            assert (
                client.get(f"{PLACES}/records/1").status_code
                == client.get("http://host/data/health").status_code
                == 200
            )
            assert len(client.get(f"{PLACES}/records/long").content) > bounds.PIECE
            assert sum(tries) == most + 1
        finally:
            release.set()
        assert {each.result().status_code for each in waiting} == {200}
    # After a few tries in vain, the rest went straight to the heavy tier.
    assert tries.count(False) < 20


@pytest.mark.parametrize(
    ("delays", "are_heavy"),
    [
        (["wait"], [False, False]),
        (["wait", "wait"], [False, False, True]),
        (["work"], [False, True]),
        (["work in a pool"], [False, True]),
    ],
)
def test_a_search_that_was_only_kept_from_the_processor_gets_one_more_try(client, monkeypatch, delays, are_heavy):
    tries, left = [], list(delays)

    def work():
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass

    def delayed(self, conditions, request):
        tries.append(request.timeout > 1)
        if not left:
            return [], None, False, None
        if (delay := left.pop()) == "work":
            work()
        elif delay == "work in a pool":
            with ThreadPoolExecutor() as pool:
                pool.submit(work)
        time.sleep(0.03)
        raise TimedOutError

    # A cold start, or a collection of garbage, must not pass for the search's own work.
    monkeypatch.setattr(dispatch, "BRIEF_SECONDS", 0.015)
    assert client.post(f"{PLACES}/search", json={}).status_code == 200
    monkeypatch.setattr(overruns.Overruns, "is_over", lambda *_: False)
    monkeypatch.setattr(LocalBackend, "find", delayed)
    gc.collect()
    assert client.post(f"{PLACES}/search", json={}).status_code == 200
    assert tries == are_heavy


def test_a_small_body_of_many_items_is_parsed_in_the_heavy_tier(store, fill, monkeypatch):
    fill(store.tenant("acme"))
    tiers, perform = [], dispatch.perform
    monkeypatch.setattr(
        dispatch, "perform", lambda *given: (reply := perform(*given)) and (tiers.append(given[-1]) or reply)
    )
    client = TestClient(create_app(store), headers={"Authorization": f"Bearer {store.create_access_key('acme')}"})
    for count in 10, 10_000:
        assert client.post(f"/v1{PLACES}/records", json={"records": [{}] * count}).status_code == 422
    assert [tier.name for tier in tiers] == ["LIGHT", "HEAVY"]


def test_work_whose_call_is_cancelled_keeps_its_turn_until_it_ends():
    async def scene():
        turns, order, work = Turns(1, 1), [], asyncio.get_running_loop().create_future()

        async def call():
            with Turn(turns, "a") as turn:
                await turn.take()
                await turn.spend_on(work)

        cancelled = asyncio.create_task(call())
        _tasks = await takers(turns, "b", order)
        cancelled.cancel()
        await settled()
        assert cancelled.done() and not order
        work.set_result(None)
        await settled()
        return order

    assert asyncio.run(scene()) == ["b"]


def test_a_thread_that_outlasts_its_event_loop_gives_its_turn_back():
    turns, may_end = Turns(1, 1), threading.Event()

    async def call(work):
        with Turn(turns, "a") as turn:
            await turn.take()
            return await turn.spend_on(threads.submit(work))

    async def next_call():
        waiting = asyncio.create_task(call(lambda: "served"))
        await settled()
        assert turns.is_wanted_from("a")
        may_end.set()
        return await waiting

    with ThreadPoolExecutor(2) as threads:
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(call(lambda: may_end.wait(30)), 0.05))
        assert asyncio.run(next_call()) == "served"


def test_work_that_is_abandoned_with_its_event_loop_gives_its_turn_back(monkeypatch):
    monkeypatch.setattr("keyrange.service.bounds.TURN_SECONDS", 1)
    turns, loop = Turns(1, 1), asyncio.new_event_loop()

    async def call(seconds):
        with Turn(turns, "a") as turn:
            await turn.take()
            return await turn.spend_on(asyncio.sleep(seconds, "served"))

    with suppress(TimeoutError):
        loop.run_until_complete(asyncio.wait_for(call(3600), 0.05))
    loop.close()
    gc.collect()
    assert asyncio.run(call(0)) == "served"


def test_an_app_serves_several_event_loops_at_once_and_a_forked_child(store, fill):
    fill(store.tenant("acme"))
    client = TestClient(create_app(store), headers={"Authorization": f"Bearer {store.create_access_key('acme')}"})
    paths = ["/health", "/metrics", *[f"/v1{PLACES}/records/1"] * 4] * 10
    with ThreadPoolExecutor(12) as pool:
        assert {each.status_code for each in pool.map(client.get, paths)} == {200}
    assert in_child(lambda: client.get(paths[-1]).status_code) == 200

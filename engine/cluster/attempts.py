"""Repeating a request until it is answered, without sending again what is only slow."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import nats.errors
from nats.aio.client import Client

from keyrange.cluster.loopthread import Result, Work

# Seconds: how long an attempt is given before it may count as lost, and the pauses after one has failed.
FIRST_WAIT, FIRST_PAUSE, LONGEST_PAUSE = 0.5, 0.002, 0.2
# A ping that comes back within this many seconds had no queue to wait in. After a slower one the attempt gets more
# time, but only so often, since other calls may keep the link full for good.
PROMPT_PONG, SLOW_PONGS = 0.1, 3
LONGEST_PONG = 120


class NotNow(Exception):
    """Another attempt may succeed."""


# The errors that may go away by themselves, so that another attempt is worth making.
PASSING = nats.errors.Error, TimeoutError, ConnectionError, NotNow


async def within(seconds: float, work: Work[object]) -> None:
    """Runs `work` with a timeout. Unlike `wait_for`, it does not await the cancellation, which nats-py may swallow."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        is_late = not task.done()
        abandon(task)
    if is_late:
        raise TimeoutError
    task.result()


def abandon(task: asyncio.Task[Result]) -> None:
    # Asking for the exception keeps asyncio from logging it.
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    task.cancel()


async def until_drained(client: Client, wait: float) -> None:
    """Returns once an answer to what was sent earlier would have come, if there were one; or the connection is lost.

    A ping goes through the same queues as the request and its answer, so on a slow link it takes as long as they do.
    """
    clock, connections = asyncio.get_running_loop().time, client.stats["reconnects"]
    for _ in range(SLOW_PONGS):
        started, pong = clock(), asyncio.create_task(client.flush(LONGEST_PONG))
        try:
            while not pong.done():
                await asyncio.wait([pong], timeout=PROMPT_PONG)
                if not client.is_connected or client.stats["reconnects"] != connections:
                    return
        finally:
            abandon(pong)
        if clock() - started < PROMPT_PONG:
            return
        await asyncio.sleep(wait)


async def insist(
    client: Client, attempt: Callable[[float], Work[Result]], seconds: float, growth: float, doubt: Callable[[], None]
) -> Result:
    """Repeats `attempt` for up to `seconds`. One that seems lost may yet succeed, so it goes on beside the next.

    `doubt` is called again and again once the answer is overdue.
    """
    clock = asyncio.get_running_loop().time
    started, wait, pause = clock(), FIRST_WAIT, FIRST_PAUSE
    running: set[asyncio.Task[Result]] = set()
    drained: asyncio.Task[None] | None = None
    failure: BaseException = TimeoutError()
    try:
        while (left := started + seconds - clock()) > 0:
            if clock() - started >= FIRST_WAIT:
                doubt()
            if drained is None:
                running.add(asyncio.create_task(attempt(left)))
                await asyncio.wait(running, timeout=min(left, wait), return_when="FIRST_COMPLETED")
            else:
                await asyncio.wait([drained, *running], timeout=min(left, FIRST_WAIT), return_when="FIRST_COMPLETED")
            done = [task for task in running if task.done()]
            for task in sorted(done, key=lambda each: each.exception() is not None):
                try:
                    return task.result()
                except PASSING as error:
                    # An attempt's own timeout says less than an earlier one's refusal.
                    failure = failure if isinstance(error, TimeoutError) else error
            running.difference_update(done)
            if done:
                await asyncio.sleep(min(pause, left))
                pause = min(2 * pause, LONGEST_PAUSE)
            if drained is not None and (done or drained.done()):
                abandon(drained)
                drained, wait = None, wait * growth
            elif drained is None and not done:
                drained = asyncio.create_task(until_drained(client, wait))
        raise failure
    finally:
        for task in running:
            abandon(task)
        if drained is not None:
            abandon(drained)


async def succeeds(seconds: float, work: Work[object]) -> bool:
    with suppress(*PASSING, OSError):
        await within(seconds, work)
        return True
    return False

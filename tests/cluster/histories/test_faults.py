"""The cluster keeps its promises under every kind of fault.

KEYRANGE_SEED repeats a soak run's choices, though not its timing. KEYRANGE_FAULTS, such as
`kill_a_node+kill_the_leader,cut_off_a_client`, replaces the quick run's; `+` makes faults overlap.
"""

import os
import random
import sys
import time
from contextlib import ExitStack

import pytest

from . import faults
from .checks import breaches
from .history import WRITES
from .scene import CLIENTS, Scene, Stuck

# Those in one line overlap, and leave enough of the cluster for calls to succeed meanwhile.
QUICK = [
    [faults.cut_off_a_client, faults.cut_off_a_node],
    [faults.part_the_leader_from_its_peers],
    [faults.trim_past_a_frozen_node],
    [faults.freeze_the_leader],
    [faults.restore_a_node_over_a_slow_link],
    [faults.kill_the_leader, faults.kill_a_node],
    [faults.trim_and_restart_behind_a_client],
    [faults.kill_everything],
]
OVERLAPS = 20


def strike(scene, together, seconds=0, must_serve=True):
    names = " and ".join(fault.__name__ for fault in together)
    with ExitStack() as in_force:
        spared = set(CLIENTS)
        for fault in together:
            scene.say(fault.__name__)
            spared.intersection_update(in_force.enter_context(fault(scene)))
        until = time.monotonic() + seconds
        if must_serve and spared:
            scene.expect_progress(f"during {names}", sorted(spared))
        time.sleep(max(0, until - time.monotonic()))
    scene.expect_progress(f"after {names}")
    scene.expect_serving()
    scene.expect_whole_streams()


def run(folder, seed, strikes, report):
    """`strikes` has the arguments of each `strike`. The logs and the clients' records stay in `folder`."""
    problems, struck = {}, 0
    with Scene(folder, seed) as scene:
        scene.say(f"seed {seed}, on {scene.network.description}, in {folder}")
        try:
            scene.expect_progress("at the start")
            for together, *rest in strikes:
                struck += len(together)
                strike(scene, together, *rest)
        except Stuck as stuck:
            scene.say(stuck)
            problems["the run is stuck"] = [str(stuck)]
        history = scene.finish()
    problems |= breaches(history)
    unknown = sum(call.outcome == "unknown" and call.operation in WRITES for call in history.calls)
    longest = max(history.calls, key=lambda call: call.end - call.start)
    report(
        f"history: {struck} faults on {scene.network.description}, seed {seed}; {len(history.calls):,} calls, "
        f"{unknown:,} writes of unknown outcome; the longest call took {longest.end - longest.start:.1f} s of the "
        f"{longest.allowed:g} that its timeouts allow; {sum(map(len, problems.values()))} breaches"
    )
    lines = (f"{name} ({len(found)}):\n  " + "\n  ".join(found[:5]) for name, found in problems.items())
    assert not problems, "\n".join(lines)


@pytest.fixture
def report(pytestconfig):
    """Shows a line though the test passes. It goes to stderr, since pytest-xdist's workers have no stdout."""

    def show(line):
        with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            print(f"\n{line}", file=sys.stderr)

    return show


@pytest.mark.timeout(900)
def test_each_kind_of_fault(nats_server, tmp_path, report):
    chosen = os.environ.get("KEYRANGE_FAULTS")
    plan = [[getattr(faults, name) for name in each.split("+")] for each in chosen.split(",")] if chosen else QUICK
    run(tmp_path, 0, [(together,) for together in plan], report)


@pytest.mark.soak
@pytest.mark.timeout(7200)
def test_every_fault_alone_and_then_overlapping(nats_server, tmp_path, report):
    seed = int(os.environ.get("KEYRANGE_SEED") or random.randrange(1 << 32))
    chance, every = random.Random(seed), faults.FIRST + faults.ANY_TIME
    strikes = [([fault], chance.uniform(0, 8)) for fault in chance.sample(every, len(every))]
    for _ in range(OVERLAPS):
        first = chance.choice(every)
        others = chance.sample([fault for fault in faults.ANY_TIME if fault is not first], chance.randint(1, 2))
        strikes.append(([first, *others], chance.uniform(0, 12), False))
    run(tmp_path, seed, strikes, report)

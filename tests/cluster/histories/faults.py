"""Each kind of harm, as a context manager that undoes it.

Each yields the clients whose calls must succeed meanwhile, if it is the only fault.
"""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

from .scene import CLIENTS, HASTY, HASTY_TIMEOUT, NODES, PATIENT, SERVERS, SHARDS
from .workload import WRITERS

# Bytes a second: a few times what the clients write.
SLOW_LINK = 2 << 20


def _both_ways(hosts, others):
    return [*product(hosts, others), *product(others, hosts)]


def _other_than(hosts, *left_out):
    return [host for host in hosts if host not in left_out]


def _any(scene, hosts):
    scene.say(f"it strikes {(host := scene.chance.choice(hosts))}")
    return host


def _leader(scene):
    return _any(scene, [scene.leader()])


@contextmanager
def _ended(scene, hosts, gracefully=False):
    """A process that another fault has ended is left for that one to start again."""
    hosts = _other_than(hosts, *scene.down)
    scene.down.update(hosts)
    processes = [scene.processes[host] for host in hosts]
    with ThreadPoolExecutor(len(scene.processes)) as threads:
        list(threads.map(lambda process: process.close() if gracefully else process.kill(), processes))
    try:
        yield
    finally:
        for process in processes:
            process.start()
        scene.down.difference_update(hosts)


@contextmanager
def _frozen(scene, host):
    scene.processes[host].freeze()
    try:
        yield
    finally:
        scene.processes[host].thaw()


@contextmanager
def _cut_off_in_mid_call(scene, client):
    """First only the answers are lost, so that the cluster has writes of which the client knows nothing."""
    with scene.network.losing(product(SERVERS, [client])):
        time.sleep(0.5)
        with scene.network.losing(product([client], SERVERS)):
            yield


@contextmanager
def kill_a_node(scene):
    with _ended(scene, [_any(scene, NODES)]):
        yield CLIENTS


@contextmanager
def kill_all_nodes(scene):
    with _ended(scene, NODES):
        yield []


@contextmanager
def wipe_a_node(scene):
    with _ended(scene, [node := _any(scene, NODES)]):
        shutil.rmtree(scene.folder / node, ignore_errors=True)
        yield CLIENTS


@contextmanager
def kill_the_leader(scene):
    with _ended(scene, [_leader(scene)]):
        yield CLIENTS


@contextmanager
def kill_all_servers(scene):
    with _ended(scene, SERVERS):
        yield []


@contextmanager
def kill_everything(scene):
    with _ended(scene, SERVERS + NODES):
        yield []


@contextmanager
def restart_everything(scene):
    with _ended(scene, NODES, gracefully=True), _ended(scene, SERVERS, gracefully=True):
        yield []


@contextmanager
def freeze_a_node(scene):
    with _frozen(scene, _any(scene, NODES)):
        yield CLIENTS


@contextmanager
def freeze_the_leader(scene):
    with _frozen(scene, _leader(scene)):
        yield CLIENTS


@contextmanager
def part_the_leader_from_its_peers(scene):
    """Its clients and nodes still reach it, and have to find out that it is of no use."""
    leader = _leader(scene)
    with scene.network.losing(_both_ways([leader], _other_than(SERVERS, leader))):
        yield CLIENTS


@contextmanager
def part_all_servers(scene):
    with scene.network.losing(product(SERVERS, SERVERS)):
        yield []


@contextmanager
def part_two_servers(scene):
    """The third reaches both. NATS passes no message on through it, so some clients may not reach the leader."""
    leader = _leader(scene)
    with scene.network.losing(_both_ways([leader], [_any(scene, _other_than(SERVERS, leader))])):
        yield []


@contextmanager
def lose_what_the_leader_sends(scene):
    with scene.network.losing(product([_leader(scene)], SERVERS + NODES + CLIENTS)):
        yield CLIENTS


@contextmanager
def cut_off_a_node(scene):
    with scene.network.losing(_both_ways([_any(scene, NODES)], SERVERS)):
        yield CLIENTS


@contextmanager
def cut_off_a_client(scene):
    """For three timeouts, so that calls give up both before and after the client has noticed the loss."""

    def keeps_giving_up():
        return sum(call.client == client and call.outcome == "unknown" for call in scene.calls(began)) >= 3 * lanes

    client, began, lanes = _any(scene, HASTY), time.monotonic(), SHARDS * (WRITERS + 1)
    with _cut_off_in_mid_call(scene, client):
        scene.wait_until(keeps_giving_up, f"the calls of {client} give up after {HASTY_TIMEOUT} s")
        yield _other_than(CLIENTS, client)


@contextmanager
def slow_down_a_server(scene):
    with scene.network.slow(_leader(scene), SLOW_LINK):
        yield CLIENTS


@contextmanager
def slow_down_a_client(scene):
    with scene.network.slow(_any(scene, CLIENTS), SLOW_LINK // 16):
        yield CLIENTS


@contextmanager
def trim_past_a_frozen_node(scene):
    with _frozen(scene, _any(scene, NODES)):
        scene.trim()
        yield CLIENTS


@contextmanager
def restore_a_node_over_a_slow_link(scene):
    """It comes back with an empty folder, and must catch up through that link while the clients write."""
    with scene.network.slow(node := _any(scene, NODES), SLOW_LINK):
        with _ended(scene, [node]):
            shutil.rmtree(scene.folder / node)
        scene.expect_serving([node], lag=100)
        yield CLIENTS


@contextmanager
def trim_and_restart_behind_a_client(scene):
    """NATS thereby forgets the ids of the writes that the client, which heard nothing, is still retrying."""
    with _cut_off_in_mid_call(scene, PATIENT):
        scene.trim()
        with _ended(scene, SERVERS, gracefully=True):
            pass
        yield HASTY


# These wait for the cluster as they begin, so they cannot begin during another fault.
FIRST = [trim_past_a_frozen_node, restore_a_node_over_a_slow_link, trim_and_restart_behind_a_client]
ANY_TIME = [
    kill_a_node,
    kill_all_nodes,
    wipe_a_node,
    kill_the_leader,
    kill_all_servers,
    kill_everything,
    restart_everything,
    freeze_a_node,
    freeze_the_leader,
    part_the_leader_from_its_peers,
    part_all_servers,
    part_two_servers,
    lose_what_the_leader_sends,
    cut_off_a_node,
    cut_off_a_client,
    slow_down_a_server,
    slow_down_a_client,
]

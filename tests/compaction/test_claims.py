"""Of those who claim the same work at once, exactly one must go ahead."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from stores import rows

import keyrange
from keyrange.compaction import compactor
from keyrange.compaction.claims import claiming
from keyrange.instance import flush
from keyrange.instance.upkeep import MERGING_LANES

RIVALS = 3


def claim_together(monkeypatch, module):
    """Each sees the claims of all the others, and none gives its own up before all have looked."""
    together, look = threading.Barrier(RIVALS, timeout=30), module.standing_claims

    @contextmanager
    def claiming_together(*arguments):
        with claiming(*arguments) as drafts:
            together.wait()
            yield drafts

    def looking_together(folder, *own):
        if not own:
            return []  # So that all choose the same step.
        found = look(folder, *own)
        together.wait()
        return found

    monkeypatch.setattr(module, "claiming", claiming_together)
    monkeypatch.setattr(module, "standing_claims", looking_together)


def at_once(work):
    with ThreadPoolExecutor(RIVALS) as threads:
        return list(threads.map(lambda _: work(), range(RIVALS)))


@pytest.fixture
def quiet_store(folder):
    with keyrange.open(folder, auto_compact=False) as store:
        yield store


def test_one_of_several_flushes_goes_ahead(quiet_store, monkeypatch):
    upkeep = quiet_store._engine.upkeep
    quiet_store.tenant("a").table("t").put_many(rows(10))
    upkeep._writer.rotate()
    arguments = upkeep._publisher, upkeep._writer, upkeep._control.tail, upkeep.compactor.sizes(), 4096, upkeep.counts
    with monkeypatch.context() as patch:
        claim_together(patch, flush)
        at_once(lambda: flush.flush_next(*arguments))
    assert upkeep.sealed_logs() == 0


def test_one_of_several_merges_goes_ahead(quiet_store, monkeypatch):
    for turn in range(20):
        quiet_store.tenant("a").table("t").put_many(rows(10, start=turn))
        quiet_store.flush()
    merging = quiet_store._engine.upkeep.compactor
    lane = min(merging.lanes_with_work(), key=MERGING_LANES.index)
    with monkeypatch.context() as patch:
        claim_together(patch, compactor)
        assert sorted(at_once(lambda: merging.take_next(lane))) == [False] * (RIVALS - 1) + [True]

"""Choosing which access path drives a search.

A path that goes in the order asked for can stop early, but how early depends on how the conditions go together, which
nothing here knows. So it gets a budget, and the path with the fewest candidates takes over if that runs out.
"""

from typing import Any

from keyrange.search.contract import AccessPath, Clause
from keyrange.search.query import Query
from keyrange.search.ranking.sieve import ID_KEY, Sieve
from keyrange.search.tuning import FETCH_COST, FEW, LONG_WALK, SCAN_COST, TRIAL_STEPS

# Each path with its budget of steps, to be tried in turn.
Plan = list[tuple[AccessPath, int | None]]
HIGHEST_ID_FIRST = ID_KEY, 0, True


class FullScan(AccessPath):
    """All the records, in the order of their ids; backwards if that is the order asked for."""

    driver = "scan"

    def __init__(self, query: Query, ordered: bool) -> None:
        self._query, self.ordered = query, ordered

    def estimate(self) -> int:
        return self._query.reading.records.estimate(b"", None)

    def walk(self, sieve: Sieve) -> None:
        if self.ordered and self._query.order:
            sieve.scan_backwards()
            return
        is_heavy = not self.ordered and any(clause.is_heavy for clause in self._query.clauses)
        sieve.scan(self.ordered, is_heavy and self.estimate() >= LONG_WALK)


def plan(query: Query, wanted: int | None, after: bytes | None) -> Plan:
    """The access paths to try for the best `wanted` matches, or for all of them if that is None."""
    clauses, order = query.clauses, query.order
    if wanted is not None and len(clauses) == 1 and (sole := clauses[0].sole_path(order, after)):
        return [(sole, None)]
    paths = _paths(query, None if wanted is None else query.ranker)
    if len(paths) == 1 and paths[0].ordered and (len(clauses) == 1 or not paths[0].is_approximate):
        return [(paths[0], None)]
    if wanted is None or not order or (kind := query.indexes.ordering.get(order[0][0])) is None:
        return _by_cost(query, paths, None, wanted)
    ordered = kind.in_order(query.reading, clauses, order, after)
    trials: Plan = [(trial, TRIAL_STEPS * wanted) for trial in ordered[:-1]]
    return trials + _by_cost(query, paths, ordered[-1] if ordered else None, wanted)


def _by_cost(query: Query, paths: list[AccessPath], leader: AccessPath | None, wanted: int | None) -> Plan:
    """The leader is the path that goes in the order asked for. It is given if that is the order of a column."""
    clauses, order = query.clauses, query.order
    scan = FullScan(query, wanted is not None and (not order or order[0] == HIGHEST_ID_FIRST))
    leader = scan if scan.ordered else leader
    for path in paths:
        leader = path if path.ordered else leader
    total, alone = scan.estimate(), len(clauses) == 1 and (wanted is None or not order)
    scan_step = SCAN_COST
    for clause in clauses:
        scan_step += clause.test_cost()
    cheapest: AccessPath = scan
    cost, candidates = scan_step * total, total
    # The cheapest path that does not count on stopping early, with its cost.
    surest: tuple[AccessPath, int] = scan, cost
    for path in paths:
        if path is not leader:
            estimate = path.estimate()
            if (steps := path.cost(estimate, alone)) < cost:
                cheapest, cost, candidates = path, steps, estimate
            if steps < surest[1] and not path.ordered:
                surest = path, steps
    fallback: Plan = [(cheapest, None)]
    if cheapest.ordered and surest[0] is not scan:
        fallback = [(cheapest, surest[1]), (surest[0], None)]
    if leader is None or leader is cheapest or wanted is None or cost <= FEW * FETCH_COST:
        return fallback
    if cheapest is scan and leader.is_approximate:
        return [(leader, cost), (scan, None)]
    if cheapest is scan:
        return [(leader, None), (scan, None)] if not leader.complete else [(leader, None)]
    # The steps that the leader would need to fill the page, if the matches were spread evenly along it.
    expected = wanted * total // candidates
    if leader is scan:
        cost //= scan_step
        unpromising = expected > cost
    elif cheapest.ordered:
        unpromising = expected * FETCH_COST > cost and leader.estimate() * FETCH_COST > cost
    else:
        unpromising = expected > 4 * cost and leader.estimate() > cost
    return fallback if unpromising else [(leader, min(cost, max(16 * expected, cost // 4))), *fallback]


def _paths(query: Query, ranker: Clause | None) -> list[AccessPath]:
    paths: list[AccessPath] = []
    for clause in query.clauses:
        paths += clause.paths(clause is ranker)
    for clause in query.clauses if len(paths) > 1 else ():
        if (circle := clause.circle()) is not None:
            paths = [path.within(circle, clause is ranker) for path in paths]
    return paths


def describe(steps: Plan) -> dict[str, Any]:
    (path, budget), *rest = steps
    return {
        "driver": path.driver,
        "columns": path.columns,
        "estimate": path.estimate(),
        "stops_early": path.ordered,
        "budget": budget,
        "fallback": describe(rest) if rest else None,
    }

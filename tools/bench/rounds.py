"""Taking turns, round after round, until a ratio's spread is smaller than its claim."""

import math
import time
from collections.abc import Callable, Mapping

from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import FLOOR, ONE, OTHER, OURS, Figure, compared
from keyrange.tools.bench.spread import Tally

# It returns one measure or several, such as a time and a p99.
Turn = Callable[[], float | tuple[float, ...]]

# A ratio that is not settled gets up to this many times the rounds asked for.
MOST_ROUNDS_FACTOR = 4
# A peer sits out while even its best turn takes this many times as long as the fastest peer's usual one.
FAR_BEHIND = 1.5
# A short trial starts colder than a full turn, so it is given the benefit of this factor.
TRIAL_DOUBT = 2


class Contest:
    """The turns' order rotates each round. The ratio to settle is that of the least of the others to `base`.

    `sidelining` spares the run the turns of peers that cannot be the fastest, and `trial` is a first guess at their
    times. `before_round` draws the inputs that a round's turns share.
    """

    def __init__(
        self,
        plan: Plan,
        turns: Mapping[str, Turn],
        *,
        base: str = OURS,
        totals: bool = False,
        before_round: Callable[[], object] = lambda: None,
        sidelining: bool = False,
        trial: Mapping[str, float] | None = None,
    ) -> None:
        self._plan, self._turns, self._base, self._totals = plan, turns, base, totals
        self._before_round, self._sidelining, self._trial = before_round, sidelining, trial or {}
        self._seconds: list[float] = []
        # One for each measure.
        self.tallies: list[Tally] = []

    def warm_up(self) -> None:
        """A round that is not counted, since the first finds the page cache and the allocator cold."""
        self._before_round()
        for turn in self._turns.values():
            turn()

    def entrants(self) -> list[str]:
        return [name for name in self._turns if name == self._base or not self._sidelining or self._may_win(name)]

    def _may_win(self, name: str) -> bool:
        guess = self._trial.get(name)
        for tally in self.tallies or [Tally([dict(self._trial)])]:
            if (rival := self._rival(tally)) is None:
                return True
            if self.tallies and tally.of(name):
                best = min(*tally.of(name), math.inf if guess is None else guess)
            else:
                best = (guess or 0) / TRIAL_DOUBT
            if best <= FAR_BEHIND * tally.typical(rival):
                return True
        return False

    def _rival(self, tally: Tally) -> str | None:
        return tally.least(but=(self._base, FLOOR))

    def play_round(self) -> None:
        started, names = time.monotonic(), self.entrants()
        self._before_round()
        first = len(self._seconds) % len(names)
        outcomes = {name: self._turns[name]() for name in names[first:] + names[:first]}
        measures = [each if isinstance(each := outcomes[name], tuple) else (each,) for name in names]
        self.tallies = self.tallies or [Tally(totals=self._totals) for _ in measures[0]]
        for tally, values in zip(self.tallies, zip(*measures, strict=True), strict=True):
            tally.rounds.append(dict(zip(names, values, strict=True)))
        self._seconds.append(time.monotonic() - started)

    @property
    def is_over(self) -> bool:
        played, asked = len(self._seconds), self._plan.rounds
        if played < asked:
            return False
        if played >= MOST_ROUNDS_FACTOR * asked:
            return True
        ratios = [tally.ratio(rival, self._base) for tally in self.tallies if (rival := self._rival(tally))]
        # A peer that has come back from the side is owed its rounds, however long they take.
        if any(ratio.rounds < asked for ratio in ratios) or set(self.entrants()) - set(self.tallies[0].names):
            return False
        out_of_time = sum(self._seconds[asked:]) + self._seconds[-1] > self._plan.extra_seconds
        return out_of_time or all(ratio.is_settled for ratio in ratios)

    def play(self) -> list[Tally]:
        play_together(self)
        return self.tallies


def play_together(*contests: Contest) -> None:
    """Interleaves their rounds, so that figures of different contests can be compared too."""
    while going := [contest for contest in contests if not contest.is_over]:
        for contest in going:
            contest.play_round()


def paired(plan: Plan, one: Turn, other: Turn, *, warm_up: bool = True, totals: bool = False) -> list[Tally]:
    """The tallies of two turns, for `compared`."""
    contest = Contest(plan, {ONE: one, OTHER: other}, base=OTHER, totals=totals)
    if warm_up:
        contest.warm_up()
    return contest.play()


def duel(plan: Plan, name: str, one: Turn, other: Turn, unit: str = "µs", *, warm_up: bool = True) -> Figure:
    """`one` ÷ `other`."""
    return compared(name, paired(plan, one, other, warm_up=warm_up)[0], unit)

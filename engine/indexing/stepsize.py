"""How many records one transaction of long-running work, such as an index build, takes on."""

MOST_HALVINGS = 16


class StepSize:
    """Halves after each conflict and doubles after each commit, so that a busy writer cannot starve the work."""

    def __init__(self) -> None:
        self._halvings = 0

    def attempt(self, most: int) -> int:
        size, self._halvings = max(1, most >> self._halvings), min(MOST_HALVINGS, self._halvings + 1)
        return size

    def committed(self) -> None:
        # One to undo the halving that `attempt` made in advance, and one to double.
        self._halvings = max(0, self._halvings - 2)

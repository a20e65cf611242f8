"""How much one step of a long work takes on."""

MOST_HALVINGS = 16


class StepSize:
    """Halves with each attempt that fails and doubles with each that commits, so a busy writer cannot starve it."""

    def __init__(self) -> None:
        self._halvings = 0

    def attempt(self, most: int) -> int:
        size, self._halvings = max(1, most >> self._halvings), min(MOST_HALVINGS, self._halvings + 1)
        return size

    def committed(self) -> None:
        self._halvings = max(0, self._halvings - 2)

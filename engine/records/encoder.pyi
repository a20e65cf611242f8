from collections.abc import Callable
from typing import Any, NoReturn

def stored_values(
    record: dict[str, Any],
    storers: dict[str, tuple[int, int, Callable[[Any], Any]]],
    blank: list[Any],
    refuse: Callable[[Any, Exception | None], NoReturn],
) -> list[Any]: ...

"""How one opening of a store behaves. None of it is stored, so processes may differ."""

from typing import NamedTuple

from keyrange.errors import InvalidInputError
from keyrange.keyfile.file import BLOCK_SIZE
from keyrange.limits import MAX_BLOCK_SIZE, MAX_LOG_SIZE, MAX_VOLUME_SIZE, MIN_BLOCK_SIZE, MIN_LOG_SIZE, MIN_VOLUME_SIZE

LOG_SIZE, VOLUME_SIZE = 32 << 20, 64 << 20


class Settings(NamedTuple):
    readonly: bool = False
    sync: bool = True
    auto_compact: bool = True
    log_size: int = LOG_SIZE
    block_size: int = BLOCK_SIZE
    timeout: float | None = None
    volume_size: int = VOLUME_SIZE

    def check(self) -> None:
        for name, low, high in (
            ("log_size", MIN_LOG_SIZE, MAX_LOG_SIZE),
            ("block_size", MIN_BLOCK_SIZE, MAX_BLOCK_SIZE),
            ("volume_size", MIN_VOLUME_SIZE, MAX_VOLUME_SIZE),
        ):
            value = getattr(self, name)
            if not isinstance(value, int):
                raise TypeError(f"{name} must be int, not {type(value).__name__}")
            if not low <= value <= high:
                raise InvalidInputError(f"{name} must be from {low} to {high} bytes, not {value}")
        if self.timeout is not None:
            if isinstance(self.timeout, bool) or not isinstance(self.timeout, int | float):
                raise TypeError(f"timeout must be a number of seconds or None, not {type(self.timeout).__name__}")
            if not self.timeout >= 0:
                raise InvalidInputError(f"timeout must be 0 or more seconds, not {self.timeout}")

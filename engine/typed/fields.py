"""The parts of a value, and the error that names one of them."""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from keyrange.errors import InvalidInputError

# How many classes a cache holds. A program that makes classes as it runs would otherwise keep them all alive.
MOST_CLASSES = 1024


class MisfitError(InvalidInputError, TypeError):
    """A value or a stored row does not fit a typed table's class, or no table can hold that class.

    It is a TypeError too, since a field can have the wrong type as well as an unacceptable value.
    """


class FieldProblem(Exception):
    """What is wrong with a value, and the path to that place, such as ".lines[0].price". It never reaches users."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem, self.path = problem, path

    def __str__(self) -> str:
        return f"field `{self.path.removeprefix('.')}`: {self.problem}" if self.path else self.problem


def pydantic_class(name: str) -> Any:
    """One of pydantic's classes, for `isinstance`. Until the program has imported pydantic, nothing can be one."""
    return getattr(sys.modules.get("pydantic"), name, ())


def model_fields(model: Any) -> dict[str, Any]:
    """A pydantic model's fields by name. `model_construct` can leave some out, and cached properties add to `vars`."""
    held = vars(model)
    return {name: held[name] for name in type(model).__pydantic_fields__ if name in held} | (model.model_extra or {})


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What a record or a container holds, by field name, key or index. None for anything else."""
    kind: type = type(value)
    return _splitter(kind)(value)


@lru_cache(MOST_CLASSES)
def _splitter(kind: Any) -> Callable[[Any], dict[Any, Any] | None]:
    if issubclass(kind, dict):
        return lambda value: value
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda value: value._asdict()
    if issubclass(kind, list | tuple | deque):
        return lambda value: dict(enumerate(value))
    if issubclass(kind, msgspec.Struct):
        return msgspec.structs.asdict
    if dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind)]
        return lambda value: {name: getattr(value, name) for name in names if hasattr(value, name)}
    if issubclass(kind, pydantic_class("BaseModel")):
        return lambda value: model_fields(value) | (value.__pydantic_private__ or {})
    return lambda value: None


def step_to(part: object) -> str:
    """The end of a path, for a part's name, key or index."""
    return f".{part}" if isinstance(part, str) and part.isidentifier() else f"[{part!r:.60}]"

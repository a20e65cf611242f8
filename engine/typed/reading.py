"""Making an instance from a row's lists, dicts and scalars, and refusing a class that no row could be read as."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import msgspec
from msgspec import inspect

from keyrange.geo.point import Point
from keyrange.typed.fields import FieldProblem, step_to

Reader = Callable[[Any], Any]

# The first release that can be told to take fields by their names, whatever aliases they have.
OLDEST_PYDANTIC = 2, 11
# msgspec ends a message with one of these. A nested model's problem has another before it, from `_read_custom`.
LOCATION = re.compile(r" - at (?:`key` in )?`\$(.*?)`(?= - at |$)")
# What a class's own checks may raise, beside the errors that both libraries take for a refusal. A KeyError that got
# through would pass for a missing row.
OTHER_REFUSALS = AssertionError, LookupError, ArithmeticError, AttributeError, TypeError
RECORDS = inspect.StructType, inspect.DataclassType, inspect.TypedDictType, inspect.NamedTupleType
COLLECTIONS = inspect.ListType, inspect.SetType, inspect.FrozenSetType, inspect.VarTupleType


def reader_for(annotation: Any) -> Reader:
    """Raises TypeError or NameError if it is unsupported. The reader raises FieldProblem."""
    if _names_pydantic(annotation):
        return _pydantic_reader(annotation)
    shape = inspect.type_info(annotation)
    inside = list(_shapes_in(shape, "", set()))
    # msgspec would take a pydantic dataclass for a plain one, and miss its validators and its fields' defaults.
    if any(isinstance(each, inspect.DataclassType) and _names_pydantic(each.cls) for _, each in inside):
        return _pydantic_reader(annotation)
    custom: dict[type, Reader] = {Point: lambda flat: Point(**flat)}
    for path, each in inside:
        if isinstance(each, inspect.CustomType) and _names_pydantic(each.cls):
            custom[each.cls] = _pydantic_reader(each.cls)
        elif isinstance(each, inspect.CustomType) and each.cls not in custom:
            raise TypeError(str(FieldProblem(f"{each.cls.__name__} is not supported", path)))
        elif isinstance(each, inspect.DictType) and _inner_shapes(_bare(each.key_type)):
            raise TypeError(str(FieldProblem("a dict's keys cannot be tuples, sets or records", path)))
    read_custom = partial(_read_custom, custom)

    def read(flat: Any) -> Any:
        try:
            # Without `builtin_types`, text in a field of bytes would be taken for base64.
            return msgspec.convert(flat, annotation, dec_hook=read_custom, builtin_types=(bytes,), str_keys=True)
        except msgspec.ValidationError as error:
            problem, *paths = LOCATION.split(str(error))
            raise FieldProblem(problem, _with_names("".join(reversed(paths)), shape)) from None
        except OTHER_REFUSALS as error:
            raise FieldProblem(repr(error)) from error

    return read


def _read_custom(readers: dict[type, Reader], kind: type, flat: Any) -> Any:
    try:
        return readers[kind](flat)
    except FieldProblem as found:
        raise ValueError(f"{found.problem} - at `${found.path}`") from None


def _names_pydantic(annotation: Any) -> bool:
    """Whether it is a class or a constraint of pydantic's, or a list, a union or the like of one."""
    return (
        hasattr(annotation, "__pydantic_validator__")
        or hasattr(annotation, "__get_pydantic_core_schema__")
        or type(annotation).__module__.partition(".")[0] in ("pydantic", "annotated_types")
        or any(map(_names_pydantic, get_args(annotation)))
    ) and (annotation is not Point and "pydantic" in sys.modules)


def _pydantic_reader(annotation: Any) -> Reader:
    pydantic = sys.modules["pydantic"]
    if tuple(map(int, pydantic.VERSION.split(".")[:2])) < OLDEST_PYDANTIC:
        raise TypeError(f"it needs pydantic {'.'.join(map(str, OLDEST_PYDANTIC))} or later")
    try:
        adapter = pydantic.TypeAdapter(annotation)
        # Otherwise a name that is not defined would be reported only by the first read or write.
        adapter.rebuild()
    except pydantic.PydanticUserError as error:
        raise TypeError(error.message) from None

    def read(flat: Any) -> Any:
        try:
            # A strict model would not take the text that a UUID or a date is stored as.
            return adapter.validate_python(flat, strict=False, by_name=True, by_alias=True)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise FieldProblem(first["msg"], "".join(map(step_to, first["loc"]))) from None
        except OTHER_REFUSALS as error:
            raise FieldProblem(repr(error)) from error

    return read


def _bare(shape: inspect.Type) -> inspect.Type:
    """The shape without its description, and without None if it is optional."""
    if isinstance(shape, inspect.Metadata):
        return _bare(shape.type)
    if isinstance(shape, inspect.UnionType) and shape.includes_none and len(shape.types) == 2:
        return _bare(next(each for each in shape.types if not isinstance(each, inspect.NoneType)))
    return shape


def _inner_shapes(shape: inspect.Type) -> list[tuple[str, inspect.Type]]:
    """The shapes of a record's or a container's parts, each with the step to it."""
    if isinstance(shape, RECORDS):
        return [(step_to(field.name), field.type) for field in shape.fields]
    if isinstance(shape, inspect.TupleType):
        return [(step_to(index), each) for index, each in enumerate(shape.item_types)]
    if isinstance(shape, inspect.DictType):
        return [("[...]", shape.value_type), ("[...]", shape.key_type)]
    return [("[...]", shape.item_type)] if isinstance(shape, COLLECTIONS) else []


def _shapes_in(shape: inspect.Type, path: str, seen: set[int]) -> Iterator[tuple[str, inspect.Type]]:
    """This shape and all those inside it, each with its path. A class may contain itself."""
    if id(shape := _bare(shape)) not in seen:
        seen.add(id(shape))
        yield path, shape
        choices = [("", each) for each in shape.types] if isinstance(shape, inspect.UnionType) else []
        for step, inner in choices or _inner_shapes(shape):
            yield from _shapes_in(inner, path + step, seen)


def _with_names(path: str, shape: inspect.Type) -> str:
    """Puts the fields' names in place of the indexes and other names that they are stored under."""
    if (first := re.match(r"\[(\d+|\.\.\.)\]|\.[^.[]+", path)) is None:
        return path
    inner = _inner_shapes(shape := _bare(shape))
    if isinstance(shape, RECORDS):
        start = isinstance(shape, inspect.StructType) and shape.tag is not None
        stored = [(f"[{index}]", f".{field.encode_name}") for index, field in enumerate(shape.fields, start)]
        inner = [each for each, steps in zip(inner, stored, strict=True) if first[0] in steps]
    elif isinstance(shape, inspect.TupleType):
        inner = [each for each in inner if each[0] == first[0]]
    else:
        inner = [(first[0], each) for _, each in inner]
    return inner[0][0] + _with_names(path[first.end() :], inner[0][1]) if inner else path

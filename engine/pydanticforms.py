"""How pydantic, and so FastAPI, validates, describes and writes the classes of results.

Only pydantic calls for any of this, so it is never imported for a program that does not use it.
"""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from keyrange.host.forks import Unforkable


def object_schema(
    kind: type,
    handler: Any,
    fields: Mapping[str, object],
    *,
    optional: Mapping[str, object] | None = None,
    build: Callable[..., object] | None = None,
    take_apart: Callable[[Any], dict[str, Any]] = vars,
    prepare: Callable[[object], object] = lambda given: given,
) -> Any:
    """The core schema of a class that is a JSON object with `fields`, which are given as annotations.

    It may lack those that are `optional`. An instance is accepted as it is, and stays one in a dump to Python.
    `build` makes one from fields as keywords.
    `prepare` may rewrite any other input before its fields are validated.
    """
    with Unforkable():
        from pydantic_core import core_schema, to_jsonable_python

    def validate(value: object, validate_fields: Callable[[object], dict[str, Any]]) -> object:
        return value if isinstance(value, kind) else (build or kind)(**validate_fields(prepare(value)))

    def chosen_fields(value: object, info: Any) -> Any:
        """Pydantic leaves it to this function to apply what a route includes or excludes."""
        if not isinstance(value, kind):
            return value  # It is inside an object for which that has been done.
        if info.include is None and info.exclude is None:
            return take_apart(value)
        return to_jsonable_python(take_apart(value), include=info.include, exclude=info.exclude)

    def of_fields(**options: Any) -> Any:
        schemas = {name: core_schema.typed_dict_field(handler.generate_schema(each)) for name, each in fields.items()}
        for name, each in (optional or {}).items():
            schemas[name] = core_schema.typed_dict_field(handler.generate_schema(each), required=False)
        return core_schema.typed_dict_schema(schemas, **options)

    # A dump to Python falls back on the inner schema's serializer, and this is one that then leaves its value alone.
    untouched = core_schema.to_string_ser_schema(when_used="json")
    as_json = core_schema.plain_serializer_function_ser_schema(
        chosen_fields, info_arg=True, return_schema=of_fields(), when_used="json"
    )
    return core_schema.no_info_wrap_validator_function(
        validate, of_fields(serialization=untouched), serialization=as_json, ref=f"keyrange.{kind.__name__}:{id(kind)}"
    )


@cache
def serializer_of(kind: type) -> Any:
    """The `__pydantic_serializer__` that pydantic looks for on a value whose annotation is Any, as in a record."""
    if "pydantic" not in sys.modules or "pydantic_core" not in sys.modules:
        # Debuggers and mocks read every attribute, which must not import pydantic.
        raise AttributeError("__pydantic_serializer__")
    with Unforkable():
        from pydantic import TypeAdapter

    return TypeAdapter(kind).serializer

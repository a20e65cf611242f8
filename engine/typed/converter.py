"""One class's values to msgpack and back."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from keyrange.caches import remember
from keyrange.checks import nested_too_deeply
from keyrange.encoding.codec import unpack_value
from keyrange.host.forks import Unforkable
from keyrange.typed.comparison import difference
from keyrange.typed.fields import MOST_CLASSES, FieldProblem, MisfitError
from keyrange.typed.flattening import by_fields, by_serializers, flatten
from keyrange.typed.reading import reader_for


class Converter:
    """`read` and `write` raise FieldProblem."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.name = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
        try:
            # Both libraries import more of themselves on first use.
            with Unforkable():
                self.read = reader_for(annotation)
        except (TypeError, NameError) as error:
            raise MisfitError(f"a table's values cannot be {self.name:.200}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return converter_for, (self.annotation,)

    def write(self, value: Any) -> Any:
        """The value as a msgpack table holds it. It is refused unless `read` makes an equal value from that."""
        try:
            return self._checked(value, by_fields)
        except FieldProblem:
            if "pydantic" in sys.modules:
                # A serializer may raise anything at a value that does not fit, and the first problem names the field.
                with suppress(Exception):
                    return self._checked(value, by_serializers)
            raise

    def _checked(self, value: Any, stand_in: Callable[[Any], Any]) -> Any:
        try:
            packed, flat = flatten(value, stand_in)
            # A validator may change the lists and dicts that it is given, so it gets a copy.
            problem = difference(value, self.read(unpack_value(packed)))
        except RecursionError:
            raise nested_too_deeply() from None
        if problem:
            raise problem
        return flat


_converters: dict[Any, Converter] = {}


def converter_for(annotation: Any) -> Converter:
    try:
        kept = _converters.get(annotation)
    except TypeError:
        # `Annotated` may hold something that cannot be hashed.
        return Converter(annotation)
    return kept or remember(_converters, annotation, Converter(annotation), MOST_CLASSES)

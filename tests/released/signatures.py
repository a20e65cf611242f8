"""Parameter lists as text, such as "(key, default=None)": reading them from callables, and comparing them."""

import ast
import inspect
import re
from inspect import Parameter, Signature
from types import MethodDescriptorType

# This is the signature of a method that takes anything and only says that the call is not offered.
UNSPECIFIED = "(...)"
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


class Default(str):
    """The source of a default. One that is no literal, such as a marker for "not given", becomes `...`."""

    def __new__(cls, source):
        try:
            return super().__new__(cls, "..." if source == "..." else repr(ast.literal_eval(source)))
        except (ValueError, SyntaxError):
            return super().__new__(cls, "...")

    __repr__ = str.__str__


def parse(text):
    arguments = ast.parse(f"def function{text}: pass").body[0].args
    positional = [(each, Parameter.POSITIONAL_ONLY) for each in arguments.posonlyargs]
    positional += [(each, Parameter.POSITIONAL_OR_KEYWORD) for each in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    listed = [(*each, default) for each, default in zip(positional, defaults, strict=True)]
    listed.append((arguments.vararg, Parameter.VAR_POSITIONAL, None))
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        listed.append((each, Parameter.KEYWORD_ONLY, default))
    listed.append((arguments.kwarg, Parameter.VAR_KEYWORD, None))
    return [
        Parameter(each.arg, kind, default=Default(ast.unparse(default)) if default else Parameter.empty)
        for each, kind, default in listed
        if each is not None
    ]


def embedded_parameters(compiled):
    """Cython puts the signature on the first line of the docstring, with C types before some of the names."""
    text = re.match(r"[\w.]+(\(.*\))", compiled.__doc__)[1]
    parameters = parse(re.sub(r"(?<=[(,]) ?(?:[\w.]+ )+(?=\w)", "", text))
    if inspect.isclass(compiled) and any(each.kind == Parameter.KEYWORD_ONLY for each in parameters):
        # When Cython leaves a constructor's `self` out, it puts the `*` one place too late. A call shows if it did.
        count = sum(each.kind in POSITIONAL for each in parameters)
        try:
            compiled(*[None] * count)
        except TypeError as error:
            if "positional argument" in str(error):
                parameters[count - 1] = parameters[count - 1].replace(kind=Parameter.KEYWORD_ONLY)
    return parameters


def is_compiled(function):
    if inspect.isclass(function):
        return not inspect.isfunction(function.__init__) and not inspect.isfunction(function.__new__)
    return inspect.isbuiltin(function) or isinstance(function, MethodDescriptorType)


def signature_of(function, *, takes_self=False):
    """It has no annotations, and no parameters whose names say that they are private."""
    if is_compiled(function):
        parameters = embedded_parameters(function)
    else:
        parameters = [
            Parameter(
                name, each.kind, default=each.empty if each.default is each.empty else Default(repr(each.default))
            )
            for name, each in inspect.signature(function).parameters.items()
        ]
    if takes_self and parameters[0].kind in POSITIONAL:
        del parameters[0]
    if [each.name for each in parameters] == ["_", "__"]:
        return UNSPECIFIED
    return str(Signature([each for each in parameters if not each.name.startswith("_")]))


def broken_calls(released, today):
    """Says why a call that fitted the released signature could fail, or mean something else, with today's."""
    if released == UNSPECIFIED:
        return
    if today == UNSPECIFIED:
        yield "it is no longer offered"
        return
    old, new = parse(released), parse(today)
    unclaimed = list(new)
    for place, before in enumerate(old):
        if before.kind in VARIADIC:
            after = next((each for each in new if each.kind == before.kind), None)
        elif before.kind == Parameter.POSITIONAL_ONLY:
            after = new[place] if place < len(new) else None
        else:
            after = next((each for each in new if each.name == before.name and each.kind not in VARIADIC), None)
        if after is None:
            yield f"{before.name} is gone"
            continue
        unclaimed = [each for each in unclaimed if each is not after]
        if before.kind in (*POSITIONAL, Parameter.VAR_POSITIONAL) and new.index(after) != place:
            yield f"{before.name} has moved"
        if after.kind not in (before.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{before.name} is now {after.kind.description}"
        if before.default is not before.empty and after.default != before.default:
            yield (
                f"{before.name} is now required" if after.default is after.empty else f"{before.name} has a new default"
            )
    for added in unclaimed:
        if added.kind not in VARIADIC and added.default is added.empty:
            yield f"{added.name} is new and required"

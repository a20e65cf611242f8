"""Describes a Typer program's commands, with their arguments and flags."""

import enum
import typing

import typer


def choices_in(annotation):
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for inner in typing.get_args(annotation) for choice in choices_in(inner)]


def plain(default):
    if isinstance(default, enum.Enum):
        return default.value
    if isinstance(default, list | tuple):
        return [plain(each) for each in default]
    return default if isinstance(default, bool | int | float | str | None) else str(default)


def describe_parameter(parameter):
    facts = {"required": True} if parameter.required else {"default": plain(parameter.default)}
    if getattr(parameter, "is_flag", False):
        facts["switch"] = True
    if parameter.multiple or parameter.nargs == -1:
        facts["repeats"] = True
    optional = {
        "choices": choices_in(parameter.type_descriptor.annotation) or None,
        "minimum": parameter.min,
        "maximum": parameter.max,
        "variable": parameter.envvar,
    }
    return facts | {name: value for name, value in optional.items() if value is not None}


def describe_command(way, command):
    """An argument is known by its place. Nobody types its name, which only serves to tell that it has moved."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    described = {
        f"argument {place}": {"name": (each.metavar or each.name).strip("[].").upper()} | describe_parameter(each)
        for place, each in enumerate(arguments, 1)
    }
    for option in (each for each in command.params if each not in arguments):
        longest = max(option.opts, key=len)
        for flag in option.opts:
            described[flag] = describe_parameter(option) | ({} if flag == longest else {"short for": longest})
        described |= dict.fromkeys(option.secondary_opts, f"the opposite of {longest}")
    listing = {way: described}
    for name, inner in getattr(command, "commands", {}).items():
        described[name] = "command"
        listing |= describe_command(f"{way} {name}", inner)
    return listing


def describe_commands(program, app):
    return describe_command(program, typer.main.get_command(app))

"""Describes what a module, a class or an object offers, without naming any internal module or class."""

import dataclasses
import inspect
from collections import abc
from importlib import import_module

import keyrange

from .signatures import signature_of

MODULES = "keyrange", "keyrange.keyfile", "keyrange.service", "keyrange.testing", "keyrange.testing.strategies"
# Programs get these from a store. Their constructors take internal objects, and so are not promised.
HANDLES = "Collection ConnectedStore Job Jobs ShardedStore Snapshot Store Table Tenant Transaction"
PROTOCOLS = "bool call contains delitem enter eq exit geo_interface getitem iter len reversed setitem str"
STANDARD_BASES = [
    *(Exception, ImportError, OSError, ValueError, dict, list, tuple),
    *(abc.Hashable, abc.ItemsView, abc.KeysView, abc.Mapping, abc.MutableMapping, abc.ValuesView),
]


def exports(module):
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in module.__all__ if hasattr(module, name)}
    # Without `__all__`, what the module has imported from elsewhere must be told from what it offers.
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and inspect.isfunction(value) and value.__module__.startswith("keyrange.testing")
    }


def describe_members(kind):
    """Members of Python's built-in types differ between its versions, and "subclass of list" already promises them."""
    protocols = {f"__{name}__" for name in PROTOCOLS.split()}
    described = {}
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        member = vars(owner)[name]
        if owner.__module__ == "builtins" or (name.startswith("_") and (name not in protocols or member is None)):
            continue
        if name in protocols:
            described[name] = "protocol"
        elif isinstance(member, staticmethod | classmethod):
            described[name] = signature_of(getattr(kind, name))
            described[f"{name} needs no instance"] = "yes"
        else:
            described[name] = signature_of(member, takes_self=True) if callable(member) else "attribute"
    return described


def describe_class(kind):
    bases = {base.__name__: base for base in STANDARD_BASES}
    bases |= {f"keyrange.{name}": value for name, value in exports(keyrange).items() if inspect.isclass(value)}
    described = {f"subclass of {name}": "yes" for name, base in bases.items() if issubclass(kind, base)}
    if hasattr(kind, "_fields"):
        described["tuple fields"] = ", ".join(kind._fields)
    if dataclasses.is_dataclass(kind):
        described |= {f"dataclass field {field.name}": "yes" for field in dataclasses.fields(kind)}
        described |= {field.name: "attribute" for field in dataclasses.fields(kind)}
    return described | describe_members(kind)


def describe_object(value):
    if isinstance(value, abc.Iterator):
        # A scan is only promised to be an iterator. Whatever else its class has is there for the engine.
        return {"subclass of Iterator": "yes"}
    attributes = [name for name in getattr(value, "__dict__", ()) if not name.startswith("_")]
    return dict.fromkeys(attributes, "attribute") | describe_class(type(value))


def describe_constructor(name, kind):
    owner = next(base for base in kind.__mro__ if {"__init__", "__new__"} & vars(base).keys())
    if name in HANDLES.split():
        return {}
    if owner.__module__ != "builtins":
        return {"constructor": signature_of(kind)}
    return {"constructor": "()" if owner is object else "(iterable=(), /)" if owner is list else "(*args)"}


def describe_modules():
    listing = {}
    for module in MODULES:
        listing[module] = {}
        for name, value in exports(import_module(module)).items():
            if inspect.isclass(value):
                listing[module][name] = "class"
                listing[f"{module}.{name}"] = describe_constructor(name, value) | describe_class(value)
            else:
                listing[module][name] = signature_of(value) if callable(value) else "attribute"
    return listing

"""A pytest plugin that lets the released tests run, unmodified, on today's code. `make released` loads it."""

import ast
import builtins
from importlib import import_module
from operator import attrgetter
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from internal_names import TODAY
from left_out import LEFT_OUT

PUBLIC_MODULES = "keyrange", "keyrange.keyfile", "keyrange.service", "keyrange.testing", "keyrange.testing.strategies"
EXCLUDED = {f"tests/{name}" for names in LEFT_OUT.values() for name in names}


class Unneeded:
    """Stands in for a name that no selected test should use."""

    def __init__(self, name):
        vars(self)["_name"] = name

    def _refuse(self, *_, **__):
        raise AssertionError(f"a selected test uses {self._name}, so internal_names.py must say where it is today")

    __call__ = __setattr__ = __eq__ = _refuse

    def __getattr__(self, attribute):
        # While it collects, pytest probes every global of a test file for private attributes.
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        self._refuse()


def is_public(module, name):
    if f"{module}.{name}" in PUBLIC_MODULES:
        return True
    # Only `strategies` has no `__all__`, and all its names are public.
    return module in PUBLIC_MODULES and name in getattr(import_module(module), "__all__", [name])


def find_today(module, name):
    released = f"{module}.{name}"
    if released in TODAY:
        return Unneeded(released) if TODAY[released] is None else resolve_name(TODAY[released])
    if is_public(module, name):
        return resolve_name(released)
    raise ImportError(f"{released} is neither public nor in internal_names.py")


def settle(store):
    attrgetter(TODAY["store._engine.upkeep.wait"])(SimpleNamespace(store=store))()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    """Redirects the imports of the released files alone. Aliases in `sys.modules` could hide a fault in the package."""
    released_tests, plain_import = f"{early_config.rootpath}/tests/", builtins.__import__

    def redirecting_import(name, globals=None, locals=None, fromlist=(), level=0):
        from_released_file = fromlist and str((globals or {}).get("__file__")).startswith(released_tests)
        if from_released_file and name.partition(".")[0] == "keyrange":
            return SimpleNamespace(**{each: find_today(name, each) for each in fromlist})
        module = plain_import(name, globals, locals, fromlist, level)
        if from_released_file and name == "stores":
            module.settle = settle
        return module

    builtins.__import__ = redirecting_import
    # The released files import keyrange at their tops only, so the tests themselves run with Python's own import.
    early_config.pluginmanager.register(ImportRestorer(plain_import))


class ImportRestorer:
    def __init__(self, plain_import):
        self._plain_import = plain_import

    def pytest_collection_finish(self):
        builtins.__import__ = self._plain_import


class RedirectingMonkeyPatch(pytest.MonkeyPatch):
    def setattr(self, target, *arguments, **options):
        super().setattr(TODAY.get(target, target) if isinstance(target, str) else target, *arguments, **options)


@pytest.fixture
def monkeypatch():
    with RedirectingMonkeyPatch.context() as patch:
        yield patch


def exists(root, test):
    file, _, function = test.partition("[")[0].partition("::")
    if not (root / file).is_file():
        return False
    defined = ast.parse((root / file).read_bytes()).body
    return not function or any(isinstance(each, ast.FunctionDef) and each.name == function for each in defined)


def pytest_configure(config):
    if missing := sorted(test for test in EXCLUDED if not exists(config.rootpath, test)):
        raise pytest.UsageError(f"left_out.py names tests that the release does not have: {', '.join(missing)}")


def pytest_ignore_collect(collection_path, config):
    # False would overrule pytest's own reasons to ignore a path.
    return collection_path.relative_to(config.rootpath).as_posix() in EXCLUDED or None


def pytest_collection_modifyitems(config, items):
    """If nothing remains, pytest itself fails, with status 5."""
    left_out = {item for item in items if {item.nodeid, item.nodeid.partition("[")[0]} & EXCLUDED}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]

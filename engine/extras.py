"""Checking that an optional dependency is installed, and naming the extra to install if it is not."""

from importlib.util import find_spec

from keyrange.errors import Error


class MissingExtraError(Error, ImportError):
    """An optional package is not installed."""


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f'this needs the package {module}; in the checkout, run: pip install ".[{extra}]"')

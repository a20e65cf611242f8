"""Checking that an optional dependency is installed, and naming the extra to install if it is not."""

from importlib.util import find_spec

from keyrange.errors import Error


class MissingExtraError(Error, ImportError):
    """An optional package is not installed, or a package is of another release than is needed."""


def require_release(package: str, installed: str, wanted: str) -> None:
    """For a package whose output is stored in indexes, and must be the same when their records are next changed."""
    if not f"{installed}.".startswith(f"{wanted}."):
        raise MissingExtraError(f"text indexes are made with {package} {wanted}, and {installed} is installed")


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f'this needs the package {module}; in the checkout, run: pip install ".[{extra}]"')

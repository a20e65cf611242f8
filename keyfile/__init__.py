"""The file format on its own: write sorted ranges to a file, get their extents back, search one."""

from keyrange.keyfile.building import KeyfileWriter
from keyrange.keyfile.file import Extent, Keyfile

__all__ = ["Extent", "Keyfile", "KeyfileWriter"]

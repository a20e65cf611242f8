"""The file format on its own: write sorted ranges to a file, get their extents back, search one."""

from keyrange.keyfile.file import Extent, Keyfile
from keyrange.keyfile.writing.building import KeyfileWriter

__all__ = ["Extent", "Keyfile", "KeyfileWriter"]

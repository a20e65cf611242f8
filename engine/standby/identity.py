"""Telling a store from its copies. They share its id, which is in every file, so each copy has a file with another."""

import os

from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder
from keyrange.meta.names import IDENTITY

SIZE = 16


def give_identity(folder: Folder) -> None:
    """For a copy that is not a store yet. The caller syncs the folder."""
    folder.remove(IDENTITY)
    folder.write_file(IDENTITY, os.urandom(SIZE))


def identity_of(folder: Folder, store_id: bytes) -> bytes:
    if (file := folder.find(IDENTITY)) is None:
        return store_id
    with Closing(file):
        return file.read(SIZE, 0)

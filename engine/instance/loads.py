"""Loads that have been committed and not yet published.

A load commits with a marker that is the first frame of a new log, and so takes no lock but the write lock, for one
append. Its files lie between that log and the one before, until the flush of the earlier log publishes them.
"""

from collections.abc import Sequence
from contextlib import suppress

from keyrange.errors import CorruptionError
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.reader import Range
from keyrange.keyfile.survey import first_key, last_key
from keyrange.layers.layer import ExtentLayer, Layer
from keyrange.layers.parts import PartsLayer
from keyrange.log.logfiles import open_log
from keyrange.log.logreader import LogReader
from keyrange.meta.drafts import LoadNote


def load_at_start(log: LogReader, end: int) -> LoadNote | None:
    note = log.load_note(end)
    return LoadNote.decode(note) if note else None


def logged_loads(folder: Folder, store_id: bytes, first_log: int) -> set[str]:
    """The tokens of the loads that wait for a flush. The caller holds the publish lock."""
    tokens, number = set(), first_log + 1
    while (log := open_log(folder, store_id, number)) is not None:
        # A log may have no whole frame yet. One with a marker has it from the moment that it has its name.
        with suppress(CorruptionError):
            if (load := load_at_start(log.reader, log.size)) is not None:
                tokens.add(load.token)
        number += 1
    return tokens


def loaded_layers(ranges: Sequence[Range], below: Layer | None) -> Layer | None:
    """The ranges that a load has written for one table, oldest first, on top of `below`.

    Those that follow each other in key order make one layer.
    """
    runs: list[list[tuple[bytes, Range]]] = []
    for each in ranges:
        if each.rows or each.tombstones:
            start = first_key(each) or b""
            if not runs or start <= (last_key(runs[-1][-1][1]) or b""):
                runs.append([])
            runs[-1].append((start if runs[-1] else b"", each))
    for run in runs:
        if len(run) == 1:
            below = ExtentLayer(run[0][1], below)
        else:
            below = parts = PartsLayer([start for start, _ in run], below)
            for index, (_, each) in enumerate(run):
                parts.open(index, ExtentLayer(each, None))
    return below

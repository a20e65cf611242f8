"""Bulk loads: rows go straight into a new segment, which then becomes the newest extent of its tables."""

from collections.abc import Iterable

from keyrange.errors import InvalidInputError
from keyrange.keyfile.file import SORT_MEMORY
from keyrange.meta.names import describe, prefix_of
from keyrange.meta.storefile import StoreFileWriter
from keyrange.tables.batch import load_marker
from keyrange.tables.engine import Engine
from keyrange.tables.flush import flush_logs_before
from keyrange.tables.logfiles import EVERYTHING
from keyrange.tables.scope import dropped
from keyrange.tables.table import Pairs, Table
from keyrange.tables.view import tenant_tag


def load_tables(engine: Engine, loads: Iterable[tuple[Table, Pairs]]) -> None:
    engine.require_writable()
    engine.upkeep.limit_files()
    tables: dict[bytes, Table] = {}
    rows = 0
    with StoreFileWriter(engine.folder, engine.settings.block_size, SORT_MEMORY) as writer:
        # A caller waits for a load, so it may use a second core. Background merges may not.
        writer.output.overlapped = True
        for table, pairs in loads:
            if table._key in tables:
                raise InvalidInputError(f"{describe(table._key)} is given twice in one load")
            tables[table._key] = table
            writer.sorter.begin(table._has_layers())
            table._feed(writer.sorter, pairs)
            writer.list_table(table._key, table._identity, *writer.sorter.finish())
            rows += writer.sorter.rows
        if rows:
            writer.sync_ranges()
            engine.require_open()
            _publish(engine, writer, list(tables.values()))
    engine.upkeep.after_publish()


def _publish(engine: Engine, writer: StoreFileWriter, tables: list[Table]) -> None:
    """A segment lies below the logs, so it is the newest only if they hold nothing of its tables."""
    with engine.publisher.locked():
        if _in_logs(engine, tables):
            with engine.journal:
                engine.writer.rotate()
            flush_logs_before(engine.publisher, engine.control.committed >> 32)
        with engine.journal:
            engine.writer.sync()
            if _in_logs(engine, tables):
                # Only what came in during the flush above, so writers are not held for long.
                engine.writer.rotate()
                flush_logs_before(engine.publisher, engine.control.committed >> 32)
            generation = engine.catalog.load()
            for table in tables:
                row = generation.listed_row(table._key)
                if row is None or row.identity != table._identity:
                    raise dropped(table)
            engine.writer.append(load_marker(table._identity.id for table in tables))
            engine.control.dirty = True
            engine.publisher.publish(writer)
            engine.control.commit_tail()
            engine.control.dirty = False
        engine.publisher.sweep()


def _in_logs(engine: Engine, tables: list[Table]) -> bool:
    logs = engine.follower.now()[0].logs
    for table in tables:
        tag = tenant_tag(prefix_of(table._key))
        for log in logs:
            if log.has_rows(tag, table._identity.id) or log.listed(tag, table._key, EVERYTHING) is not None:
                return True
    return False

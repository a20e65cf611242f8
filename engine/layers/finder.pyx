"""Finding a table in a file set: whether it exists, under which id, and its layers.

Every handle does this again after every flush, and every snapshot for each table. So the usual case is compiled: a
table in one region whose files can all be read. instance/fileset.py has the methods for the others.
"""

cimport cython

from keyrange.caches cimport remember
from keyrange.keyfile.bytes cimport bytes_of, compare_prefix, slice_of, u32
from keyrange.keyfile.reader cimport Range
from keyrange.layers.layer cimport new_extent_layer
from keyrange.layers.loggedtable cimport new_logged_table
from keyrange.layers.tuning cimport FOUND_TABLES, KNOWN_TABLES
from keyrange.log.frame cimport PAST_EVERY_LOG
from keyrange.meta.listedrows cimport continues_table, last_region_from
from keyrange.meta.openranges cimport OpenRange, OpenRanges, table_id_in

from keyrange.errors import CorruptionError
from keyrange.meta.rows import Identity

cdef object UNASKED = object()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class FoundTable:
    """A table's memtable in the active log, over all its older layers."""

    cpdef int open(self, bytes key=None) except -1:
        """Opens the part of a large table that has `key`, or all of them. That can raise ReplacedError."""
        if self.stored is not None:
            self.stored.open(key)
        return 0

    cdef bint is_whole(self) except -1:
        return self.stored is None or self.stored.is_whole


cdef class TableFinder:
    """The compiled half of FileSet, which describes the arguments."""

    def __init__(self, Control control not None, manifest, logs, dict loads not None, dict known not None):
        self.control, self.number, self.first_tables = control, manifest.generation, manifest.first_tables
        self.logs, self.loads, self.known = tuple(logs), loads, known
        self.active, self.dependents = self.logs[len(self.logs) - 1], Dependents()
        self.regions, self.identities, self.found = {}, {}, {}

    def forget_files(self):
        """From now on it keeps no file mapped but those that are read through it."""
        regions, found = self.regions, self.found
        self.retired, self.regions, self.found = True, {}, {}
        del regions, found

    cpdef u64 position(self) except? 0:
        """The committed position, with the log followed up to it; or 0 if reading there takes a later file set."""
        cdef u64 position = self.control.position_in(self.number, self.active.number)
        if self.active.end < <u32>position:
            self.active.walk(<u32>position)
        return position

    cdef list files_of(self, Py_ssize_t region):
        files = self.regions.get(region, UNASKED)
        if files is UNASKED:
            files = self._readable_files(region)
            if not self.retired:
                self.regions[region] = files
        return files

    cdef list files_with(self, bytes key):
        """The files that may have the table, oldest first. None if it spans regions, or one of them is unreadable."""
        cdef Py_ssize_t region = last_region_from(self.first_tables, key)
        return None if continues_table(self.first_tables, region, key) else self.files_of(region)

    cdef object pin_for(self, bytes prefix):
        """As `Generation.pin`, for a tenant. One that lies within a region needs no list of its own."""
        cdef Py_ssize_t region = last_region_from(self.first_tables, prefix), following = region + 1
        files = None
        if following == len(self.first_tables) or compare_prefix(
            slice_of(<bytes>self.first_tables[following]), slice_of(prefix)
        ):
            files = self.files_of(region)
        return self.generation.pin(prefix) if files is None else files

    cdef bint is_logged(self, bytes key, u64 tag, u64 offset, Slice* identity) except -1:
        """Whether a log, or a load between two, has created or dropped the table. `identity` is empty for a drop."""
        cdef LogIndex log
        for log in reversed(self.logs):
            if log.lists(tag, slice_of(key), offset if log is self.active else PAST_EVERY_LOG, identity):
                return True
            if self.loads:
                for file in self.loads.get(log.number, ()):
                    if (<OpenRanges?>file).lists(key, identity):
                        return True
        return False

    cpdef object identity(self, bytes key, u64 tag, u64 offset):
        """The identity of the table `key` at `offset`, or None if there is no such table then."""
        cdef Slice logged
        if self.is_logged(key, tag, offset, &logged):
            return self.decoded(key, logged)
        identity = self.identities.get(key, UNASKED)
        if identity is UNASKED:
            identity = remember(self.identities, key, self.stored_identity(key), FOUND_TABLES)
        return identity

    cdef object stored_identity(self, bytes key):
        """A table that is new to this opening is looked up in Table.meta, which checks that against the trailers."""
        cdef list files = self.files_with(key)
        cdef Slice listed
        try:
            for file in reversed(files or []):
                if (<OpenRanges>file).lists(key, &listed):
                    if key in self.known or not listed.size:
                        return self.decoded(key, listed)
                    break
            else:
                if files is not None:
                    return None
        except CorruptionError:
            pass  # The row says which files matter to this table, and raises if the damaged one is among them.
        row = self.row(key)
        return None if row is None else remember(self.known, key, row.identity, KNOWN_TABLES)

    cdef object decoded(self, bytes key, Slice identity):
        if not identity.size:
            return None
        known = self.known.get(key)
        if known is not None and <u64>(<tuple>known)[0] == table_id_in(identity):
            return known
        return remember(self.known, key, Identity.decode(bytes_of(identity)), KNOWN_TABLES)

    cdef FoundTable standing(self, bytes key, u64 tag, u64 table, u64 offset):
        """As `find`, or None unless the table still has this id at `offset`."""
        cdef Slice logged
        cdef bint is_logged = self.is_logged(key, tag, offset, &logged)
        if is_logged and table_id_in(logged) != table:
            return None
        cdef FoundTable found = self.found.get(key)
        if found is None or found.logged.table != table:
            found = self.layered(key, tag, table)
            # The handle keeps it. Sharing it pays only if it has opened parts or remembers counts.
            if found.stored is not None or self.active.mentions(tag, table) or len(self.logs) > 1:
                remember(self.found, key, found, FOUND_TABLES)
        return found if is_logged or found.in_files else None

    cpdef FoundTable find(self, bytes key, u64 tag, u64 table):
        """It leaves it to the caller to open the parts of a large table that it will read."""
        cdef FoundTable found = self.found.get(key)
        if found is not None and found.logged.table == table:
            return found
        return remember(self.found, key, self.layered(key, tag, table), FOUND_TABLES)

    cdef FoundTable layered(self, bytes key, u64 tag, u64 table):
        cdef FoundTable found = FoundTable.__new__(FoundTable)
        cdef LogIndex log
        cdef Layer below = self.stored_layers(key, table, found)
        for log in self.logs:
            if self.loads and log.number in self.loads:
                below = self._loaded_layers(log.number, key, table, below)
            if log is self.active:
                found.logged = new_logged_table(log, tag, table, below)
            elif log.mentions(tag, table):
                below = new_logged_table(log, tag, table, below).at(PAST_EVERY_LOG).first()
        return found

    cpdef LoggedTable logged_table(self, bytes key, u64 tag, u64 table):
        """As `find`, with all parts opened. The table's files must have been pinned."""
        cdef FoundTable found = TableFinder.find(self, key, tag, table)
        found.open()
        return found.logged

    cdef Layer stored_layers(self, bytes key, u64 table, FoundTable found):
        cdef list files = self.files_with(key)
        if files is not None:
            try:
                return stacked(files, key, table, &found.in_files)
            except CorruptionError:
                pass  # As in `stored_identity`.
        stored = self._stored_table(key, table)
        found.in_files, found.stored = stored.exists, None if stored.is_whole else stored
        return stored.top


cdef Layer stacked(list files, bytes key, u64 table, bint* in_files):
    """The table's ranges in `files`, back to the newest that names another table so, or says that it was dropped."""
    cdef list newer = None
    cdef OpenRange opened
    cdef Range rows, oldest = None
    cdef bint listed = False
    for file in reversed(files):
        opened = (<OpenRanges>file).listed_range(key, table, &listed)
        if opened is None:
            if listed:
                break
            continue
        in_files[0], rows = True, opened.range
        if rows.footer.rows or rows.footer.tombstones or rows.masks is not None:
            if oldest is not None:
                newer = newer or []
                newer.append(oldest)
            oldest = rows
    cdef Layer top = None if oldest is None else new_extent_layer(oldest, None)
    while newer:
        top = new_extent_layer(newer.pop(), top)
    return top

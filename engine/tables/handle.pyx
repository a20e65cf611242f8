"""The methods of Table that are too short to afford a Python frame. Anything slow goes to its scope."""

from cpython.ref cimport PyObject

from keyrange.keyfile.bytes cimport Slice, bytes_of, slice_of, span, store64, u32, u64
from keyrange.keyfile.reader cimport ABSENT, FOUND, Totals
from keyrange.keyfile.sorter cimport Sorter
from keyrange.tables.batch cimport Batch, new_batch
from keyrange.tables.codec cimport decode_key, decode_value, encode_bound, encode_key, encode_value, prefix_stop
from keyrange.tables.control cimport Control, Words, shared_load
from keyrange.tables.frame cimport DELETE, DELETE_FROM, DELETE_RANGE, DIRECTORY, PUT, Frame
from keyrange.tables.journal cimport DONE, Journal
from keyrange.tables.layer cimport PROBES, Layer, Probe, lookup, lookup_many
from keyrange.tables.logindex cimport LogIndex
from keyrange.tables.memtable cimport Memtable
from keyrange.tables.scan cimport Scan, open_scan
from keyrange.tables.stack cimport MemtableLayer, Stack

from keyrange.errors import InvalidInputError

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* overflow) except? -1

cdef u64 EVERYTHING = <u64>-1


cdef class Handle:
    # A lookup reads only these.
    cdef Words* words  # NULL in a snapshot or transaction, which never moves.
    cdef u64 position
    cdef u64 generation
    cdef Layer first
    cdef MemtableLayer top  # None until the scope has bound it, and again once that is outdated.
    cdef list reads
    cdef int key_kind
    cdef int value_kind

    cdef Stack stack
    cdef u32 directory_count
    cdef u64 vouched
    cdef u64 tag
    cdef u64 table
    cdef Control control
    cdef Journal journal
    cdef readonly bytes _key
    cdef readonly object _scope
    cdef object __weakref__

    def __init__(self, scope, bytes key not None, u64 tag, identity):
        self._scope, self._key, self.tag = scope, key, tag
        self.table, self.key_kind, self.value_kind = identity

    def _follow(self, Control control not None, u64 table):
        """The table is in this store, or has moved to it, under this id."""
        if control is not self.control or table != self.table:
            # Letting go of the old page can let other threads run, so that comes last.
            old = self.control
            self.control, self.words, self.table, self.vouched = control, control.words, table, 0
            self._unbind()
            del old

    def _track(self, list reads not None):
        """Each read then adds its (start, stop), or its Scan, to `reads`."""
        self.reads = reads

    def _bind(self, Stack stack not None, u64 generation, u64 position):
        cdef Memtable* directory
        if stack.table != self.table:
            return  # Another thread has followed a move meanwhile.
        stack.index.memtable(self.tag, DIRECTORY, &directory)
        cdef u32 directory_count = stack.index.bound(directory, <u32>position)
        cdef MemtableLayer top = stack.top(<u32>position)
        self.stack, self.generation, self.position = stack, generation, position
        self.directory_count = directory_count
        self.show(top)

    def _overlay(self, LogIndex writes not None):
        """Puts a transaction's own writes on top."""
        if self.stack.index is not writes:
            self.stack = Stack(writes, self.tag, self.table, self.first)
        self.show(self.stack.top(EVERYTHING))

    def _unbind(self):
        # Dropping the layers can unmap a file and let other threads run, so they go last.
        held = self.top, self.stack
        self.top, self.first, self.stack = None, None, None
        del held

    cdef inline int show(self, MemtableLayer top) except -1:
        old = self.top
        self.top, self.first = top, top.first()
        del old
        return 0

    cdef inline int refresh(self) except -1:
        if self.top is None or (
            self.words != NULL
            and (shared_load(&self.words.committed) != self.position
                 or shared_load(&self.words.generation) > self.generation)
        ):
            self.catch_up()
        return 0

    cdef int catch_up(self) except -1:
        cdef Memtable* directory
        cdef LogIndex index
        cdef u64 committed
        if self.top is not None:
            # In this order: a generation is announced before any frame that depends on it.
            committed, index = shared_load(&self.words.committed), self.stack.index
            if shared_load(&self.words.generation) <= self.generation and committed >> 32 == index.number:
                index.walk(<u32>committed)
                index.memtable(self.tag, DIRECTORY, &directory)
                if directory == NULL or directory.count == self.directory_count:
                    if index.bound(index.existing(self.tag, self.table), EVERYTHING) != self.top.bound:
                        self.show(self.stack.top(EVERYTHING))
                    self.position = committed
                    return 0
        self._scope.bind(self)
        while self.top is None:
            self._scope.bind(self)
        return 0

    cdef inline int note_key(self, Slice key) except -1:
        cdef bytes start
        if self.reads is not None:
            start = bytes_of(key)
            self.reads.append((start, start + b"\0"))
        return 0

    cdef inline bint find(self, key, Probe* probe) except -1:
        """The value lasts only until Python code runs, which may unbind this handle."""
        key = encode_key(self.key_kind, key, &probe.key)
        self.note_key(probe.key)
        self.refresh()
        probe.hash = 0
        return lookup(<void*>self.first, probe) == FOUND

    def get(self, key, default=None):
        """The value of `key`, or `default`. A binary search; no system call and no lock."""
        cdef Probe probe
        return decode_value(self.value_kind, probe.value) if self.find(key, &probe) else default

    def __getitem__(self, key):
        cdef Probe probe
        if not self.find(key, &probe):
            raise KeyError(key)
        return decode_value(self.value_kind, probe.value)

    def __contains__(self, key):
        cdef Probe probe
        return self.find(key, &probe)

    def get_many(self, keys, default=None):
        """The values in the order asked, all from one moment. Faster than `get` for each key."""
        cdef Probe[PROBES] probes
        if isinstance(keys, (str, bytes)):
            raise TypeError("get_many takes an iterable of keys, not one key")
        cdef list wanted = list(keys)
        cdef Py_ssize_t done = 0, count, index
        self.refresh()
        cdef Layer first = self.first
        while done < len(wanted):
            count = min(<Py_ssize_t>PROBES, len(wanted) - done)
            for index in range(count):
                key = wanted[done + index]
                owner = encode_key(self.key_kind, key, &probes[index].key)
                if owner is not key:
                    wanted[done + index] = owner
                self.note_key(probes[index].key)
                probes[index].hash, probes[index].outcome = 0, ABSENT
            lookup_many(<void*>first, probes, count)
            for index in range(count):
                if probes[index].outcome == FOUND:
                    wanted[done + index] = decode_value(self.value_kind, probes[index].value)
                else:
                    wanted[done + index] = default
            done += count
        return wanted

    cdef tuple bounds(self, start, stop, prefix):
        cdef bytes low = b"" if start is None else encode_bound(self.key_kind, start)
        cdef bytes high = None if stop is None else encode_bound(self.key_kind, stop)
        cdef bytes first, last
        if prefix is not None:
            first = encode_bound(self.key_kind, prefix)
            last = prefix_stop(self.key_kind, first)
            if first > low:
                low = first
            if high is None or (last is not None and last < high):
                high = last
        return low, low if high is not None and high < low else high

    def scan(self, start=None, stop=None, *, prefix=None, bint reverse=False, limit=None):
        """Iterates over (key, value) for `start <= key < stop`, as the table is at this call."""
        cdef bytes low, high
        low, high = self.bounds(start, stop, prefix)
        cdef Py_ssize_t most = -1 if limit is None else PyNumber_AsSsize_t(limit, NULL)
        if limit is not None and most < 0:
            raise InvalidInputError(f"limit must not be negative, and is {limit}")
        self.refresh()
        cdef Scan scan = open_scan(self.top, low, high, reverse, most)
        scan.key_kind, scan.value_kind = self.key_kind, self.value_kind
        if self.reads is not None:
            self.reads.append(scan)
        return scan

    def _scan_parts(self, int parts, bint reverse):
        cdef Scan scan = self.scan(reverse=reverse)
        scan.parts = parts
        return scan

    def _measure(self, start, stop, prefix):
        """(rows, bytes) of the live rows within the bounds."""
        cdef Totals totals = Totals(0, 0)
        cdef bytes low, high
        low, high = self.bounds(start, stop, prefix)
        self.refresh()
        cdef MemtableLayer top = self.top
        if self.reads is not None:
            self.reads.append((low, high))
        if not low and high is None:
            top.total(&totals)
        elif low != high:
            top.measure(slice_of(low), slice_of(high), &totals)
        return totals.rows, totals.bytes

    cdef inline Batch batch(self, size_t room):
        cdef Batch batch = new_batch(self.tag, room + len(self._key) + 32)
        batch.open(self.table, slice_of(self._key))
        return batch

    cdef int submit(self, Batch batch) except -1:
        cdef Journal journal
        # A write is blind. It looks at the log only after a drop, which is also how a tenant's rules change.
        if self.words == NULL:
            self.refresh()
        elif self.vouched == 0 or shared_load(&self.words.last_drop) > self.vouched:
            journal, position, table = self._scope.vouch(self)
            self.journal, self.vouched = journal, position if table == self.table else 0
        journal, batch.vouched = self.journal, self.vouched
        if journal is None or batch.count == 0 or not batch.vouched:
            self._scope.commit(self, batch)
        else:
            store64(batch.buffer.data + sizeof(Frame), self.table)
            if journal.append(batch, None) != DONE:
                self._scope.commit(self, batch)
        return 0

    def put(self, key, value):
        """Stores `value` under `key`. One append to the log; the old value is not looked up."""
        cdef Slice stored_key, stored_value
        key = encode_key(self.key_kind, key, &stored_key)
        value = encode_value(self.value_kind, value, &stored_value)
        cdef Batch batch = self.batch(stored_key.size + stored_value.size)
        batch.add(PUT, stored_key, stored_value)
        self.submit(batch)

    def put_many(self, pairs):
        """Stores (key, value) pairs, or a mapping's items, as one atomic batch of at most 256 MiB."""
        cdef Slice stored_key, stored_value
        cdef Batch batch = self.batch(4096)
        for key, value in as_pairs(pairs):
            key = encode_key(self.key_kind, key, &stored_key)
            value = encode_value(self.value_kind, value, &stored_value)
            batch.add(PUT, stored_key, stored_value)
        self.submit(batch)

    def delete(self, key):
        """Removes `key`. It is no error if it is missing."""
        cdef Slice stored_key
        key = encode_key(self.key_kind, key, &stored_key)
        cdef Batch batch = self.batch(stored_key.size)
        batch.add(DELETE, stored_key, span(NULL, 0))
        self.submit(batch)

    def delete_range(self, start=None, stop=None, *, prefix=None):
        """Removes every key within the bounds, of which there must be one. The rows are not visited."""
        if start is None and stop is None and prefix is None:
            raise InvalidInputError("delete_range needs start, stop or prefix; clear() empties the table")
        self._delete_range(start, stop, prefix)

    def _delete_range(self, start, stop, prefix):
        cdef bytes low, high
        low, high = self.bounds(start, stop, prefix)
        cdef Batch batch = self.batch(64)
        if low != high:
            batch.add(DELETE_FROM if high is None else DELETE_RANGE, slice_of(low), slice_of(high))
        self.submit(batch)

    def _feed(self, Sorter sorter not None, pairs):
        cdef Slice stored_key, stored_value
        for key, value in as_pairs(pairs):
            key = encode_key(self.key_kind, key, &stored_key)
            value = encode_value(self.value_kind, value, &stored_value)
            sorter.add(stored_key, stored_value)

    # For a table whose rows are on another machine, which takes them as they are stored.

    def _encoded_key(self, key):
        return encode_bound(self.key_kind, key)

    def _encoded_value(self, value):
        cdef Slice stored
        value = encode_value(self.value_kind, value, &stored)
        return bytes_of(stored)

    def _encoded_bounds(self, start, stop, prefix):
        return self.bounds(start, stop, prefix)

    def _decoded_key(self, bytes key not None):
        return decode_key(self.key_kind, slice_of(key))

    def _decoded_value(self, bytes value not None):
        return decode_value(self.value_kind, slice_of(value))


cdef inline object as_pairs(pairs):
    return pairs if type(pairs) is list or not hasattr(pairs, "keys") else pairs.items()

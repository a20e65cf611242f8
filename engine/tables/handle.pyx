"""The methods of Table that are too short to afford a Python frame. Anything slow goes to the handle's scope.

Users hold these objects, so what a scope needs of a handle is in the functions at the end, not among its methods.
"""

from cpython.ref cimport PyObject

from keyrange.encoding.codec cimport decode_value, encode_key, encode_value, key_bounds
from keyrange.keyfile.bytes cimport bytes_of, prefetch, slice_of, span, store64, u32
from keyrange.keyfile.reader cimport ABSENT, FOUND
from keyrange.keyfile.writing.sorter cimport Sorter
from keyrange.layers.binding cimport is_current, new_binding
from keyrange.layers.dependents cimport join
from keyrange.layers.finder cimport latest
from keyrange.layers.layer cimport UNOPENED, ExtentLayer, Layer, lookup, lookup_many
from keyrange.layers.scan cimport Scan, open_scan
from keyrange.layers.tuning cimport PROBES
from keyrange.log.batch cimport new_batch
from keyrange.log.control cimport has_moved, shared_load
from keyrange.log.frame cimport DELETE, DELETE_FROM, DELETE_RANGE, PUT, Frame
from keyrange.log.journal cimport DONE

from keyrange.checks import negative_limit, one_key_for_many
from keyrange.errors import CorruptionError
from keyrange.meta.generation import ReplacedError
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* overflow) except? -1


cdef int set_up(Handle handle, scope, bytes key, u64 tag, identity) except -1:
    handle._scope, handle._key, handle._identity, handle.tag = scope, key, identity, tag
    handle.table, handle.key_kind, handle.value_kind = <tuple>identity
    return 0


cdef class Handle(Dependent):
    def __init__(self, scope, bytes key not None, u64 tag, identity, follower, bytes permit):
        """Makes a live handle, which sees the latest writes. Snapshots and transactions make theirs by `set_up`."""
        set_up(self, scope, key, tag, identity)
        self.follower, self.found_table, self.permit = follower, self.table, permit

    cdef int release(self) except -1:
        return self.keep(None)

    cdef int keep(self, Binding binding) except -1:
        # Freeing the old binding can unmap a file and let other threads run, so the field is assigned first.
        replaced, self.binding = self.binding, binding
        if binding is not None:
            self.layer_hint, self.range_hint = <const char*><void*>binding.first, oldest_range(binding.first)
        del replaced
        return 0

    cdef inline void prefetch_layers(self) noexcept:
        prefetch(self.layer_hint)
        prefetch(self.range_hint)
        prefetch(self.range_hint + 64)

    cdef inline Binding current(self):
        self.prefetch_layers()
        if self.guard is not None:
            self.guard()
        if self.binding is not None and is_current(self.binding):
            return self.binding
        return self.catch_up()

    cdef inline Binding current_whole(self):
        """As `current`, with every part of a large table opened, so that no later step can miss a deleted file."""
        cdef Binding binding = self.current()
        return binding if binding.whole else <Binding?>self._scope.bind_for(self, None)

    cdef Binding catch_up(self):
        """A binding that is up to date. The scope is asked only for what the handle cannot find by itself."""
        cdef Binding binding = None if self.follower is None else self.renewed()
        return <Binding?>self._scope.bind(self) if binding is None else binding

    cdef Binding renewed(self):
        """For a live handle: the old binding moved along its log if possible, or else a new one in the same store.

        None if the table or the access key is no longer there, or a file has gone meanwhile.
        """
        cdef Binding outdated = self.binding
        cdef Binding binding = None if outdated is None else outdated.advanced()
        cdef u64 position, table = self.found_table
        if binding is not None:
            # A handle that has been unbound meanwhile stays so, or it would keep replaced files on the disk.
            if binding is not outdated and self.binding is not None and binding.supersedes(self.binding):
                self.keep(binding)
            return binding
        follower = self.follower
        cdef TableFinder files = latest(follower, &position)
        try:
            if self.permit is not None and TableFinder.identity(files, self.permit, self.tag, <u32>position) is None:
                return None
            found = files.standing(self._key, self.tag, table, <u32>position)
        except ReplacedError:
            return None
        return None if found is None else self.bind_to(follower, files, found, position)

    cdef Binding bind_to(self, follower, TableFinder files, FoundTable found, u64 position):
        """Returns a new binding. It is kept until `files` are replaced, unless another thread has a newer one."""
        cdef Binding binding = new_binding(found.logged, position, files.control, files.number, found.is_whole())
        cdef Binding old = self.binding
        if follower.fileset is files and (old is None or binding.supersedes(old)):
            old_follower, self.follower, self.found_table = self.follower, follower, found.logged.table
            join(files.dependents, self)
            self.keep(binding)
            del old_follower
        return binding

    cdef bint stands(self) except -1:
        """Whether a live handle can tell by itself that its table, and its access key, are still there."""
        self.prefetch_layers()
        if self.binding is not None and is_current(self.binding):
            return True
        if self.words != NULL and shared_load(&self.words.last_drop) <= self.checked_at:
            if not has_moved(self.control):
                return True
        try:
            return self.renewed() is not None
        except CorruptionError:
            return False  # A damaged table can still be opened, and written to.

    cdef bint has_types(self, keys, values) except -1:
        """Whether it has the types that were asked for, where None asks for any."""
        return (keys is None or (type(keys) is str and keys == KEY_TYPES[self.key_kind])) and (
            values is None or (type(values) is str and values == VALUE_TYPES[self.value_kind])
        )

    cdef inline int note_key(self, Slice key) except -1:
        if self.reads is not None:
            self.reads.append(bytes_of(key))
        return 0

    cdef inline Binding find(self, key, Probe* probe):
        """Looks `key` up. `probe.value` is valid only for as long as the caller holds the binding that is returned."""
        cdef Binding binding = self.current()
        key = encode_key(self.key_kind, key, &probe.key)
        self.note_key(probe.key)
        probe.hash = 0
        probe.outcome = lookup(<void*>binding.first, probe)
        if probe.outcome == UNOPENED:
            binding = <Binding?>self._scope.bind_for(self, bytes_of(probe.key))
            probe.outcome = lookup(<void*>binding.first, probe)
        return binding

    def get(self, key, default=None):
        """The value of `key`, or `default`. A binary search; no system call and no lock."""
        cdef Probe probe
        cdef Binding _held = self.find(key, &probe)
        return decode_value(self.value_kind, probe.value) if probe.outcome == FOUND else default

    def __getitem__(self, key):
        cdef Probe probe
        cdef Binding _held = self.find(key, &probe)
        if probe.outcome != FOUND:
            raise KeyError(key)
        return decode_value(self.value_kind, probe.value)

    def __contains__(self, key):
        cdef Probe probe
        self.find(key, &probe)
        return probe.outcome == FOUND

    def get_many(self, keys, default=None):
        """The values in the order asked, all from one moment. Faster than `get` for each key."""
        cdef Probe[PROBES] probes
        if isinstance(keys, (str, bytes)):
            raise one_key_for_many()
        cdef list wanted = list(keys)
        cdef Py_ssize_t done = 0, count, index
        cdef Binding binding = self.current_whole()
        while done < len(wanted):
            count = min(<Py_ssize_t>PROBES, len(wanted) - done)
            for index in range(count):
                key = wanted[done + index]
                owner = encode_key(self.key_kind, key, &probes[index].key)
                if owner is not key:
                    wanted[done + index] = owner
                self.note_key(probes[index].key)
                probes[index].hash, probes[index].outcome = 0, ABSENT
            lookup_many(<void*>binding.first, probes, count)
            for index in range(count):
                if probes[index].outcome == FOUND:
                    wanted[done + index] = decode_value(self.value_kind, probes[index].value)
                else:
                    wanted[done + index] = default
            done += count
        return wanted

    def scan(self, start=None, stop=None, *, prefix=None, bint reverse=False, limit=None):
        """Iterates over (key, value) for `start <= key < stop`, as the table is at this call."""
        cdef bytes low, high
        low, high = key_bounds(self.key_kind, start, stop, prefix)
        cdef Py_ssize_t most = -1 if limit is None else PyNumber_AsSsize_t(limit, NULL)
        if limit is not None and most < 0:
            raise negative_limit(limit)
        cdef Binding binding = self.current_whole()
        cdef Scan scan = open_scan(binding.top, low, high, reverse, most)
        scan.key_kind, scan.value_kind = self.key_kind, self.value_kind
        if self.reads is not None:
            self.reads.append(scan)
        return scan

    def _scan_only(self, int yields, bint reverse):
        cdef Scan scan = self.scan(reverse=reverse)
        scan.yields = yields
        return scan

    def _count(self, start, stop, prefix):
        cdef bytes low, high
        low, high = key_bounds(self.key_kind, start, stop, prefix)
        cdef Binding binding = self.current_whole()
        if self.reads is not None:
            self.reads.append((low, high))
        return binding.top.totals(low, high)[0]

    cdef inline Batch batch(self, size_t room):
        cdef Batch batch = new_batch(self.tag, room + len(self._key) + 32)
        batch.open(self.table, slice_of(self._key))
        return batch

    cdef int submit(self, Batch batch) except -1:
        cdef Journal journal
        cdef Leeway leeway
        if self.follower is not None:
            # A write does not read its table. It checks with the scope again only after some table has been dropped,
            # which is also how a change of a tenant's rules shows.
            if self.words == NULL or shared_load(&self.words.last_drop) > self.checked_at:
                self._scope.check_for_writing(self)
            journal, leeway, batch.checked_at = self.journal, self.leeway, self.checked_at
            # The check may have found a new id, if the tenant has moved since the batch was begun.
            store64(batch.buffer.data + sizeof(Frame), self.table)
            if journal is not None and batch.count:
                if (leeway is None or leeway.clears(batch)) and journal.append(batch, None) == DONE:
                    return 0
                # The scope may grant another leeway than this one, so the next write asks for it.
                self.words = NULL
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
        """Stores (key, value) pairs, or a mapping's items, as one atomic batch."""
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

    def _delete_range(self, start, stop, prefix):
        cdef bytes low, high
        low, high = key_bounds(self.key_kind, start, stop, prefix)
        cdef Batch batch = self.batch(64)
        if low != high:
            batch.add(DELETE_FROM if high is None else DELETE_RANGE, slice_of(low), slice_of(high))
        self.submit(batch)


cdef inline const char* oldest_range(Layer layer) noexcept:
    while layer is not None and layer.below is not None:
        layer = layer.below
    return <const char*><void*>(<ExtentLayer>layer).range if type(layer) is ExtentLayer else NULL


cdef inline object as_pairs(pairs):
    return pairs if type(pairs) is list or not hasattr(pairs, "keys") else pairs.items()


def table_key(Handle handle not None):
    return handle._key


def table_identity(Handle handle not None):
    """The identity that the handle was made with. A table's id changes if its tenant moves to another shard."""
    return handle._identity


def table_scope(Handle handle not None):
    return handle._scope


def bind_in(Handle handle not None, follower, TableFinder files not None, FoundTable found not None, u64 position):
    """Binds a live handle to its table as it was `found` in one of the file sets of `follower`."""
    return handle.bind_to(follower, files, found, position)


def unbind(Handle handle not None):
    """The handle lets go of its files, and asks its scope for a binding at its next read."""
    handle.keep(None)


def allow_writes(Handle handle not None, Control control not None, u64 position, u64 table, Journal journal, leeway):
    """Tells a live handle that its table had the id `table` at `position`. That holds until the next drop.

    With a `journal` the handle appends by itself until then, whatever `leeway` clears. Other writes go to its scope.
    """
    old_control, old_journal, old_leeway = handle.control, handle.journal, handle.leeway
    handle.control, handle.words, handle.journal, handle.leeway = control, control.words, journal, leeway
    handle.checked_at, handle.table = position, table
    # Freeing the old objects can let other threads run, so it waits until all the fields agree.
    del old_control, old_journal, old_leeway


def feed_sorter(Handle handle not None, pairs, Sorter sorter not None):
    """Encodes `pairs` as rows of the handle's table, for a load."""
    cdef Slice stored_key, stored_value
    for key, value in as_pairs(pairs):
        key = encode_key(handle.key_kind, key, &stored_key)
        value = encode_value(handle.value_kind, value, &stored_value)
        sorter.add(stored_key, stored_value)

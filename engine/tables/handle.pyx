"""The methods of Table that are too short to afford a Python frame. Anything slow goes to the handle's scope.

Users hold these objects, so what a scope needs of a handle is in the functions at the end, not among its methods.
"""

from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8String

from keyrange.encoding.codec cimport (COMPRESSED, EXPIRING, MSGPACK, VALUE_TYPE, as_pairs, decode_value, encode_key,
                                      encode_value, expiry_size, key_bounds)
from keyrange.encoding.expiry cimport expiry_after, wall_clock
from keyrange.encoding.integers cimport LONGEST_INTEGER, add_integers, pack_integer, unpack_integer
from keyrange.keyfile.bytes cimport after, bytes_of, prefetch, slice_of, span, store64, u8, u32
from keyrange.keyfile.rangeformat cimport EXPIRY_SIZE, expiry_of
from keyrange.keyfile.reader cimport ABSENT, FOUND, GONE
from keyrange.keyfile.writing.sorter cimport Sorter
from keyrange.layers.binding cimport is_current, new_binding
from keyrange.layers.dependents cimport join
from keyrange.layers.finder cimport latest
from keyrange.layers.layer cimport UNOPENED, ExtentLayer, Layer, lookup, lookup_many
from keyrange.layers.scan cimport Scan, open_scan
from keyrange.layers.tuning cimport PROBES
from keyrange.limits cimport MAX_NAME
from keyrange.log.batch cimport new_batch
from keyrange.log.control cimport has_moved, shared_load
from keyrange.log.frame cimport DELETE, DELETE_FROM, DELETE_RANGE, PUT, Frame
from keyrange.log.journal cimport CONFLICT, DONE, UNWELL
from keyrange.log.readset cimport any_write_after
from keyrange.tables.tuning cimport DIRECT_TRIES, FIRST_TRAINING

from keyrange.checks import encode_name, negative_limit, one_key_for_many, without_expiry
from keyrange.encoding.expiry import moment_of
from keyrange.errors import CorruptionError
from keyrange.layers.expired import live_totals
from keyrange.meta.generation import ReplacedError
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES
from keyrange.tables.finishing.dictionaries import dictionaries_at
from keyrange.tables.arguments import options_of

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* overflow) except? -1


cdef bytes encode_table_name(name):
    if type(name) is str and 0 < len(<str>name) <= MAX_NAME and (<str>name).isascii():
        return PyUnicode_AsUTF8String(name)
    return encode_name(name, "table")


cdef int set_up(Handle handle, scope, bytes key, u64 tag, identity) except -1:
    handle._scope, handle._key, handle._identity, handle.tag = scope, key, identity, tag
    handle.table, handle.key_kind, handle.value_kind, ttl, compress = <tuple>identity
    if ttl is not None or compress:
        handle.value_kind, handle.trains_at = identity.value_kind, FIRST_TRAINING
    return 0


cdef class Handle(Dependent):
    def __init__(self, scope, bytes key not None, u64 tag, identity, follower, bytes permit):
        """Makes a live handle, which sees the latest writes. Snapshots and transactions make theirs by `set_up`."""
        set_up(self, scope, key, tag, identity)
        self.follower, self.found_table, self.permit = follower, self.table, permit
        if permit is not None and scope.expires is not None:
            # Nothing in the log tells of an expiry, so each read must ask.
            self.guard = scope.guard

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
            return None if found is None else self.bind_to(follower, files, found, position)
        except ReplacedError:
            return None

    cdef Binding bind_to(self, follower, TableFinder files, FoundTable found, u64 position):
        """Returns a new binding. It is kept until `files` are replaced, unless another thread has a newer one."""
        cdef Binding binding = new_binding(found.logged, position, files.control, files.number, found.is_whole())
        if self.value_kind & COMPRESSED:
            binding.dictionaries = dictionaries_at(files, self._key, self.tag, <u32>position)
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
        if self.guard is not None:
            self.guard()
        if self.binding is not None and is_current(self.binding):
            return True
        if self.words != NULL and shared_load(&self.words.last_drop) <= self.checked_at:
            if not has_moved(self.control):
                return True
        try:
            return self.renewed() is not None
        except CorruptionError:
            return False  # A damaged table can still be opened, and written to.

    cdef bint has_types(self, keys, values, ttl, compress) except -1:
        """Whether it is sure to have the types and options that were asked for, where None asks for any."""
        if not (keys is None or (type(keys) is str and keys == KEY_TYPES[self.key_kind])):
            if type(keys) is not type or key_kind_of(keys) != self.key_kind:
                return False
        return (
            (values is None or (type(values) is str and values == VALUE_TYPES[self.value_kind & VALUE_TYPE]))
            and (ttl is None or ((type(ttl) is int or type(ttl) is float) and ttl == self._identity.ttl))
            and (compress is None or compress is self._identity.compress)
        )

    cdef inline u64 now(self) except? 0:
        """The time by which expired rows are gone, or 0 in a table without a ttl.

        A read takes it before its binding, or it could miss a row that was given more time in between.
        """
        return (self.clock or wall_clock()) if self.value_kind & EXPIRING else 0

    cdef inline u64 expiry(self, ttl) except? 0:
        """When a row expires that is written now."""
        if self.value_kind & EXPIRING:
            return expiry_after(self.now(), (<tuple>self._identity)[3] if ttl is None else ttl)
        if ttl is not None:
            raise without_expiry()
        return 0

    cdef inline int note_key(self, Slice key) except -1:
        if self.reads is not None:
            self.reads.append(bytes_of(key))
        return 0

    cdef inline Binding find(self, key, Probe* probe):
        """Looks `key` up. `probe.value` is valid only for as long as the caller holds the binding that is returned."""
        cdef u64 now = self.now()
        cdef Binding binding = self.current()
        key = encode_key(self.key_kind, key, &probe.key)
        self.note_key(probe.key)
        probe.hash = 0
        probe.outcome = lookup(<void*>binding.first, probe)
        if probe.outcome == UNOPENED:
            binding = <Binding?>self._scope.bind_for(self, bytes_of(probe.key))
            probe.outcome = lookup(<void*>binding.first, probe)
        if now and probe.outcome == FOUND and expiry_of(probe.value) <= now:
            probe.outcome = GONE
        return binding

    def get(self, key, default=None):
        """The value of `key`, or `default`. A binary search; no system call and no lock."""
        cdef Probe probe
        cdef Binding binding = self.find(key, &probe)
        return decode_value(self.value_kind, probe.value, binding.dictionaries) if probe.outcome == FOUND else default

    def __getitem__(self, key):
        cdef Probe probe
        cdef Binding binding = self.find(key, &probe)
        if probe.outcome != FOUND:
            raise KeyError(key)
        return decode_value(self.value_kind, probe.value, binding.dictionaries)

    def expires(self, key):
        """When the row expires, in UTC. None if it never does, or there is no such row."""
        cdef Probe probe
        cdef Binding _held = self.find(key, &probe)
        return moment_of(expiry_of(probe.value)) if probe.outcome == FOUND and self.value_kind & EXPIRING else None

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
        cdef u64 now = self.now()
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
                if probes[index].outcome == FOUND and not (now and expiry_of(probes[index].value) <= now):
                    wanted[done + index] = decode_value(self.value_kind, probes[index].value, binding.dictionaries)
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
        cdef u64 now = self.now()
        cdef Binding binding = self.current_whole()
        cdef Scan scan = open_scan(binding.top, low, high, reverse, most)
        scan.key_kind, scan.value_kind = self.key_kind, self.value_kind
        if self.value_kind > MSGPACK:
            scan.clock, scan.dictionaries = now, binding.dictionaries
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
        cdef u64 now = self.now()
        cdef Binding binding = self.current_whole()
        if self.reads is not None:
            self.reads.append((low, high))
        return (live_totals(binding.top, now, low, high) if now else binding.top.totals(low, high))[0]

    cdef inline Batch batch(self, size_t room):
        cdef Batch batch = new_batch(self.tag, room + len(self._key) + 32)
        batch.open(self.table, slice_of(self._key))
        return batch

    cdef int count_for_training(self, Batch batch) except -1:
        """Comes before a live handle puts rows into a compressed table."""
        self.written += batch.buffer.size - len(self._key) - sizeof(Frame)
        if self.written >= self.trains_at and self.follower is not None:
            self.trains_at = 4 * self.written
            self._scope.train_first(self, batch)
        return 0

    cdef inline int append_directly(self, Batch batch, ReadSet reads, Control read_under) except -1:
        """A live handle's own try, which gives an Outcome. `reads` were made under the control page `read_under`."""
        # A write does not read its table. It checks with the scope again only after some table has been dropped,
        # which is also how a change of a tenant's rules shows.
        if self.words == NULL or shared_load(&self.words.last_drop) > self.checked_at:
            self._scope.check_for_writing(self)
        cdef Journal journal = self.journal
        cdef Leeway leeway = self.leeway
        cdef Finisher finisher = self.finisher
        cdef int outcome = UNWELL
        batch.checked_at = self.checked_at
        # The check may have found a new id, if the tenant has moved since the batch was begun.
        store64(batch.buffer.data + sizeof(Frame), self.table)
        if journal is None or not batch.count or (reads is not None and read_under is not self.control):
            return outcome
        if leeway is None or leeway.clears(batch):
            outcome = journal.append(batch if finisher is None else finisher.finish(batch), reads)
        if outcome != DONE and (reads is None or leeway is not None):
            # The scope may grant another leeway than this one, so the next write asks for it.
            self.words = NULL
        return outcome

    cdef int submit(self, Batch batch) except -1:
        if self.follower is None or self.append_directly(batch, None, None) != DONE:
            self._scope.commit(self, batch)
        return 0

    def put(self, key, value, ttl=None):
        """Stores `value` under `key`. One append to the log; the old value is not looked up."""
        cdef Slice stored_key, stored_value
        key = encode_key(self.key_kind, key, &stored_key)
        value = encode_value(self.value_kind, value, self.expiry(ttl), &stored_value)
        cdef Batch batch = self.batch(stored_key.size + stored_value.size)
        batch.add(PUT, stored_key, stored_value)
        if self.value_kind & COMPRESSED:
            self.count_for_training(batch)
        self.submit(batch)

    def put_many(self, pairs, ttl=None):
        """Stores (key, value) pairs, or a mapping's items, as one atomic batch."""
        cdef Slice stored_key, stored_value
        cdef u64 expiry = self.expiry(ttl)
        cdef Batch batch = self.batch(4096)
        for key, value in as_pairs(pairs):
            key = encode_key(self.key_kind, key, &stored_key)
            value = encode_value(self.value_kind, value, expiry, &stored_value)
            batch.add(PUT, stored_key, stored_value)
        if self.value_kind & COMPRESSED:
            self.count_for_training(batch)
        self.submit(batch)

    def _add_directly(self, key, by, ttl):
        """The usual `increment`, without a transaction. Returns the new value, or None if it has done nothing."""
        cdef Probe probe
        cdef Slice stored_key
        cdef u8[EXPIRY_SIZE + LONGEST_INTEGER] stored
        cdef size_t header = expiry_size(self.value_kind), size
        cdef long long number
        cdef Binding binding
        cdef Batch batch
        cdef ReadSet reads
        cdef int outcome, tries
        if self.follower is None or self.value_kind & ~EXPIRING != MSGPACK or type(by) is not int:
            return None
        _owner = encode_key(self.key_kind, key, &stored_key)
        for tries in range(DIRECT_TRIES):
            store64(stored, self.expiry(ttl))
            binding, number = self.find(key, &probe), 0
            if probe.outcome == FOUND:
                if probe.value.size <= header or not unpack_integer(after(probe.value, header), &number):
                    return None
                store64(stored, expiry_of(probe.value))
            if not add_integers(&number, by):
                return None
            size = header + pack_integer(number, stored + header)
            batch = self.batch(stored_key.size + size)
            batch.add(PUT, stored_key, span(stored, size))
            if tries:
                read = bytes_of(stored_key)
                reads = ReadSet([self.tag], binding.position, {binding.top.logged.table: [(read, read + b"\0")]})
            else:
                reads = any_write_after(self.tag, binding.position)
            outcome = self.append_directly(batch, reads, binding.control)
            if outcome != CONFLICT:
                return number if outcome == DONE else None
        return None

    def delete(self, key):
        """Removes `key`. It is no error if it is missing."""
        cdef Slice stored_key
        key = encode_key(self.key_kind, key, &stored_key)
        cdef Batch batch = self.batch(stored_key.size)
        batch.add(DELETE, stored_key, span(NULL, 0))
        self.submit(batch)

    def delete_many(self, keys):
        """Removes the keys as one atomic batch. It is no error if some are missing."""
        cdef Slice stored_key
        if isinstance(keys, (str, bytes)):
            raise one_key_for_many("delete_many")
        cdef Batch batch = self.batch(4096)
        for key in keys:
            key = encode_key(self.key_kind, key, &stored_key)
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


cdef dict key_kinds = {}


cdef int key_kind_of(type keys) except -1:
    if keys not in key_kinds:
        key_kinds[keys] = options_of(keys, None, None, None).keys
    return key_kinds[keys]


def table_key(Handle handle not None):
    return handle._key


def table_identity(Handle handle not None):
    """The identity that the handle was made with. A table's id changes if its tenant is moved or replaced."""
    return handle._identity


def table_has(Handle handle not None, keys, values, ttl, compress):
    return handle.has_types(keys, values, ttl, compress)


def table_scope(Handle handle not None):
    return handle._scope


def bind_in(Handle handle not None, follower, TableFinder files not None, FoundTable found not None, u64 position):
    """Binds a live handle to its table as it was `found` in one of the file sets of `follower`."""
    return handle.bind_to(follower, files, found, position)


def unbind(Handle handle not None):
    """The handle lets go of its files, and asks its scope for a binding at its next read."""
    handle.keep(None)


def allow_writes(
    Handle handle not None, Control control not None, u64 position, u64 table, Journal journal, leeway, finisher
):
    """Tells a live handle that its table had the id `table` at `position`. That holds until the next drop.

    With a `journal` the handle appends by itself until then, whatever `leeway` clears. Other writes go to its scope.
    """
    old_control, old_journal, old_leeway, old_finisher = handle.control, handle.journal, handle.leeway, handle.finisher
    handle.control, handle.words, handle.journal, handle.leeway = control, control.words, journal, leeway
    handle.checked_at, handle.table, handle.finisher = position, table, finisher
    # Freeing the old objects can let other threads run, so it waits until all the fields agree.
    del old_control, old_journal, old_leeway, old_finisher


def feed_sorter(Handle handle not None, pairs, ttl, Sorter sorter not None):
    """Encodes `pairs` as rows of the handle's table, for a load."""
    cdef Slice stored_key, stored_value
    cdef u64 expiry = handle.expiry(ttl)
    for key, value in as_pairs(pairs):
        key = encode_key(handle.key_kind, key, &stored_key)
        value = encode_value(handle.value_kind, value, expiry, &stored_value)
        sorter.add(stored_key, stored_value)


def encoded_rows(Handle handle not None, pairs, ttl):
    """Yields the rows that `feed_sorter` would add."""
    cdef Slice stored_key, stored_value
    cdef u64 expiry = handle.expiry(ttl)
    for key, value in as_pairs(pairs):
        key = encode_key(handle.key_kind, key, &stored_key)
        yield bytes_of(stored_key), encode_value(handle.value_kind, value, expiry, &stored_value)

from keyrange.keyfile.bytes cimport Slice, u64
from keyrange.layers.binding cimport Binding
from keyrange.instance.leeway cimport Leeway
from keyrange.layers.dependents cimport Dependent
from keyrange.layers.finder cimport FoundTable, TableFinder
from keyrange.layers.layer cimport Probe
from keyrange.log.batch cimport Batch
from keyrange.log.control cimport Control, PageWords
from keyrange.log.journal cimport Journal
from keyrange.log.readset cimport ReadSet
from keyrange.tables.finishing.finisher cimport Finisher


cdef class Handle(Dependent):
    # The fields that a lookup uses, kept together.
    cdef Binding binding  # None until the first read, and again once its files have been replaced.
    # Where the binding's newest layer and oldest range are. They are only ever prefetched, which is safe for any
    # address, so that the cache misses on the way through the binding overlap.
    cdef const char* layer_hint
    cdef const char* range_hint
    cdef list reads  # In a transaction, the keys, (start, stop) and Scans read so far; otherwise None.
    cdef object guard  # Raises once the access key of its snapshot or transaction is revoked; None without a key.
    cdef int key_kind  # An index into KEY_TYPES.
    cdef int value_kind  # As `Identity.value_kind`.

    # What a live handle needs in order to bind itself anew: where its table was last found, and under which id.
    cdef object follower  # None in a snapshot or a transaction.
    cdef u64 found_table
    cdef bytes permit  # The key of its access key's hidden table, or None.
    cdef u64 tag  # Marks the tenant's frames in the log.
    cdef readonly bytes _key

    # What a write needs in order to append without reading the table. These change together, and are read together,
    # with no Python code run in between.
    cdef PageWords* words  # The control page. NULL until the first write.
    cdef u64 checked_at  # The position at which the table was found alive under the id `table`.
    cdef u64 table
    cdef Journal journal  # None if writes must go through the scope, as at a write barrier.
    cdef Leeway leeway  # None unless the tenant has a quota.
    cdef Finisher finisher  # None unless the table is compressed, or the tenant has a history.
    cdef Control control  # Keeps `words` mapped.

    cdef u64 clock  # The time of its snapshot or transaction; 0 in a live handle.
    cdef size_t written, trains_at  # In a compressed table: the bytes put, and at how many it asks for a dictionary.
    cdef readonly object _identity
    cdef readonly object _scope
    cdef object __weakref__

    cdef int keep(self, Binding binding) except -1
    cdef inline void prefetch_layers(self) noexcept
    cdef inline Binding current(self)
    cdef inline Binding current_whole(self)
    cdef Binding catch_up(self)
    cdef Binding renewed(self)
    cdef Binding bind_to(self, follower, TableFinder files, FoundTable found, u64 position)
    cdef bint stands(self) except -1
    cdef bint has_types(self, keys, values, ttl, compress) except -1
    cdef inline int note_key(self, Slice key) except -1
    cdef inline u64 now(self) except? 0
    cdef inline u64 expiry(self, ttl) except? 0
    cdef inline Binding find(self, key, Probe* probe)
    cdef inline Batch batch(self, size_t room)
    cdef int count_for_training(self, Batch batch) except -1
    cdef inline int append_directly(self, Batch batch, ReadSet reads, Control read_under) except -1
    cdef int submit(self, Batch batch) except -1


cdef bytes encode_table_name(name)
cdef int set_up(Handle handle, scope, bytes key, u64 tag, identity) except -1


cdef inline bytes key_of(Handle handle):
    return handle._key

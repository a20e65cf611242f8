"""The one page that all processes of a store share. It is a cache: the first to open the store rebuilds it."""

cimport cython

from keyrange.keyfile.bytes cimport span, u8
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.syscalls cimport check
from keyrange.tables.mutex cimport mutex_create


@cython.final
cdef class Control:
    """Without a mapping, the page is private to this process."""

    def __init__(self, Mapping mapping, u64 seed):
        self.mapping, self.seed = mapping, seed
        self.words = &self.private if mapping is None else <Words*>mapping.data

    @property
    def committed(self):
        return shared_load(&self.words.committed)

    @property
    def generation(self):
        return shared_load(&self.words.generation)

    @property
    def last_drop(self):
        return shared_load(&self.words.last_drop)

    @property
    def tail(self):
        return shared_load(&self.words.tail)

    @property
    def failed(self):
        return shared_load(&self.words.failed)

    @property
    def dirty(self):
        return shared_load(&self.words.dirty) != 0

    @dirty.setter
    def dirty(self, bint dirty):
        shared_store(&self.words.dirty, dirty)

    def witnessed(self):
        """A position and a generation that the files must have reached; 0 where nothing is known."""
        cdef Witness log = self.words.log_witness, generation = self.words.generation_witness
        return (
            log.value if log.checksum == self.seal(log.value) else 0,
            generation.value if generation.checksum == self.seal(generation.value) else 0,
        )

    def announce(self, u64 generation):
        """Called with the publish lock."""
        shared_raise(&self.words.generation, generation)
        self.attest(&self.words.generation_witness, generation)

    def forget(self):
        """For the first opener: none of these can be trusted."""
        self.words.committed = self.words.generation = self.words.last_drop = self.words.synced = 0
        check(mutex_create(self.words.mutex), "control")

    def restart(self, u64 generation, u64 tail, u64 last_frame, u64 previous, u64 allocated, bint synced):
        """Sets the state of the log, under the write lock, and makes all its frames visible."""
        shared_raise(&self.words.generation, generation)
        self.words.previous, self.words.last_frame, self.words.allocated = previous, last_frame, allocated
        shared_store(&self.words.tail, tail)
        if synced:
            shared_raise(&self.words.synced, tail)
            shared_store(&self.words.failed, 0)
            self.attest(&self.words.log_witness, last_frame)
        shared_raise(&self.words.committed, tail)
        shared_store(&self.words.dirty, not synced)

    def attest_synced(self):
        """Under the write lock. The last frame is left out, so that it may still be taken for a torn one."""
        self.attest(&self.words.log_witness, min(shared_load(&self.words.synced), self.words.last_frame))

    def attest_durable(self, u64 position):
        self.attest(&self.words.log_witness, position)

    def commit_tail(self):
        shared_raise(&self.words.committed, self.words.tail)

    cdef u64 seal(self, u64 value) noexcept nogil:
        return checksum(span(<const u8*>&value, 8), self.seed)

    cdef void attest(self, Witness* witness, u64 value) noexcept nogil:
        if witness.value != value:
            witness[0] = Witness(value, self.seal(value))

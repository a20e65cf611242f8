"""Compressing each value by itself, with zstd and one of its table's dictionaries.

It calls the C functions inside the zstandard package. That package's own classes give up the GIL for every value, and
beside a busy thread a get would then wait 5 ms to have it back.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdlib cimport free
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from keyrange.encoding.tuning cimport DIGESTED_READERS, DIGESTED_WRITERS, LEVEL, LONG_VALUE, SEGMENT, SHORTEST_VALUE
from keyrange.keyfile.bytes cimport after, append, bytes_of, contents, extend, reserve, slice_of, u64
from keyrange.limits cimport MAX_VALUE

import os
from collections import deque

from keyrange.encoding.tuning import ZSTD_LIBRARY
from keyrange.host.forks import Unforkable
from keyrange.keyfile.envelope import damage

# The numbers of zstd.h's parameters, and of the format that leaves out each frame's four magic bytes.
cdef enum:
    WRITING_FORMAT = 10
    WRITING_LEVEL = 100
    WRITING_DICTIONARY_ID = 202
    READING_FORMAT = 1000
    MAGICLESS = 1

ctypedef void* (*NewContext)() noexcept nogil
ctypedef void* (*NewWriter)(const void*, size_t, int) noexcept nogil
ctypedef void* (*NewReader)(const void*, size_t) noexcept nogil
ctypedef size_t (*Free)(void*) noexcept nogil
ctypedef size_t (*SetParameter)(void*, int, int) noexcept nogil
ctypedef size_t (*UseWriter)(void*, const void*) noexcept nogil
ctypedef size_t (*Reset)(void*, int) noexcept nogil
ctypedef size_t (*Compress)(void*, void*, size_t, const void*, size_t) noexcept nogil
ctypedef size_t (*Decompress)(void*, void*, size_t, const void*, size_t, const void*) noexcept nogil
ctypedef size_t (*ReadHeader)(void*, const void*, size_t, int) noexcept nogil

FIRST_DICTIONARY = WITHOUT_DICTIONARY + 1

cdef void* library = NULL
cdef UseWriter use_writer
cdef Reset reset
cdef Compress compress_frame
cdef Decompress decompress_frame
cdef ReadHeader read_header
# A context is taken out of these while it is in use, so no two calls share one.
cdef list idle_compressors = [], idle_decompressors = []
# The dictionaries that have a digested form, oldest first. Those take several times the dictionary's own size.
cdef object with_reader = deque(), with_writer = deque()


cdef void* function(const char* name) except NULL:
    cdef void* found = dlsym(library, name) if library else NULL
    if found == NULL:
        raise ImportError(f"this build of zstandard does not export {name.decode()}; install its wheel")
    return found


cdef int load_library() except -1:
    global library, use_writer, reset, compress_frame, decompress_frame, read_header
    with Unforkable():
        from importlib.util import find_spec

        spec = find_spec(ZSTD_LIBRARY)
    library = NULL if spec is None else dlopen(os.fsencode(spec.origin), RTLD_NOW)
    use_writer, reset = <UseWriter>function("ZSTD_CCtx_refCDict"), <Reset>function("ZSTD_CCtx_reset")
    compress_frame = <Compress>function("ZSTD_compress2")
    decompress_frame = <Decompress>function("ZSTD_decompress_usingDDict")
    read_header = <ReadHeader>function("ZSTD_getFrameHeader_advanced")
    return 0


@cython.final
@cython.no_gc
cdef class Native:
    """Something that zstd has allocated."""

    cdef void* pointer
    cdef Free free

    def __dealloc__(self):
        if self.free != NULL:
            self.free(self.pointer)


cdef Native owned(void* pointer, const char* freed_by):
    if pointer == NULL:
        raise MemoryError
    cdef Native native = Native.__new__(Native)
    native.pointer, native.free = pointer, <Free>function(freed_by)
    return native


cdef Native new_compressor():
    cdef Native context = owned((<NewContext>function("ZSTD_createCCtx"))(), "ZSTD_freeCCtx")
    cdef SetParameter set_parameter = <SetParameter>function("ZSTD_CCtx_setParameter")
    set_parameter(context.pointer, WRITING_FORMAT, MAGICLESS)
    set_parameter(context.pointer, WRITING_LEVEL, LEVEL)
    set_parameter(context.pointer, WRITING_DICTIONARY_ID, False)
    return context


cdef Native new_decompressor():
    cdef Native context = owned((<NewContext>function("ZSTD_createDCtx"))(), "ZSTD_freeDCtx")
    (<SetParameter>function("ZSTD_DCtx_setParameter"))(context.pointer, READING_FORMAT, MAGICLESS)
    return context


@cython.final
@cython.no_gc
cdef class Dictionary:
    """Another thread may discard its digested forms, so whoever uses one holds it in a local variable."""

    cdef bytes content
    cdef Native reader, writer

    cdef Native digest_for_reading(self):
        cdef NewReader create = <NewReader>function("ZSTD_createDDict")
        cdef Native made = owned(create(<const char*>self.content, len(self.content)), "ZSTD_freeDDict")
        self.reader = made
        with_reader.append(self)
        if len(with_reader) > DIGESTED_READERS:
            (<Dictionary>with_reader.popleft()).reader = None
        return made

    cdef Native digest_for_writing(self):
        cdef NewWriter create = <NewWriter>function("ZSTD_createCDict")
        cdef Native made = owned(create(<const char*>self.content, len(self.content), LEVEL), "ZSTD_freeCDict")
        self.writer = made
        with_writer.append(self)
        if len(with_writer) > DIGESTED_WRITERS:
            (<Dictionary>with_writer.popleft()).writer = None
        return made


@cython.final
@cython.no_gc
cdef class Dictionaries:
    """One table's at one moment, by number. `current` is 0 if values are written without one."""

    def __init__(self, dict by_number not None, u8 current, str subject not None):
        cdef Dictionary dictionary
        if read_header == NULL:
            load_library()
        self.by_number, self.subject = [None] * (max(by_number, default=WITHOUT_DICTIONARY) + 1), subject
        for number, content in by_number.items():
            dictionary = self.by_number[<u8>number] = Dictionary.__new__(Dictionary)
            dictionary.content = content
        self.current = current if current in by_number else WITHOUT_DICTIONARY

    def can_read(self, u8 number):
        return number <= WITHOUT_DICTIONARY or (number < len(self.by_number) and self.by_number[number] is not None)

    def expanded(self, bytes stored not None):
        return self.expand(slice_of(stored))

    def compressed(self, bytes value not None):
        cdef Buffer target = Buffer(NULL, 0, 0)
        try:
            self.compress(slice_of(value), &target)
            return bytes_of(contents(&target))
        finally:
            free(target.data)

    cdef bytes expand(self, Slice stored):
        """The value, from its number and what follows that. A long one gives up the GIL."""
        cdef u8 number = stored.data[0] if stored.size else AS_IT_IS
        cdef Slice frame = after(stored, min(stored.size, <size_t>1))
        cdef u64[16] header  # A ZSTD_FrameHeader, which starts with the size of the content.
        cdef Native reader = None
        if number == AS_IT_IS:
            return bytes_of(frame)
        if number != WITHOUT_DICTIONARY:
            if number >= len(self.by_number) or self.by_number[number] is None:
                raise damage(f"{self.subject}: a row was compressed with a dictionary that is lost")
            reader = (<Dictionary>self.by_number[number]).reader
            if reader is None:
                reader = (<Dictionary>self.by_number[number]).digest_for_reading()
        if read_header(header, frame.data, frame.size, MAGICLESS) or header[0] > MAX_VALUE:
            raise damage(f"{self.subject}: a compressed row is unreadable")
        cdef bytes value = PyBytes_FromStringAndSize(NULL, header[0])
        cdef Native context = idle_decompressors.pop() if idle_decompressors else new_decompressor()
        cdef void* target = PyBytes_AS_STRING(value)
        cdef const void* digested = NULL if reader is None else reader.pointer
        cdef size_t size
        if header[0] > LONG_VALUE:
            with nogil:
                size = decompress_frame(context.pointer, target, header[0], frame.data, frame.size, digested)
        else:
            size = decompress_frame(context.pointer, target, header[0], frame.data, frame.size, digested)
        idle_decompressors.append(context)
        if size != header[0]:
            raise damage(f"{self.subject}: a compressed row is unreadable")
        return value

    cdef int compress(self, Slice value, Buffer* target) except -1:
        """Appends the number and then the value, compressed if that is shorter. A long one gives up the GIL."""
        cdef Native writer = None, context
        cdef size_t size = value.size
        cdef u8* frame
        reserve(target, 1 + value.size)
        if value.size >= SHORTEST_VALUE:
            if self.current != WITHOUT_DICTIONARY:
                writer = (<Dictionary>self.by_number[self.current]).writer
                if writer is None:
                    writer = (<Dictionary>self.by_number[self.current]).digest_for_writing()
            context = idle_compressors.pop() if idle_compressors else new_compressor()
            frame = target.data + target.size + 1
            # A value that did not fit has left the context in the middle of a frame, where it takes no dictionary.
            reset(context.pointer, 1)
            use_writer(context.pointer, NULL if writer is None else writer.pointer)
            if value.size > LONG_VALUE:
                with nogil:
                    size = compress_frame(context.pointer, frame, value.size, value.data, value.size)
            else:
                size = compress_frame(context.pointer, frame, value.size, value.data, value.size)
            idle_compressors.append(context)
        # zstd's errors are the highest numbers. The usual one says that the frame would have been the longer.
        if size >= value.size:
            extend(target, 1)[0] = AS_IT_IS
            return append(target, value)
        extend(target, 1 + size)[0] = self.current
        return 0


def train(list samples not None, size):
    """A dictionary of at most `size` bytes, or None if the samples are too few or too alike to make one from."""
    with Unforkable():
        from zstandard import ZstdError, train_dictionary

    try:
        return train_dictionary(size, samples, k=SEGMENT, d=6, f=17, level=LEVEL).as_bytes()
    except ZstdError:
        return None

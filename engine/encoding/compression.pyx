"""Compressing each value by itself, with zstd and one of its table's dictionaries.

It calls the C functions inside the zstandard package. That package's own classes give up the GIL for every value, and
beside a busy thread a get would then wait 5 ms to have it back.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdlib cimport free
from libc.string cimport memmove
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from keyrange.encoding.tuning cimport DIGESTED_READERS, DIGESTED_WRITERS, LEVEL, LONG_VALUE, SEGMENT, SHORTEST_VALUE
from keyrange.keyfile.bytes cimport after, append, bytes_of, contents, extend, reserve, slice_of, span, u64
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
ctypedef size_t (*UseDictionary)(void*, const void*) noexcept nogil
ctypedef size_t (*Reset)(void*, int) noexcept nogil
ctypedef size_t (*Convert)(void*, void*, size_t, const void*, size_t) noexcept nogil
ctypedef size_t (*Decompress)(void*, void*, size_t, const void*, size_t, const void*) noexcept nogil
ctypedef size_t (*ReadHeader)(void*, const void*, size_t, int) noexcept nogil

FIRST_DICTIONARY, LAST_DICTIONARY = WITHOUT_DICTIONARY + 1, BARE - 1

cdef void* library = NULL
cdef UseDictionary use_writer, begin_blocks
cdef Reset reset
cdef Convert compress_frame, decompress_block
cdef Decompress decompress_frame
cdef ReadHeader read_header
# A context is taken out of these while it is in use, so no two calls share one.
cdef list idle_compressors = [], idle_decompressors = []
# This one is shared, since a block is expanded without ever losing the GIL.
cdef Native block_decompressor
# The dictionaries that have a digested form, oldest first. Those take several times the dictionary's own size.
cdef object with_reader = deque(), with_writer = deque()


cdef void* function(const char* name) except NULL:
    cdef void* found = dlsym(library, name) if library else NULL
    if found == NULL:
        raise ImportError(f"this build of zstandard does not export {name.decode()}; install its wheel")
    return found


cdef int load_library() except -1:
    global library, use_writer, begin_blocks, reset, compress_frame, decompress_frame, decompress_block, read_header
    global block_decompressor
    with Unforkable():
        from importlib.util import find_spec

        spec = find_spec(ZSTD_LIBRARY)
    library = NULL if spec is None else dlopen(os.fsencode(spec.origin), RTLD_NOW)
    use_writer, reset = <UseDictionary>function("ZSTD_CCtx_refCDict"), <Reset>function("ZSTD_CCtx_reset")
    compress_frame, decompress_block = <Convert>function("ZSTD_compress2"), <Convert>function("ZSTD_decompressBlock")
    begin_blocks = <UseDictionary>function("ZSTD_decompressBegin_usingDDict")
    block_decompressor = new_decompressor()
    decompress_frame = <Decompress>function("ZSTD_decompress_usingDDict")
    read_header = <ReadHeader>function("ZSTD_getFrameHeader_advanced")
    return 0


@cython.final
@cython.no_gc
cdef class Native:
    """Something that zstd has allocated."""

    cdef void* pointer
    cdef Free free
    # For a dictionary that is digested for reading: the copy that zstd refers to, and the room after that.
    cdef bytearray memory
    cdef u8* room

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


cdef size_t headers_of_lone_block(const u8* frame) noexcept:
    """The size of the frame's header and its block's, if it has just one and that is compressed; otherwise 0.

    RFC 8878 has the bits. The two descriptors are those of a single segment whose size takes one byte, or two.
    """
    cdef size_t header = 2 if frame[0] == 0x20 else 3 if frame[0] == 0x60 else 0
    return header + 3 if header and frame[header] & 7 == 0b101 else 0


@cython.final
@cython.no_gc
cdef class Dictionary:
    """Another thread may discard its digested forms, so whoever uses one holds it in a local variable."""

    cdef bytes content
    cdef Native reader, writer

    cdef Native digest_for_reading(self):
        cdef NewReader create = <NewReader>function("ZSTD_createDDict_byReference")
        cdef bytearray memory = bytearray(self.content + bytes(LONGEST_BARE))
        cdef Native made = owned(create(<char*>memory, len(self.content)), "ZSTD_freeDDict")
        made.memory, made.room = memory, <u8*><char*>memory + len(self.content)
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

    def is_current(self, u8 first):
        """Whether a value with this first byte was compressed as a new one would be."""
        return first & ~BARE == self.current

    def can_read(self, u8 first):
        cdef u8 number = first & ~BARE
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
        """The value, from its first byte and what follows that. A long one gives up the GIL."""
        cdef u8 first = stored.data[0] if stored.size else AS_IT_IS, number = first & ~BARE
        cdef Slice rest = after(stored, min(stored.size, <size_t>1))
        cdef Native reader = None
        if number == AS_IT_IS:
            return bytes_of(rest)
        if number != WITHOUT_DICTIONARY:
            if number >= len(self.by_number) or self.by_number[number] is None:
                raise damage(f"{self.subject}: a row was compressed with a dictionary that is lost")
            reader = (<Dictionary>self.by_number[number]).reader
            if reader is None:
                reader = (<Dictionary>self.by_number[number]).digest_for_reading()
        cdef const void* digested = NULL if reader is None else reader.pointer
        cdef Native context
        if first & BARE:
            value = self.expand_block(rest, digested, NULL if reader is None else reader.room)
        else:
            context = idle_decompressors.pop() if idle_decompressors else new_decompressor()
            value = self.expand_frame(rest, context.pointer, digested)
            idle_decompressors.append(context)
        if value is None:
            raise damage(f"{self.subject}: a compressed row is unreadable")
        return value

    cdef bytes expand_block(self, Slice block, const void* digested, u8* room):
        """`room` directly follows the dictionary, if there is one, and the GIL keeps other threads out of it.

        zstd then takes the two for one text and copies from it inline, where otherwise each match would cost a call.
        """
        cdef u8[LONGEST_BARE] spare
        cdef u8* value = room if room else &spare[0]
        begin_blocks(block_decompressor.pointer, digested)
        cdef size_t size = decompress_block(block_decompressor.pointer, value, LONGEST_BARE, block.data, block.size)
        return bytes_of(span(value, size)) if size <= LONGEST_BARE else None

    cdef bytes expand_frame(self, Slice frame, void* context, const void* digested):
        cdef u64[16] header  # A ZSTD_FrameHeader, which starts with the size of the content.
        if read_header(header, frame.data, frame.size, MAGICLESS) or header[0] > MAX_VALUE:
            return None
        cdef bytes value = PyBytes_FromStringAndSize(NULL, header[0])
        cdef void* target = PyBytes_AS_STRING(value)
        cdef size_t size
        if header[0] > LONG_VALUE:
            with nogil:
                size = decompress_frame(context, target, header[0], frame.data, frame.size, digested)
        else:
            size = decompress_frame(context, target, header[0], frame.data, frame.size, digested)
        return value if size == header[0] else None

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
        cdef size_t headers = headers_of_lone_block(frame) if value.size <= LONGEST_BARE else 0
        memmove(frame, frame + headers, size - headers)
        extend(target, 1 + size - headers)[0] = self.current | (BARE if headers else 0)
        return 0


def train(list samples not None, size):
    """A dictionary of at most `size` bytes, or None if the samples are too few or too alike to make one from."""
    with Unforkable():
        from zstandard import ZstdError, train_dictionary

    try:
        return train_dictionary(size, samples, k=SEGMENT, d=6, f=17, level=LEVEL).as_bytes()
    except ZstdError:
        return None

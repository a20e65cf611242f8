"""XXH3 for the compiled modules. They work without the GIL, so they call the xxhash package's C function."""

from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from keyrange.keyfile.bytes cimport Slice, u64

import os

from xxhash import _xxhash

ctypedef u64 (*Hash)(const void*, size_t, u64) noexcept nogil

cdef void* library = dlopen(os.fsencode(_xxhash.__file__), RTLD_NOW)
cdef Hash xxh3 = <Hash>dlsym(library, "XXH3_64bits_withSeed") if library else NULL
if xxh3 == NULL:
    raise ImportError("this build of xxhash does not export XXH3_64bits_withSeed; install its wheel")


cdef u64 checksum(Slice data, u64 seed) noexcept nogil:
    return xxh3(data.data, data.size, seed)

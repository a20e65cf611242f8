"""Memory that processes share without a file behind it.

It is System V's: unlike a file in /dev/shm, it goes away with its last user, even one that is killed. Only Linux lets
others attach to shared memory that is set to do so.
"""

from libc.errno cimport errno

from keyrange.keyfile.bytes cimport u8
from keyrange.keyfile.syscalls cimport Mapping, check

cdef extern from * nogil:
    """
    #include <sys/shm.h>
    static void hand_memory_to(int id, uid_t user, gid_t group, int mode) {
        struct shmid_ds owner = {.shm_perm = {.uid = user, .gid = group, .mode = mode}};
        shmctl(id, IPC_SET, &owner);
    }
    """
    int IPC_PRIVATE, IPC_RMID, IPC_STAT, SHM_RDONLY
    void hand_memory_to(int id, unsigned int user, unsigned int group, int mode)
    int shmget(int key, size_t size, int flags)
    void* shmat(int id, const void* address, int flags)
    ctypedef struct shmid_ds "struct shmid_ds":
        size_t shm_segsz
    int shmctl(int id, int command, shmid_ds* state)


def create(size_t size, owner):
    """Makes shared memory with the owner and mode of the stat_result `owner`. Returns (its id, a writable Mapping)."""
    cdef unsigned int user = owner.st_uid, group = owner.st_gid
    cdef int mode = owner.st_mode & 0o666, id = shmget(IPC_PRIVATE, size, 0o600)
    check(errno if id < 0 else 0, "shared memory")
    try:
        return id, attach(id, size, True)
    finally:
        hand_memory_to(id, user, group, mode)
        shmctl(id, IPC_RMID, NULL)


def attach(int id, size_t size, bint writable):
    """Maps the shared memory `id`; None if it has another size. Freeing the Mapping detaches it."""
    cdef Mapping mapping = Mapping.__new__(Mapping)
    cdef shmid_ds state
    check(errno if shmctl(id, IPC_STAT, &state) else 0, "shared memory")
    if state.shm_segsz != size:
        return None
    cdef void* address = shmat(id, NULL, 0 if writable else SHM_RDONLY)
    check(errno if address == <void*>-1 else 0, "shared memory")
    mapping.data, mapping.size = <u8*>address, size
    return mapping

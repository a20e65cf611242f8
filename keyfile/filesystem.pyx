"""What Linux can tell, and be told, about the file system under a file. Elsewhere these do nothing."""

from keyrange.keyfile.descriptor cimport Descriptor

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/ioctl.h>
    #include <sys/vfs.h>
    /* From linux/fs.h, which not every toolchain has. */
    #define GET_FLAGS _IOR('f', 1, long)
    #define SET_FLAGS _IOW('f', 2, long)
    #define NO_COPY_ON_WRITE 0x00800000
    static long magic_of(int fd) {
        struct statfs found;
        return fstatfs(fd, &found) ? 0 : (uint32_t)found.f_type;
    }
    static void set_no_copy_on_write(int fd) {
        int flags = 0;
        if (ioctl(fd, GET_FLAGS, &flags) == 0) flags |= NO_COPY_ON_WRITE, ioctl(fd, SET_FLAGS, &flags);
    }
    #else
    #define magic_of(fd) 0
    #define set_no_copy_on_write(fd)
    #endif
    """
    long magic_of(int fd)
    void set_no_copy_on_write(int fd)


def magic_number(Descriptor file not None):
    """The type of the file's file system, as statfs gives it; 0 if that fails, and anywhere but on Linux."""
    with file.borrowed() as fd:
        return magic_of(fd)


def ask_to_overwrite_in_place(Descriptor file not None):
    """Turns copy-on-write off for a file that is still empty.

    Btrfs grants it while no copy of the volume shares the file's blocks; the others ignore it.
    """
    with file.borrowed() as fd:
        set_no_copy_on_write(fd)

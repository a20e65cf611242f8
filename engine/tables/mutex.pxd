"""The write lock between processes. The kernel frees it when its holder dies.

On Linux it is a robust mutex in the control page, which costs no system call; a pair of flocks was a third of
a put. Systems without robust mutexes flock the control file. Each function returns 0 or an errno.
"""

cdef extern from * nogil:
    """
    #include <errno.h>
    #include <pthread.h>
    #include <sys/file.h>
    #ifdef __linux__
    _Static_assert(sizeof(pthread_mutex_t) <= 64, "the mutex must fit its place in the control page");
    static inline int mutex_create(void* mutex) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        return pthread_mutex_init(mutex, &kind);
    }
    static inline int mutex_take(void* mutex, int fd, int wait) {
        int error = wait ? pthread_mutex_lock(mutex) : pthread_mutex_trylock(mutex);
        /* What the dead holder left half done shows in the page's dirty word. */
        return error == EOWNERDEAD ? pthread_mutex_consistent(mutex) : error;
    }
    #define mutex_give(mutex, fd) pthread_mutex_unlock((void*)(mutex))
    #else
    #define mutex_create(mutex) 0
    #define mutex_take(mutex, fd, wait) (flock(fd, LOCK_EX | ((wait) ? 0 : LOCK_NB)) ? errno : 0)
    #define mutex_give(mutex, fd) flock(fd, LOCK_UN)
    #endif
    """
    int mutex_create(void* mutex)
    int mutex_take(void* mutex, int fd, bint wait)
    int mutex_give(void* mutex, int fd)

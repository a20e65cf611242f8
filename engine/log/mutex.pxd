"""The write lock between threads and processes, which a holder's death does not leave held.

On Linux it is a word of the control page, and costs no system call; a pair of flocks was a third of a put. The word
holds its holder's token. A process keeps the byte of the control file at its token's offset locked while it lives, so a
waiter can tell a dead holder from a slow one. A robust mutex would go by thread ids, which two containers both use.

Other systems flock the control file, and keep a process's threads apart with a private word.
"""

from keyrange.keyfile.bytes cimport u32

cdef extern from * nogil:
    """
    #include <fcntl.h>
    #include <sys/file.h>
    #include <unistd.h>
    #ifndef F_OFD_GETLK
    #define F_OFD_GETLK F_GETLK
    #endif
    /* A byte that cannot be asked about counts as locked: a live holder must never be taken for dead. */
    static inline int byte_is_locked(int fd, off_t offset) {
        struct flock asked = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
        return fcntl(fd, F_OFD_GETLK, &asked) || asked.l_type != F_UNLCK;
    }

    #ifdef __linux__
    #include <linux/futex.h>
    #include <sys/syscall.h>
    #include <time.h>
    #define HAS_WAITERS 0x80000000u
    #define swap_if(word, seen, value) \\
        __atomic_compare_exchange_n(word, seen, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

    static inline int claim_token(int fd, uint32_t token) {
        struct flock wanted = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = token, .l_len = 1};
        return fcntl(fd, F_OFD_SETLK, &wanted) ? errno : 0;
    }
    static inline int mutex_try(uint32_t* word, uint32_t* own, uint32_t token, int fd) {
        uint32_t seen = 0;
        return swap_if(word, &seen, token);
    }
    static int mutex_wait(uint32_t* word, uint32_t* own, uint32_t token, int fd, long nanoseconds) {
        struct timespec until;
        uint32_t seen, holder;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += nanoseconds;
        until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        for (;;) {
            seen = 0;
            /* Others may be asleep, so whoever gets it this way must wake one in turn. */
            if (swap_if(word, &seen, token | HAS_WAITERS)) return 1;
            if (!(seen & HAS_WAITERS) && !swap_if(word, &seen, seen | HAS_WAITERS)) continue;
            seen |= HAS_WAITERS;
            if (syscall(SYS_futex, word, FUTEX_WAIT_BITSET, seen, &until, NULL, FUTEX_BITSET_MATCH_ANY)
                && errno != EAGAIN) break;
        }
        /* What a dead holder left half done shows in the page's dirty word. */
        holder = seen & ~HAS_WAITERS;
        return holder != token && !byte_is_locked(fd, holder) && swap_if(word, &seen, token | HAS_WAITERS);
    }
    static inline void mutex_give(uint32_t* word, uint32_t* own, int fd) {
        if (__atomic_exchange_n(word, 0, __ATOMIC_RELEASE) & HAS_WAITERS) syscall(SYS_futex, word, FUTEX_WAKE, 1);
    }
    #else
    #define claim_token(fd, token) 0
    #define mutex_wait(word, own, token, fd, nanoseconds) mutex_try(word, own, token, fd)
    static inline int mutex_try(uint32_t* word, uint32_t* own, uint32_t token, int fd) {
        if (__atomic_exchange_n(own, 1, __ATOMIC_ACQUIRE)) return 0;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0) return 1;
        __atomic_store_n(own, 0, __ATOMIC_RELEASE);
        return 0;
    }
    static inline void mutex_give(uint32_t* word, uint32_t* own, int fd) {
        flock(fd, LOCK_UN);
        __atomic_store_n(own, 0, __ATOMIC_RELEASE);
    }
    #endif
    """
    u32 HAS_WAITERS "0x80000000u"
    bint byte_is_locked(int fd, long offset)
    # Locks the byte of the control file at `token`, which shows that this process lives. Returns 0 or an errno.
    int claim_token(int fd, u32 token)
    bint mutex_try(u32* word, u32* own, u32 token, int fd)
    # Gives up after `nanoseconds`. Whether to go on waiting is for Python to decide.
    bint mutex_wait(u32* word, u32* own, u32 token, int fd, long nanoseconds)
    void mutex_give(u32* word, u32* own, int fd)

from cpython.ref cimport PyObject

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_join(pthread_t thread, void** result)


cdef int start_thread(pthread_t* joinable, void* (*run)(void*) noexcept nogil, void* argument) noexcept nogil
cdef bint call_on_new_thread(PyObject* function, bint owned) noexcept nogil

from keyrange.keyfile.cursor cimport Cursor

cdef Cursor detach(Cursor source)

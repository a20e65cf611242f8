from keyrange.keyfile.cursor cimport Cursor

cdef Cursor list_rows(Cursor source)

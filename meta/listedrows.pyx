"""Making a table's row of Table.meta from the trailers. A flush does so twice for each table that it has."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, append, bytes_of, contents, extend, load64, span, store64, u64
from keyrange.meta.openranges cimport PLACE_SIZE, OpenRanges


def encoded_row(generation, bytes key not None):
    """The bytes of the table's CatalogRow, or None. Only the files back to its last creation are mapped."""
    manifest = generation.manifest
    cdef list first_tables = manifest.first_tables
    cdef Py_ssize_t last = last_region_from(first_tables, key), region = last, place
    while continues_table(first_tables, region, key):
        region -= 1
    cdef bytes stack = manifest.stacks[region]
    cdef Buffer row = Buffer(NULL, 0, 0)
    cdef Slice identity
    cdef size_t identity_size = 0
    cdef u64 file_id
    try:
        # The stack has an id and a size for each file, oldest first.
        for place in range(len(stack) - 16, -1, -16):
            file_id = load64(slice_of(stack).data + place)
            file = generation.mapped.get(file_id) or generation.file(file_id)
            if not (<OpenRanges?>file).lists(key, &identity):
                continue
            if not identity.size or (row.size and compare(identity, span(row.data, identity_size))):
                break
            if not row.size:
                append(&row, identity)
                identity_size = identity.size
            if region == last:
                store64(extend(&row, 8), file_id)
                append(&row, span(identity.data - PLACE_SIZE, PLACE_SIZE))
        return bytes_of(contents(&row)) if row.size else None
    finally:
        free(row.data)

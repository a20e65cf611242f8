"""Comparing a chunk of the text index with the records that are alive in it."""

cimport cython
from libc.math cimport fabs, isnan
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.chunks.chunk cimport Chunk, malformed
from keyrange.chunks.numbers cimport Numbers, number_at
from keyrange.geo.sphere cimport on_unit_sphere
from keyrange.keyfile.bytes cimport Buffer, Slice, bytes_of, extend, slice_of, span, u32, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.layers.layer cimport Layer
from keyrange.records.fields cimport Field, field_at, point_of
from keyrange.search.text.analysis.tokens cimport Analyzer, Tokenizer, new_tokenizer, term_at, token_at
from keyrange.search.text.lists cimport (ANY_FREQUENCY, LENGTHS, POINT_SIZE, POINTS, POSTINGS, ListReader, RowReader,
                                         Skip, StoredList, frequency_at, next_list, open_list, open_row, read_block,
                                         sparseness_of)
from keyrange.search.tuning cimport CHORD_SLACK

from keyrange.host.patience import let_others_run
from keyrange.layers.scan import scan_rows


@cython.final
cdef class PostingsCheck:
    """It reads every list, and sums the hashes of each record's terms. A call compares that with the record's own."""

    cdef Layer entries
    cdef Chunk chunk
    cdef Tokenizer tokenizer
    cdef Numbers lengths
    cdef Buffer sums  # A u64 for each record.

    def __init__(self, Analyzer analyzer not None, Layer entries not None, Chunk chunk not None):
        cdef RowReader row
        cdef StoredList stored
        self.entries, self.chunk = entries, chunk
        self.tokenizer, self.lengths = new_tokenizer(analyzer), chunk.column(entries, LENGTHS, chunk.records)
        memset(extend(&self.sums, 8 * <size_t>chunk.records), 0, 8 * <size_t>chunk.records)
        start, last_term = chunk.start + bytes([POSTINGS]), b""
        for key, value in scan_rows(entries, start, chunk.start + bytes([POSTINGS + 1])):
            open_row(&row, slice_of(<bytes>value))
            while next_list(&row, &stored):
                if (term := bytes_of(span(row.term, row.term_size))) <= last_term:
                    malformed()
                self.add_list(checksum(span(row.term, row.term_size), 0), &stored)
                last_term = term
            if key != start + last_term:
                malformed()
            let_others_run()

    def __dealloc__(self):
        free(self.sums.data)

    cdef int add_list(self, u64 hash, StoredList* stored) except -1:
        cdef ListReader reader
        cdef size_t place, frequency, length
        cdef const Skip* skip
        cdef bint is_bounded
        cdef u32 block
        open_list(&reader, stored, self.chunk.records)
        for block in range(reader.blocks):
            read_block(&reader, block)
            is_bounded = reader.skips != NULL and reader.skips[block].frequency != ANY_FREQUENCY
            skip = reader.skips + block if is_bounded else NULL
            for place in range(reader.size):
                frequency, length = frequency_at(&reader, place), number_at(self.lengths, reader.numbers[place])
                (<u64*>self.sums.data)[reader.numbers[place]] += hash * frequency
                if skip != NULL and (frequency > skip.frequency or length * skip.frequency < skip.length * frequency):
                    malformed()
                if skip != NULL and sparseness_of(frequency, length, skip.padding) < skip.sparseness:
                    malformed()
        return 0

    def __call__(self, u32 number, bytes stored not None):
        cdef u64 total = 0
        cdef size_t index
        self.tokenizer.read_record(slice_of(stored))
        for index in range(self.tokenizer.count):
            total += checksum(term_at(self.tokenizer, index), 0) * token_at(self.tokenizer, index).weight
        if number >= self.chunk.records or total != (<u64*>self.sums.data)[number]:
            return False
        return number_at(self.lengths, number) == self.tokenizer.length()

    def has_point(self, u32 number, bytes stored not None):
        """Whether the chunk has the record's point, of the column that its variant names."""
        cdef Slice points = self.chunk.sized_part(self.entries, POINTS, <size_t>self.chunk.records * POINT_SIZE)
        cdef Field field
        cdef double lat = 0, lon = 0
        cdef double[3] axes
        cdef float[3] kept
        if number >= self.chunk.records:
            return False
        memcpy(kept, points.data + <size_t>number * POINT_SIZE, POINT_SIZE)
        field_at(slice_of(stored), self.tokenizer.analyzer.fills, self.chunk.variant - 1, &field)
        if field.null:
            return isnan(kept[0]) != 0
        point_of(&field, &lat, &lon)
        on_unit_sphere(lat, lon, axes)
        return fabs(kept[0] - axes[0]) + fabs(kept[1] - axes[1]) + fabs(kept[2] - axes[2]) < CHORD_SLACK

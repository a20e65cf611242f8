"""Writing a chunk of the text index: records' terms are gathered in memory, and then turned into lists by term."""

cimport cython
from libc.math cimport NAN
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from keyrange.chunks.numbers cimport Numbers, append_padding
from keyrange.chunks.writer cimport LEFT_OUT, ChunkWriter, column_of
from keyrange.geo.sphere cimport on_unit_sphere
from keyrange.keyfile.bytes cimport (Buffer, Slice, after, append, bytes_of, compare, contents, extend, head_of,
                                     shared_prefix, span, store32, u32, u64)
from keyrange.keyfile.checksum cimport checksum
from keyrange.records.fields cimport Field, field_at, point_of
from keyrange.search.text.analysis.tokens cimport Analyzer, Tokenizer, new_tokenizer, term_at, token_at
from keyrange.search.text.entries cimport POSTING_DETAILS
from keyrange.search.text.lists cimport LENGTHS, PARTS, POINT_SIZE, POINTS, POSTINGS
from keyrange.search.text.listwriter cimport Posting, write_list
from keyrange.search.tuning cimport BM25_B, POSTINGS_ROW

ctypedef struct SeenTerm:
    u32 start  # In `texts`.
    u32 size
    u32 count  # Of its postings. Once they are sorted by term: where its next one goes.
    u32 newest  # The place of its last posting in `postings`.

ctypedef struct SortedTerm:
    u64 head
    Slice text
    u32 number
    u32 count

# A row in `output`, and its last term.
ctypedef struct RowEnd:
    size_t end
    Slice term


cdef int in_order(const void* one, const void* other) noexcept nogil:
    cdef const SortedTerm* left = <const SortedTerm*>one
    cdef const SortedTerm* right = <const SortedTerm*>other
    return compare(left.text, right.text) if left.head == right.head else -1 if left.head < right.head else 1


cdef inline int append_varint(Buffer* target, size_t value) except -1 nogil:
    while value >= 128:
        extend(target, 1)[0] = value & 127 | 128
        value >>= 7
    extend(target, 1)[0] = value
    return 0


@cython.final
cdef class PostingsWriter(ChunkWriter):
    """`variant` is one more than the number of a point column, or 0."""

    cdef Tokenizer tokenizer
    cdef Buffer texts, terms
    cdef Buffer postings  # Until they are sorted by term, a posting's `owner` is its term's number.
    cdef Buffer slots  # A hash table: 32 bits of a term's hash, above its number plus one.
    cdef Buffer lengths, posting_ends, points  # By record.
    cdef Buffer order, by_term, one_list, output, row_ends  # For `own_parts`.

    def __init__(self, Analyzer analyzer not None, u32 variant):
        self.variant, self.tokenizer = variant, new_tokenizer(analyzer)
        memset(extend(&self.slots, 1024 * sizeof(u64)), 0, 1024 * sizeof(u64))

    def __dealloc__(self):
        free(self.texts.data)
        free(self.terms.data)
        free(self.postings.data)
        free(self.slots.data)
        free(self.lengths.data)
        free(self.posting_ends.data)
        free(self.points.data)
        free(self.order.data)
        free(self.by_term.data)
        free(self.one_list.data)
        free(self.output.data)
        free(self.row_ends.data)

    cdef size_t memory(self) noexcept:
        return self.texts.size + self.terms.size + self.postings.size + self.points.size

    cdef ssize_t take(self, Slice id, Slice record) except -1:
        cdef size_t index, number, charge = 0, first = self.postings.size // sizeof(Posting)
        cdef SeenTerm* term
        cdef u32 weight
        self.tokenizer.read_record(record)
        if self.tokenizer.count == 0:
            return LEFT_OUT
        for index in range(self.tokenizer.count):
            number = self.number_of(term_at(self.tokenizer, index))
            weight = token_at(self.tokenizer, index).weight
            term = <SeenTerm*>self.terms.data + number
            if term.count and term.newest >= first:
                (<Posting*>self.postings.data)[term.newest].frequency += weight
            else:
                term.count, term.newest = term.count + 1, self.postings.size // sizeof(Posting)
                (<Posting*>extend(&self.postings, sizeof(Posting)))[0] = Posting(number, weight)
                charge += term.size + POSTING_DETAILS + id.size
        cdef size_t length = self.tokenizer.length()
        store32(extend(&self.lengths, 4), length)
        store32(extend(&self.posting_ends, 4), self.postings.size // sizeof(Posting))
        self.total_size += length
        if self.variant:
            self.take_point(record)
        return charge

    cdef int take_point(self, Slice record) except -1:
        cdef Field field
        cdef double lat = 0, lon = 0
        cdef double[3] axes = [NAN, NAN, NAN]
        field_at(record, self.tokenizer.analyzer.fills, self.variant - 1, &field)
        if not field.null:
            point_of(&field, &lat, &lon)
            on_unit_sphere(lat, lon, axes)
        cdef float[3] rounded = [axes[0], axes[1], axes[2]]
        memcpy(extend(&self.points, POINT_SIZE), rounded, POINT_SIZE)
        return 0

    cdef inline Slice text_of(self, size_t number) noexcept nogil:
        cdef SeenTerm* term = <SeenTerm*>self.terms.data + number
        return span(self.texts.data + term.start, term.size)

    cdef ssize_t number_of(self, Slice text) except -1:
        """The term's number, which is the next one if the term is new."""
        cdef u64* slots = <u64*>self.slots.data
        cdef u64 hash = checksum(text, 0) >> 32
        cdef size_t mask = self.slots.size // sizeof(u64) - 1, at = hash & mask
        while slots[at]:
            if slots[at] >> 32 == hash and compare(self.text_of(<u32>slots[at] - 1), text) == 0:
                return <u32>slots[at] - 1
            at = (at + 1) & mask
        cdef size_t number = self.terms.size // sizeof(SeenTerm)
        (<SeenTerm*>extend(&self.terms, sizeof(SeenTerm)))[0] = SeenTerm(self.texts.size, text.size, 0, 0)
        append(&self.texts, text)
        slots[at] = hash << 32 | (number + 1)
        if 2 * number > mask:
            self.double_slots()
        return number

    cdef int double_slots(self) except -1:
        cdef Buffer old = self.slots, new = Buffer(NULL, 0, 0)
        cdef u64* slots = <u64*>memset(extend(&new, 2 * old.size), 0, 2 * old.size)
        cdef size_t index, at, mask = new.size // sizeof(u64) - 1
        for index in range(old.size // sizeof(u64)):
            if (<u64*>old.data)[index]:
                at = (<u64*>old.data)[index] >> 32 & mask
                while slots[at]:
                    at = (at + 1) & mask
                slots[at] = (<u64*>old.data)[index]
        self.slots = new
        free(old.data)
        return 0

    cdef list own_parts(self):
        cdef size_t index, start = 0
        cdef RowEnd* row
        if self.postings.size >= 1 << 20:
            with nogil:
                self.write_rows()
        else:
            self.write_rows()
        parts = [(bytes([LENGTHS]), column_of(<u32*>self.lengths.data, self.records))]
        if self.variant:
            parts.append((bytes([POINTS]), bytes_of(contents(&self.points))))
        letter = bytes([POSTINGS])
        for index in range(self.row_ends.size // sizeof(RowEnd)):
            row = <RowEnd*>self.row_ends.data + index
            parts.append((letter + bytes_of(row.term), bytes_of(span(self.output.data + start, row.end - start))))
            start = row.end
        return parts

    cdef int sort_by_term(self) except -1 nogil:
        cdef size_t count = self.terms.size // sizeof(SeenTerm), index, at = 0
        cdef SeenTerm* terms = <SeenTerm*>self.terms.data
        cdef SortedTerm* order = <SortedTerm*>extend(&self.order, count * sizeof(SortedTerm))
        cdef Posting* gathered = <Posting*>self.postings.data
        cdef Posting* by_term = <Posting*>extend(&self.by_term, self.postings.size)
        cdef u32 record
        for index in range(count):
            order[index] = SortedTerm(head_of(self.text_of(index)), self.text_of(index), index, terms[index].count)
        qsort(order, count, sizeof(SortedTerm), in_order)
        for index in range(count):
            terms[order[index].number].count = at
            at += order[index].count
        at = 0
        for record in range(self.records):
            while at < (<u32*>self.posting_ends.data)[record]:
                by_term[terms[gathered[at].owner].count] = Posting(record, gathered[at].frequency)
                terms[gathered[at].owner].count += 1
                at += 1
        return 0

    cdef int write_rows(self) except -1 nogil:
        self.sort_by_term()
        cdef size_t count = self.order.size // sizeof(SortedTerm), index, shared, row_start = 0
        cdef SortedTerm* order = <SortedTerm*>self.order.data
        cdef Posting* postings = <Posting*>self.by_term.data
        cdef size_t padding = <size_t>min(PARTS * (1 - BM25_B) / BM25_B * self.total_size / self.records, 65535.0)
        append_padding(&self.lengths)
        for index in range(count):
            write_list(&self.one_list, postings, order[index].count, Numbers(self.lengths.data, 32), padding)
            postings += order[index].count
            # A long list starts a row, so that looking the terms before it up does not make it pass its checksum.
            if self.one_list.size >= POSTINGS_ROW and self.output.size > row_start:
                row_start = self.end_row(order[index - 1].text)
            shared = shared_prefix(order[index - 1].text, order[index].text) if self.output.size > row_start else 0
            extend(&self.output, 1)[0] = shared
            extend(&self.output, 1)[0] = order[index].text.size - shared
            append(&self.output, after(order[index].text, shared))
            append_varint(&self.output, order[index].count)
            append_varint(&self.output, self.one_list.size)
            append(&self.output, contents(&self.one_list))
            if self.output.size - row_start >= POSTINGS_ROW or index == count - 1:
                row_start = self.end_row(order[index].text)
        return 0

    cdef ssize_t end_row(self, Slice last_term) except -1 nogil:
        append_padding(&self.output)
        (<RowEnd*>extend(&self.row_ends, sizeof(RowEnd)))[0] = RowEnd(self.output.size, last_term)
        return self.output.size

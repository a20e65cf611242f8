"""Cutting text into terms.

A spaced script gives its words. A word with apostrophes gives its parts and, in a record, also the parts joined.
A script written without spaces gives each character and each pair, so that any word in it is found whatever a
dictionary knows; a query needs only the pairs.
"""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport append, bytes_of, copy, extend, load16, reserve, slice_of, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport KEPT_OF_TERM, MAX_TERM_SIZE
from keyrange.records.fields cimport TAGS, Field, field_at, take_scalar

from keyrange.search.text.folding import UNSPACED_BLOCKS, fold

cdef extern from * nogil:
    """
    #define load_acquire(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
    #define store_release(flag, value) __atomic_store_n(flag, value, __ATOMIC_RELEASE)
    """
    u8 load_acquire(u8* flag)
    void store_release(u8* flag, u8 value)

cdef enum:
    SEPARATOR = 0
    LETTER = 1
    APOSTROPHE = 2
    UNSPACED = 3
    # Characters below this are Latin and never combine, so each folds alone.
    FIRST_MARK = 0x300

# What one character folds to, once it is `known`.
ctypedef struct Folded:
    u8 known
    u8 size
    u8[14] text

# A long search reads this without the GIL while other threads fill it in. So `known` is set and tested atomically:
# otherwise the compiler or the processor could let it be seen before the size and the text that it stands for.
cdef Folded[FIRST_MARK] LATIN

# A bit for each character below U+10000, which is set if its script is written without spaces.
cdef u8[0x2000] unspaced


cdef mark_unspaced(u32 first, u32 last):
    cdef u32 code
    for code in range(first, last + 1):
        unspaced[code >> 3] |= 1 << (code & 7)


for block in UNSPACED_BLOCKS:
    mark_unspaced(block[0], block[1])


cdef int learn(u32 code) except -1 with gil:
    cdef bytes folded = fold(chr(code)).encode()
    copy(LATIN[code].text, slice_of(folded))
    LATIN[code].size = len(folded)
    store_release(&LATIN[code].known, True)
    return 0


cdef bint append_latin(Buffer* target, Slice text) except -1 nogil:
    """Appends what `fold` would give, without Python. False, with nothing appended, if the text has another script."""
    cdef size_t at = 0, start = target.size
    cdef u32 code
    while at < text.size:
        code = text.data[at]
        if code >= 0x80:
            at += 1
            code = (code & 63) << 6 | text.data[at] & 63 if at < text.size else FIRST_MARK
        if code >= FIRST_MARK:
            target.size = start
            return False
        if not load_acquire(&LATIN[code].known):
            learn(code)
        append(target, span(LATIN[code].text, LATIN[code].size))
        at += 1
    return True


cdef inline int kind_at(const u8* text, size_t left, size_t* size) noexcept nogil:
    cdef u8 lead = text[0]
    cdef u32 code
    size[0] = min(left, <size_t>(1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4))
    if lead < 0x80:
        if c"a" <= lead <= c"z" or c"0" <= lead <= c"9":
            return LETTER
        return APOSTROPHE if lead == c"'" else SEPARATOR
    if size[0] == 4:
        return UNSPACED if lead == 0xF0 and text[1] >= 0xA0 else LETTER
    if size[0] < 3:
        return LETTER
    code = (lead & 15) << 12 | (text[1] & 63) << 6 | text[2] & 63
    return UNSPACED if unspaced[code >> 3] >> (code & 7) & 1 else LETTER


def query_terms(bytes text not None):
    """The query's distinct terms, sorted, so that scores are summed in one order however it was worded."""
    cdef Tokenizer tokenizer = Tokenizer.__new__(Tokenizer)
    tokenizer.for_query = True
    tokenizer.read(slice_of(text))
    if tokenizer.count == 1:
        return [bytes_of(token_at(tokenizer, 0))]
    return sorted(tokenizer.frequencies())


@cython.final
cdef class Tokenizer:
    def __dealloc__(self):
        free(self.text.data)
        free(self.tokens.data)

    cdef int read_record(self, Slice record, Slice fills, Slice columns) except -1 nogil:
        """Replaces the tokens with those of a record. `columns` has a u16 number and a u16 type for each column."""
        cdef Field field, tag
        cdef size_t index
        self.text.size = self.tokens.size = self.count = 0
        for index in range(columns.size // 4):
            field_at(record, fills, load16(columns.data + 4 * index), &field)
            if load16(columns.data + 4 * index + 2) != TAGS:
                self.read(field.data)
                continue
            while field.data.size:
                take_scalar(&field.data, &tag)
                self.read(tag.data)
        return 0

    cdef int append_folded(self, Slice text) except -1 with gil:
        cdef bytes folded = fold(bytes_of(text).decode()).encode()
        return append(&self.text, slice_of(folded))

    cdef int read(self, Slice text) except -1 nogil:
        # `part` is where the current letters began, and `word` where the first of the `parts` between apostrophes did.
        # `last` is where the previous unspaced character began, and `run` counts those in a row.
        cdef size_t at = self.text.size, index, size = 0, part = 0, word = 0, parts = 0, last = 0, run = 0
        cdef u8* lowered = extend(&self.text, text.size)
        cdef u8 seen = 0, byte
        cdef int kind, before = SEPARATOR
        for index in range(text.size):
            byte = text.data[index]
            seen |= byte
            lowered[index] = byte + 32 if c"A" <= byte <= c"Z" else c"'" if byte == c"`" else byte
        if seen >= 0x80:
            self.text.size = at
            if not append_latin(&self.text, text):
                self.append_folded(text)
        extend(&self.text, 1)[0] = c" "
        cdef size_t end = self.text.size
        while at < end:
            kind = kind_at(self.text.data + at, end - at, &size)
            if before == LETTER and kind != LETTER:
                self.emit(part, at)
                parts += 1
            elif kind == LETTER and before != LETTER:
                part = at
                word = word if parts else at
            if parts and (kind == SEPARATOR or kind == UNSPACED):
                if parts > 1 and not self.for_query:
                    self.emit_joined(word, at)
                parts = 0
            if kind == UNSPACED:
                if not self.for_query:
                    self.emit(at, at + size)
                if run:
                    self.emit(last, at + size)
                last, run = at, run + 1
            else:
                if run == 1 and self.for_query:
                    self.emit(last, at)
                run = 0
            before = kind
            at += size
        return 0

    cdef int emit(self, size_t start, size_t end) except -1 nogil:
        cdef u64 hash
        cdef u8* cut
        cdef size_t index
        if end - start > MAX_TERM_SIZE:
            hash = checksum(span(self.text.data + start, end - start), 0)
            cut = extend(&self.text, MAX_TERM_SIZE + 1)
            copy(cut, span(self.text.data + start, KEPT_OF_TERM))
            for index in range(KEPT_OF_TERM, MAX_TERM_SIZE + 1):
                cut[index], hash = c"A" + (hash & 15), hash >> 4
            start, end = self.text.size - MAX_TERM_SIZE - 1, self.text.size
        (<Token*>extend(&self.tokens, sizeof(Token)))[0] = Token(start, end - start)
        self.count += 1
        return 0

    cdef int emit_joined(self, size_t start, size_t end) except -1 nogil:
        cdef size_t joined = self.text.size, index
        reserve(&self.text, end - start)
        for index in range(start, end):
            if self.text.data[index] != c"'":
                self.text.data[self.text.size] = self.text.data[index]
                self.text.size += 1
        return self.emit(joined, self.text.size)

    cdef dict frequencies(self):
        cdef dict counts = {}
        cdef size_t index
        for index in range(self.count):
            term = bytes_of(token_at(self, index))
            counts[term] = counts.get(term, 0) + 1
        return counts

"""The fields of Analyzer and Tokenizer, and what they make of a text."""

from keyrange.keyfile.bytes cimport Buffer, Slice, span, u8, u16, u32

# The roles of tokens. Those up to PAIR make up a text's length; the others are further ways to find the same words.
cdef enum:
    WORD = 0
    CHARACTER = 1  # Of a script without spaces.
    PAIR = 2  # Two such characters.
    BRIDGE = 3  # Two such characters with a gap between them.
    JOINED = 4  # "kfc" for "K.F.C.".
    SPELLED = 5  # "mueller" for "Müller".
    SIGNED = 6  # "c++".
    STEM = 7
    BARE_STEM = 8  # That of the word without its accents, as many people type it.

# Each word, and each character of a script without spaces, has the next *place*. One is left out between two values.
ctypedef struct Token:
    u32 start  # Of its term in `Tokenizer.text`.
    u32 size
    u32 source_start  # Of the folded text that it was made from.
    u32 source_stop
    u32 place
    u32 next_place  # The one after its last.
    u32 weight  # What it adds to its term's frequency.
    u32 role

ctypedef struct SearchedColumn:
    u16 number
    u16 type
    u32 weight
    void* stems  # Its language's Stems, or NULL.


cdef class Analyzer:
    cdef readonly int version
    cdef readonly double unit
    cdef object folding
    cdef tuple owned  # Keeps alive the objects behind `fills` and `columns`.
    cdef Slice fills
    cdef Buffer columns  # Of SearchedColumn.
    cdef const u8* kinds  # For each ASCII character.


cdef class Tokenizer:
    cdef Analyzer analyzer
    cdef Buffer text  # The folded text, and then the terms that differ from it.
    cdef Buffer tokens  # `count` of Token.
    cdef Buffer frequencies, slots  # See `tally`.
    cdef size_t count
    cdef size_t counted  # How many of the tokens make up the length.
    cdef u32 places
    # Of the column that is being read:
    cdef u32 weight
    cdef void* stems

    cdef void clear(self) noexcept nogil
    cdef int read_record(self, Slice record) except -1 nogil
    cdef int read(self, Slice text) except -1 nogil
    cdef int read_folded(self, Slice text, size_t column) except -1
    cdef int append_folded(self, Slice text) except -1 with gil
    cdef int cut(self, size_t at) except -1 nogil
    cdef ssize_t cut_word(self, size_t at, size_t end) except -1 nogil
    cdef size_t after_initial(self, size_t at, size_t end) noexcept nogil
    cdef ssize_t cut_signs(self, size_t start, size_t at) except -1 nogil
    cdef int emit_forms(self, int role, size_t start, size_t stop, u32 place) except -1 nogil
    cdef int emit_copy(self, int role, size_t start, size_t stop, u32 place) except -1 nogil
    cdef int emit_stem(self, size_t start, size_t stop, u32 place) except -1 with gil
    cdef int emit(self, int role, size_t term, size_t end, size_t start, size_t stop, u32 place) except -1 nogil
    cdef size_t length(self) noexcept nogil
    cdef const u32* tally(self) except NULL nogil


cdef inline Tokenizer new_tokenizer(Analyzer analyzer):
    cdef Tokenizer tokenizer = Tokenizer.__new__(Tokenizer)
    tokenizer.analyzer, tokenizer.weight = <Analyzer?>analyzer, 1
    return tokenizer


cdef inline Token* token_at(Tokenizer tokenizer, size_t index) noexcept nogil:
    return <Token*>tokenizer.tokens.data + index


cdef inline Slice term_at(Tokenizer tokenizer, size_t index) noexcept nogil:
    return span(tokenizer.text.data + token_at(tokenizer, index).start, token_at(tokenizer, index).size)


cdef inline bint is_stem(Slice term) noexcept nogil:
    return term.size and c"A" <= term.data[0] <= c"Z"


cdef inline size_t character_size(u8 lead) noexcept nogil:
    return 1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4


cdef bint starts_unspaced(Slice term) noexcept nogil

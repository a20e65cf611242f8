"""Cutting text into terms.

A spaced script gives its words. One in parts, such as "Wi-Fi", gives those and also the parts joined.
A script written without spaces gives each character and each pair, so that any word in it is found whatever a
dictionary knows. The first analyzer joins parts only at apostrophes, and has no other extra terms but stems.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport append, bytes_of, compare, copy, extend, leading_zeros, reserve, slice_of, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport KEPT_OF_TERM, MAX_TERM_SIZE, MAX_TEXT_LENGTH
from keyrange.records.fields cimport TAGS, Field, field_at, take_scalar

from keyrange.search.text.analysis.first import FIRST
from keyrange.search.text.analysis.folding import UNSPACED_BLOCKS
from keyrange.search.text.analysis.second import SECOND

cdef extern from * nogil:
    """
    #define load_acquire(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
    #define store_release(flag, value) __atomic_store_n(flag, value, __ATOMIC_RELEASE)
    """
    u8 load_acquire(u8* flag)
    void store_release(u8* flag, u8 value)

# The kinds of character in folded text.
cdef enum:
    SEPARATOR = 0
    LETTER = 1
    APOSTROPHE = 2
    HYPHEN = 3
    UNSPACED = 4
    ACCENT = 5

cdef enum:
    # Characters below this are Latin and never combine, so each folds alone.
    FIRST_ACCENT = 0x300
    # The second bytes of some accents, whose first is 0xCC.
    DIAERESIS = 0x88
    RING = 0x8A
    STROKE = 0xB8

# What Python needs of tokens.pxd.
ROLES = {WORD: "word", CHARACTER: "character", PAIR: "pair", BRIDGE: "bridge"}
ROLES |= {JOINED: "joined", SPELLED: "spelled", SIGNED: "signed", STEM: "stem", BARE_STEM: "bare stem"}
FOLDINGS = {1: FIRST, 2: SECOND}

# What one character folds to, once it is `known`.
ctypedef struct Folded:
    u8 known
    u8 size
    u8[14] text

# A long search reads this without the GIL while other threads fill it in. So `known` is set and tested atomically:
# otherwise the compiler or the processor could let it be seen before the size and the text that it stands for.
cdef Folded[2][FIRST_ACCENT] LATIN
cdef u8[2][128] ascii_kinds

# A bit for each character below U+10000, which is set if its script is written without spaces.
cdef u8[0x2000] unspaced


cdef fill_tables():
    cdef u32 code
    for first, last in UNSPACED_BLOCKS:
        for code in range(first, last + 1):
            unspaced[code >> 3] |= 1 << (code & 7)
    for code in range(128):
        ascii_kinds[0][code] = LETTER if chr(code).isalnum() else APOSTROPHE if code == c"'" else SEPARATOR
        ascii_kinds[1][code] = HYPHEN if chr(code) in "-.&_" else ascii_kinds[0][code]


fill_tables()


cdef int learn(Analyzer analyzer, u32 code) except -1 with gil:
    cdef bytes folded = analyzer.folding.fold(chr(code)).encode()
    cdef Folded* entry = &LATIN[analyzer.version - 1][code]
    copy(entry.text, slice_of(folded))
    entry.size = len(folded)
    store_release(&entry.known, True)
    return 0


cdef bint append_latin(Analyzer analyzer, Buffer* target, Slice text) except -1 nogil:
    """Appends what `fold` would give, without Python. False, with nothing appended, if the text has another script."""
    cdef size_t at = 0, start = target.size
    cdef Folded* latin = LATIN[analyzer.version - 1]
    cdef u32 code
    while at < text.size:
        code = text.data[at]
        if code >= 0x80:
            at += 1
            code = (code & 63) << 6 | text.data[at] & 63 if at < text.size else FIRST_ACCENT
        if code >= FIRST_ACCENT:
            target.size = start
            return False
        if not load_acquire(&latin[code].known):
            learn(analyzer, code)
        append(target, span(latin[code].text, latin[code].size))
        at += 1
    return True


cdef inline int kind_at(const u8* kinds, const u8* text, size_t left, size_t* size) noexcept nogil:
    cdef u8 lead = text[0]
    cdef u32 code
    if lead < 0x80:
        size[0] = 1
        return kinds[lead]
    size[0] = min(left, character_size(lead))
    if size[0] == 4:
        return UNSPACED if lead == 0xF0 and text[1] >= 0xA0 else LETTER
    if size[0] < 3:
        return ACCENT if size[0] == 2 and (lead == 0xCC or (lead == 0xCD and text[1] < 0xB0)) else LETTER
    code = (lead & 15) << 12 | (text[1] & 63) << 6 | text[2] & 63
    return UNSPACED if unspaced[code >> 3] >> (code & 7) & 1 else LETTER


cdef bint starts_unspaced(Slice term) noexcept nogil:
    cdef size_t size = 0
    return term.size and kind_at(ascii_kinds[0], term.data, term.size, &size) == UNSPACED


cdef inline bint is_digit(u8 byte) noexcept nogil:
    return c"0" <= byte <= c"9"


cdef inline u8 written_out(u8 letter, u8 accent) noexcept nogil:
    """The letter that can stand for this accent, as in ae, oe, ue and aa; or 0."""
    if accent == DIAERESIS and (letter == c"a" or letter == c"o" or letter == c"u"):
        return c"e"
    return c"a" if accent == RING and letter == c"a" else c"e" if accent == STROKE and letter == c"o" else 0


@cython.final
cdef class Analyzer:
    """How one index reads its records. `columns` are (number, type, weight, Stems or None).

    Frequencies are whole numbers, so weights are too: of a `unit` of this size.
    """

    def __init__(self, int version, list columns not None, double unit, bytes fills not None):
        cdef SearchedColumn* column
        self.folding, self.version, self.unit, self.kinds = FOLDINGS[version], version, unit, ascii_kinds[version - 1]
        self.owned, self.fills = (tuple(columns), fills), slice_of(fills)
        for number, type, weight, stems in columns:
            column = <SearchedColumn*>extend(&self.columns, sizeof(SearchedColumn))
            column.number, column.type, column.weight = number, type, weight
            column.stems = NULL if stems is None else <void*>stems

    def __dealloc__(self):
        free(self.columns.data)

    def tokens(self, bytes text not None, stems=None):
        """(role, term, place, next place) for each token of a text."""
        cdef Tokenizer tokenizer = new_tokenizer(self)
        cdef Token* token
        cdef size_t index
        tokenizer.stems = NULL if stems is None else <void*>stems
        tokenizer.read(slice_of(text))
        found = []
        for index in range(tokenizer.count):
            token = token_at(tokenizer, index)
            found.append((ROLES[token.role], bytes_of(term_at(tokenizer, index)), token.place, token.next_place))
        return found

    def plain_terms(self, bytes query not None, bint match_all):
        """A query's different terms, or None if matching it takes more than having those.

        They are sorted, so that scores are summed in one order however it was worded.
        """
        cdef Tokenizer tokenizer = new_tokenizer(self)
        cdef size_t index
        cdef Token* token
        cdef u32 paired = <u32>-1
        cdef bint is_long_run
        cdef set terms
        tokenizer.read(slice_of(query))
        if tokenizer.count == 1:
            return [bytes_of(term_at(tokenizer, 0))]
        terms = set()
        # From the end, since a pair comes after its characters, and stands for them.
        for index in range(tokenizer.count, 0, -1):
            token = token_at(tokenizer, index - 1)
            is_long_run = token.role == PAIR and token.next_place > paired
            if self.version > 1 and (token.role > BRIDGE or (is_long_run and match_all)):
                return None
            if token.role == PAIR:
                paired = token.place
            if token.role == WORD or token.role == PAIR or (token.role == CHARACTER and token.place < paired):
                terms.add(bytes_of(term_at(tokenizer, index - 1)))
        return sorted(terms)


@cython.final
cdef class Tokenizer:
    def __dealloc__(self):
        free(self.text.data)
        free(self.tokens.data)
        free(self.frequencies.data)
        free(self.slots.data)

    cdef void clear(self) noexcept nogil:
        self.text.size = self.tokens.size = self.count = self.counted = self.places = 0

    cdef int read_record(self, Slice record) except -1 nogil:
        """Replaces the tokens with those of a record."""
        cdef SearchedColumn* columns = <SearchedColumn*>self.analyzer.columns.data
        cdef Field field, tag
        cdef size_t index
        self.clear()
        for index in range(self.analyzer.columns.size // sizeof(SearchedColumn)):
            field_at(record, self.analyzer.fills, columns[index].number, &field)
            self.weight, self.stems = columns[index].weight, columns[index].stems
            if columns[index].type != TAGS:
                self.read(field.data)
                continue
            while field.data.size:
                take_scalar(&field.data, &tag)
                self.read(tag.data)
        return 0

    cdef int append_folded(self, Slice text) except -1 with gil:
        cdef bytes folded = self.analyzer.folding.fold(bytes_of(text).decode()).encode()
        return append(&self.text, slice_of(folded))

    cdef int read(self, Slice text) except -1 nogil:
        cdef size_t start = self.text.size, index
        cdef u8* lowered = extend(&self.text, text.size)
        cdef u8 seen = 0, byte
        for index in range(text.size):
            byte = text.data[index]
            seen |= byte
            lowered[index] = byte + 32 if c"A" <= byte <= c"Z" else c"'" if byte == c"`" else byte
        if seen >= 0x80:
            self.text.size = start
            if not append_latin(self.analyzer, &self.text, text):
                self.append_folded(text)
        return self.cut(start)

    cdef int read_folded(self, Slice text, size_t column) except -1:
        """For a value of the searched column at this position."""
        if column >= self.analyzer.columns.size // sizeof(SearchedColumn):
            raise IndexError(column)
        self.stems = (<SearchedColumn*>self.analyzer.columns.data)[column].stems
        append(&self.text, text)
        return self.cut(self.text.size - text.size)

    cdef int cut(self, size_t at) except -1 nogil:
        """Makes the tokens of the folded value that lies from `at` to the end of `text`."""
        # The unspaced character before this one, if no word has come since.
        cdef size_t last = 0, last_stop = 0, size = 0
        cdef int kind
        extend(&self.text, 1)[0] = c" "
        cdef size_t end = self.text.size
        while at < end:
            kind = kind_at(self.analyzer.kinds, self.text.data + at, end - at, &size)
            if kind == LETTER:
                at, last_stop = self.cut_word(at, end), 0
                continue
            if kind == UNSPACED:
                self.places += 1
                self.emit(CHARACTER, at, at + size, at, at + size, self.places - 1)
                if last_stop and last_stop == at:
                    self.emit(PAIR, last, at + size, last, at + size, self.places - 2)
                elif last_stop and self.analyzer.version > 1:
                    self.emit_copy(BRIDGE, last, at + size, self.places - 2)
                last, last_stop = at, at + size
            at += size
        self.places += 1
        return 0

    cdef ssize_t cut_word(self, size_t at, size_t end) except -1 nogil:
        """Makes the tokens of the word that starts here, with all its parts, and returns where it stops."""
        cdef const u8* kinds = self.analyzer.kinds
        # A `piece` is the parts that only apostrophes divide: "McDonald's" in "McDonald's-Filiale".
        cdef size_t word = at, piece = at, part = at, stop = at, previous, letters, size = 0
        # The single letters that have come in a row, and where the first of them is.
        cdef size_t initials = 0, first_initial = at
        cdef u32 word_place = self.places, piece_place = self.places
        cdef bint has_accents, goes_on, is_apostrophe, is_initial, follows_initial
        cdef int kind
        while True:
            previous, part, letters, has_accents, kind = part, at, 0, False, LETTER
            while at < end:
                kind = kind_at(kinds, self.text.data + at, end - at, &size)
                if kind != LETTER and kind != ACCENT:
                    break
                at, letters, has_accents = at + size, letters + (kind == LETTER), has_accents or kind == ACCENT
            is_initial, follows_initial = letters == 1, initials > 0
            # A digit carries the initials on, as in "B-2-B", but those before it are a word too, as in "U.S.1".
            if initials > 1 and (not is_initial or is_digit(self.text.data[part])) and self.analyzer.version > 1:
                self.emit_forms(JOINED, first_initial, stop, self.places - initials)
            first_initial, initials = first_initial if initials else part, initials + 1 if is_initial else 0
            self.places, stop = self.places + 1, at
            if has_accents or self.stems != NULL:
                self.emit_forms(WORD, part, stop, self.places - 1)
            else:
                self.emit(WORD, part, stop, part, stop, self.places - 1)
            is_apostrophe = kind == APOSTROPHE
            # The text ends with a space, so none of this reads past it.
            at += kind == HYPHEN and not (is_digit(self.text.data[at - 1]) and is_digit(self.text.data[at + 1]))
            while is_apostrophe and self.text.data[at] == c"'":
                at += 1
            goes_on = at > stop and kind_at(kinds, self.text.data + at, end - at, &size) == LETTER
            if not goes_on and is_initial and not is_digit(self.text.data[part]) and self.analyzer.version > 1:
                at = self.after_initial(stop, end)
                goes_on, is_apostrophe = at > stop, False
            # Two neighbours of a longer chain, such as "Wi-Fi" in "Free-Wi-Fi", unless both are initials.
            if self.analyzer.version > 1 and part == piece and part != word and (goes_on or previous != word):
                if not (follows_initial and is_initial):
                    self.emit_forms(JOINED, previous, stop, self.places - 2)
            if not (goes_on and is_apostrophe):
                if self.places - piece_place > 1 and (goes_on or piece != word):
                    self.emit_forms(JOINED, piece, stop, piece_place)
                piece, piece_place = at, self.places
            if not goes_on:
                break
        if initials > 1 and first_initial != word and self.analyzer.version > 1:
            self.emit_forms(JOINED, first_initial, stop, self.places - initials)
        if self.places - word_place > 1:
            self.emit_forms(JOINED, word, stop, word_place)
        return self.cut_signs(part, stop) if stop - part <= 2 and stop < end and self.analyzer.version > 1 else stop

    cdef size_t after_initial(self, size_t at, size_t end) noexcept nogil:
        """A single letter ends at `at`. If another follows as in "H & M" or "J. K.", where that is; otherwise `at`."""
        cdef const u8* text = self.text.data
        cdef size_t following = at + (text[at] == c" "), size = 0
        if following + 3 >= end or text[following] >= 0x80 or self.analyzer.kinds[text[following]] != HYPHEN:
            return at
        following += 2
        if text[following - 1] != c" " or is_digit(text[following]):
            return at
        if kind_at(self.analyzer.kinds, text + following, end - following, &size) != LETTER:
            return at
        cdef size_t beyond = following
        cdef int kind = ACCENT
        while kind == ACCENT and beyond + size < end:
            beyond += size
            kind = kind_at(self.analyzer.kinds, text + beyond, end - beyond, &size)
        return at if kind == LETTER or kind == APOSTROPHE else following

    cdef ssize_t cut_signs(self, size_t start, size_t stop) except -1 nogil:
        """The signs in "C#", "C++" and "AB+" tell short words apart. Those in "Disney+" or "A+B" do not."""
        cdef const u8* text = self.text.data
        cdef size_t at = stop
        if not (c"a" <= text[start] <= c"z" and c"a" <= text[stop - 1] <= c"z"):
            return stop
        while text[at] == c"+" and at < stop + 2:
            at += 1
        at += at == stop == start + 1 and text[at] == c"#"
        if at > stop and not c"a" <= text[at] <= c"z" and (at == stop + 2 or not is_digit(text[at])):
            self.emit(SIGNED, start, at, start, at, self.places - 1)
        return stop

    cdef int emit_forms(self, int role, size_t start, size_t stop, u32 place) except -1 nogil:
        """The word without its accents, with them written out if that differs, and its stem."""
        self.emit_copy(role, start, stop, place)
        cdef size_t at
        for at in range(start + 1, stop - 1):
            if self.text.data[at] == 0xCC and written_out(self.text.data[at - 1], self.text.data[at + 1]):
                self.emit_copy(SPELLED, start, stop, place)
                break
        if self.stems != NULL and stop - start <= MAX_TERM_SIZE:
            self.emit_stem(start, stop, place)
        return 0

    cdef int emit_copy(self, int role, size_t start, size_t stop, u32 place) except -1 nogil:
        """A term of just the letters from `start` to `stop`."""
        cdef size_t term = self.text.size, at = start, size = 0
        cdef int kind
        cdef u8 letter
        reserve(&self.text, stop - start)
        while at < stop:
            kind = kind_at(self.analyzer.kinds, self.text.data + at, stop - at, &size)
            if kind == LETTER or kind == UNSPACED or (kind == ACCENT and role == STEM):
                append(&self.text, span(self.text.data + at, size))
            elif role == SPELLED and self.text.data[at] == 0xCC:
                if letter := written_out(self.text.data[at - 1], self.text.data[at + 1]):
                    extend(&self.text, 1)[0] = letter
            at += size
        return 0 if role == STEM else self.emit(role, term, self.text.size, start, stop, place)

    cdef int emit_stem(self, size_t start, size_t stop, u32 place) except -1 with gil:
        cdef size_t term = self.text.size
        cdef int role = STEM
        self.emit_copy(STEM, start, stop, place)
        cdef bytes word = bytes_of(span(self.text.data + term, self.text.size - term))
        stems = <object>self.stems
        self.text.size = term
        for stem in <tuple?>((<dict?>stems.known).get(word) or stems.terms_for(word)):
            term = self.text.size
            append(&self.text, slice_of(<bytes?>stem))
            self.emit(role, term, self.text.size, start, stop, place)
            role = BARE_STEM
        return 0

    cdef int emit(self, int role, size_t term, size_t end, size_t start, size_t stop, u32 place) except -1 nogil:
        """A token whose term lies from `term` to `end`. It covers the places from `place` to the latest."""
        cdef u64 hash
        cdef u8* cut
        cdef size_t index
        if end - term > MAX_TERM_SIZE:
            hash = checksum(span(self.text.data + term, end - term), 0)
            cut = extend(&self.text, MAX_TERM_SIZE + 1)
            copy(cut, span(self.text.data + term, KEPT_OF_TERM))
            for index in range(KEPT_OF_TERM, MAX_TERM_SIZE + 1):
                cut[index], hash = c"A" + (hash & 15), hash >> 4
            term, end = self.text.size - MAX_TERM_SIZE - 1, self.text.size
        # The rest of a huge text has the least weight, so that no frequency outgrows its field.
        cdef u32 weight = self.weight if self.counted < MAX_TEXT_LENGTH else 1
        (<Token*>extend(&self.tokens, sizeof(Token)))[0] = Token(
            term, end - term, start, stop, place, self.places, weight, role
        )
        self.count += 1
        self.counted += role <= PAIR or (role == JOINED and self.analyzer.version == 1)
        return 0

    cdef size_t length(self) noexcept nogil:
        return min(self.counted, <size_t>MAX_TEXT_LENGTH)

    cdef const u32* tally(self) except NULL nogil:
        """For each token, its term's frequency if it is that term's first, and otherwise 0."""
        cdef size_t mask = <u64>-1 >> leading_zeros(2 * self.count | 1), index, at
        self.frequencies.size = self.slots.size = 0
        cdef u32* frequencies = <u32*>extend(&self.frequencies, 4 * self.count)
        # A hash table of the first tokens' numbers, each plus one.
        cdef u32* slots = <u32*>memset(extend(&self.slots, 4 * (mask + 1)), 0, 4 * (mask + 1))
        for index in range(self.count):
            at = checksum(term_at(self, index), 0) & mask
            while slots[at] and compare(term_at(self, slots[at] - 1), term_at(self, index)):
                at = (at + 1) & mask
            slots[at], frequencies[index] = slots[at] or index + 1, 0
            frequencies[slots[at] - 1] += token_at(self, index).weight
        return frequencies

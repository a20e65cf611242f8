"""What a write needs of a record: a loose posting for each of its different terms, and a digest of them."""

from keyrange.keyfile.bytes cimport bytes_of, slice_of, span, u32, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.search.text.analysis.tokens cimport Analyzer, Tokenizer, new_tokenizer, term_at, token_at


def text_entries(Analyzer analyzer not None, bytes id not None, bytes stored not None):
    """A posting is the term, a zero, its frequency's class, the text's length and the id.

    So a term's best matches come first.
    """
    cdef Tokenizer tokenizer = new_tokenizer(analyzer)
    cdef u8[POSTING_DETAILS] details
    cdef size_t index
    tokenizer.read_record(slice_of(stored))
    cdef const u32* frequencies = tokenizer.tally()
    details[0], details[2], details[3] = 0, tokenizer.length() >> 8, tokenizer.length() & 255
    entries = []
    for index in range(tokenizer.count):
        if frequencies[index]:
            details[1] = class_of(frequencies[index])
            entries.append(bytes_of(term_at(tokenizer, index)) + bytes_of(span(details, POSTING_DETAILS)) + id)
    return entries


def text_length(bytes entry not None):
    cdef Py_ssize_t at = entry.index(0)
    return entry[at + 2] << 8 | entry[at + 3]


def text_digest(Analyzer analyzer not None, bytes stored not None):
    """A hash of the record's terms, their weights and its length; or 0 if it has no terms."""
    cdef Tokenizer tokenizer = new_tokenizer(analyzer)
    cdef size_t index
    tokenizer.read_record(slice_of(stored))
    if tokenizer.count == 0:
        return 0
    cdef u64 digest = tokenizer.counted
    for index in range(tokenizer.count):
        digest = checksum(term_at(tokenizer, index), digest + token_at(tokenizer, index).weight)
    return digest or 1

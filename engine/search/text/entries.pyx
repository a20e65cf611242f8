"""What a write needs of a record: a loose posting for each of its different terms, and a digest of them."""

from keyrange.keyfile.bytes cimport bytes_of, slice_of, span, u8, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport MAX_TEXT_LENGTH
from keyrange.search.text.tokens cimport POSTING_DETAILS, Tokenizer, class_of, token_at


def text_entries(bytes columns not None, bytes fills not None, bytes id not None, bytes stored not None):
    """A posting is the term, a zero, its frequency's class, the text's length and the id.

    So a term's best matches come first.
    """
    cdef Tokenizer tokenizer = Tokenizer.__new__(Tokenizer)
    cdef u8[POSTING_DETAILS] details
    tokenizer.read_record(slice_of(stored), slice_of(fills), slice_of(columns))
    cdef size_t length = min(tokenizer.count, <size_t>MAX_TEXT_LENGTH)
    details[0], details[2], details[3] = 0, length >> 8, length & 255
    entries = []
    for term, frequency in tokenizer.frequencies().items():
        details[1] = class_of(frequency)
        entries.append(term + bytes_of(span(details, POSTING_DETAILS)) + id)
    return entries


def text_length(bytes entry not None):
    cdef Py_ssize_t at = entry.index(0)
    return entry[at + 2] << 8 | entry[at + 3]


def text_digest(bytes columns not None, bytes fills not None, bytes stored not None):
    """A hash of the record's terms, or 0 if it has none."""
    cdef Tokenizer tokenizer = Tokenizer.__new__(Tokenizer)
    cdef u64 digest = 0
    cdef size_t index
    tokenizer.read_record(slice_of(stored), slice_of(fills), slice_of(columns))
    if tokenizer.count == 0:
        return 0
    for index in range(tokenizer.count):
        digest = checksum(token_at(tokenizer, index), digest)
    return digest or 1

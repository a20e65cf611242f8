"""Merging the loose postings of several terms. They are not in the order of ids, so they meet in a hash table."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport Buffer, Slice, after, append, compare, extend, leading_zeros, span, u8, u32, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.layer cimport Layer
from keyrange.records.fields cimport malformed
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.entries cimport EXACT_FREQUENCIES, POSTING_DETAILS, details_at, highest_in
from keyrange.search.text.words cimport Words, damping_for, share_of

# A record that has some of the terms.
ctypedef struct Meeting:
    double score  # Only a bound, unless `is_exact`: a posting has just the class of a high frequency.
    size_t id_start
    u32 id_size
    u32 terms
    bint is_exact


def merge_postings(Sieve sieve not None, Words words not None, Layer entries not None, list counts, bint by_score):
    """Gives the sieve the matches. `counts` has the number of each term's postings."""
    cdef LooseMerge merge = LooseMerge.__new__(LooseMerge)
    cdef size_t term, most = min(counts) if words.match_all else sum(counts)
    merge.sieve, merge.words, merge.entries, merge.cursor = sieve, words, entries, entries.merged(False)
    merge.mask = <u64>-1 >> leading_zeros(2 * most | 1)
    memset(extend(&merge.slots, 4 * (merge.mask + 1)), 0, 4 * (merge.mask + 1))
    # If all the words must match, only the rarest one's records are entered.
    if words.match_all and merge.read(counts.index(most), True, False):
        return
    # In the order of the terms, which is that in which a record's own score is summed.
    for term in range(words.count):
        if merge.read(term, not words.match_all, True):
            return
    merge.deliver(by_score)


@cython.final
cdef class LooseMerge:
    cdef Sieve sieve
    cdef Words words
    cdef Layer entries
    cdef Cursor cursor
    cdef Buffer meetings, ids
    cdef Buffer slots  # Each is a u32: a Meeting's place, plus one.
    cdef size_t mask

    def __dealloc__(self):
        free(self.meetings.data)
        free(self.ids.data)
        free(self.slots.data)

    cdef inline Slice id_of(self, Meeting* meeting) noexcept:
        return span(self.ids.data + meeting.id_start, meeting.id_size)

    cdef Meeting* find(self, Slice id, bint enters) except? NULL:
        cdef u32* slots = <u32*>self.slots.data
        cdef size_t at = checksum(id, 0) & self.mask, count = self.meetings.size // sizeof(Meeting)
        while slots[at]:
            if compare(self.id_of(<Meeting*>self.meetings.data + slots[at] - 1), id) == 0:
                return <Meeting*>self.meetings.data + slots[at] - 1
            at = (at + 1) & self.mask
        if not enters:
            return NULL
        if count == self.mask:
            malformed()
        slots[at] = count + 1
        (<Meeting*>extend(&self.meetings, sizeof(Meeting)))[0] = Meeting(0, self.ids.size, id.size, 0, True)
        append(&self.ids, id)
        return <Meeting*>self.meetings.data + count

    cdef bint read(self, size_t term, bint enters, bint scores) except -1:
        """Goes through one term's postings. Returns True if the budget ran out."""
        cdef Slice text = self.words.terms[term].text, id
        cdef double damping
        cdef Meeting* meeting
        cdef size_t frequency
        self.cursor.seek(text)
        cdef const u8* details = details_at(self.cursor, text)
        while details:
            frequency = highest_in(details[1])
            id = after(self.cursor.key, text.size + POSTING_DETAILS)
            meeting = NULL if self.cursor.deleted else self.find(id, enters)
            if meeting != NULL and scores:
                meeting.terms += 1
                meeting.is_exact &= frequency <= EXACT_FREQUENCIES
                damping = damping_for(self.words.damping, details[2] << 8 | details[3])
                meeting.score += share_of(self.words.terms[term].weight, damping, frequency)
            if self.sieve.tick():
                return True
            step_on(self.entries, self.cursor, span(NULL, 0))
            details = details_at(self.cursor, text)
        return False

    cdef int deliver(self, bint by_score) except -1:
        cdef size_t index
        cdef Meeting* meeting
        self.sieve.settled = <void*>self.words
        for index in range(self.meetings.size // sizeof(Meeting)):
            meeting = <Meeting*>self.meetings.data + index
            if self.words.match_all and meeting.terms < self.words.count:
                continue
            if by_score and self.sieve.outranks(meeting.score, self.id_of(meeting)):
                continue
            if self.sieve.tick():
                break
            if meeting.is_exact or self.sieve.counting:
                self.sieve.accept(self.id_of(meeting), meeting.score)
            else:
                self.sieve.offer(self.id_of(meeting))
        return 0

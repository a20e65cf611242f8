"""Each variant's postings in each chunk, as a list like a term's. They are found when the walk first asks for them.

For a prefix or typos, that is the union of many terms' lists, with each record's highest frequency. For a sequence of
terms it is the records that have them all, in any order, so the record must decide.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.chunks.numbers cimport PADDING, append_padding
from keyrange.keyfile.bytes cimport bytes_of, contents, extend, load32, slice_of, span, store32, u32
from keyrange.search.text.lists cimport LENGTHS, ListReader, decode_block, frequency_at, frequency_of, open_list
from keyrange.search.text.listwriter cimport Posting, write_list
from keyrange.search.text.variants.vocabulary cimport VocabularyBuilder, current_term, near_terms, new_term_reader
from keyrange.search.text.variants.wording cimport PackedSlot, fits, points_of
from keyrange.search.tuning cimport CHECK_EVERY, FEW_TO_JUDGE, KEPT_UNION, TYPO_POINTS

from keyrange.errors import TimedOutError
from keyrange.host.patience import let_others_run

cdef enum:
    DIGIT_BITS = 9  # Two passes of the sort cover the numbers of a full chunk.
    FEW_TO_SORT = 48


cdef int read_postings(Buffer* target, StoredList* stored, u32 records) except -1:
    cdef ListReader reader
    cdef Posting* postings
    cdef size_t place
    cdef u32 block
    open_list(&reader, stored, records)
    for block in range(reader.blocks):
        decode_block(&reader, block)
        postings = <Posting*>extend(target, reader.size * sizeof(Posting))
        for place in range(reader.size):
            postings[place] = Posting(reader.numbers[place], frequency_at(&reader, place))
    return 0


cdef int sort_postings(Buffer* target, Buffer* spare, u32 records) except -1:
    """By their records' numbers. The two buffers may change places."""
    cdef size_t count = target.size // sizeof(Posting), index, place, shift = 0
    cdef Posting* postings = <Posting*>target.data
    cdef Posting* moved
    cdef u32[(1 << DIGIT_BITS) + 1] starts
    for index in range(count if count <= FEW_TO_SORT else 0):
        place = index
        while place and postings[place].owner < postings[place - 1].owner:
            postings[place], postings[place - 1], place = postings[place - 1], postings[place], place - 1
    while count > FEW_TO_SORT and <size_t>(records - 1) >> shift:
        memset(starts, 0, sizeof(starts))
        for index in range(count):
            starts[(postings[index].owner >> shift) % (1 << DIGIT_BITS) + 1] += 1
        for index in range(1 << DIGIT_BITS):
            starts[index + 1] += starts[index]
        spare.size = 0
        moved = <Posting*>extend(spare, target.size)
        for index in range(count):
            place = (postings[index].owner >> shift) % (1 << DIGIT_BITS)
            moved[starts[place]] = postings[index]
            starts[place] += 1
        target[0], spare[0], postings, shift = spare[0], target[0], moved, shift + DIGIT_BITS
    return 0


cdef inline StoredList list_in(bytes made) noexcept:
    """Such bytes have the list, its padding, and the number of its postings."""
    cdef Slice whole = slice_of(made)
    return StoredList(span(whole.data, whole.size - PADDING - 4), load32(whole.data + whole.size - 4))


@cython.final
cdef class Sources:
    def __init__(self, Layer entries not None, list chunks not None, Wording wording not None, kept):
        cdef size_t size = len(chunks) * wording.variant_count * sizeof(VariantLists)
        self.entries, self.chunks, self.wording, self.kept = entries, chunks, wording, kept
        self.reader, self.owned, self.near = new_term_reader(entries), [], {}
        memset(extend(&self.found, size), 0, size)

    def __dealloc__(self):
        cdef size_t grade
        free(self.found.data)
        free(self.spare.data)
        for grade in range(TYPO_GRADES):
            free(self.unions[grade].postings.data)

    def estimate(self, size_t slot):
        """About how many records fill the slot, going by the largest chunk and without typos."""
        cdef size_t index, largest = 0, postings = 0, records = 0
        if slot >= self.wording.slot_count or not self.chunks:
            raise IndexError(slot)
        cdef const PackedSlot* packed = self.wording.slots + slot
        for index in range(len(self.chunks)):
            records += self.chunks[index].records
            largest = index if self.chunks[index].records > self.chunks[largest].records else largest
        for index in range(packed.variant_count):
            if packed.variants[index].speller == NULL and packed.variants[index].term_count == 1:
                postings = max(postings, <size_t>self.of(largest, packed.variants + index).lists[0].count)
        return postings * records // (self.chunks[largest].records or 1)

    cdef const VariantLists* of(self, size_t place, const PackedVariant* variant) except NULL:
        """For the chunk at this place among `chunks`."""
        cdef VariantLists* source = <VariantLists*>self.found.data + place * self.wording.variant_count
        cdef Chunk chunk = self.chunks[place]
        source += variant - <const PackedVariant*>self.wording.variants
        if not source.is_known:
            if variant.speller != NULL:
                self.find_typos(chunk, variant, source.lists)
            elif variant.term_count > 1:
                self.find_sequence(chunk, variant, source.lists)
            else:
                self.find_term(chunk, variant.terms[0], variant.is_start, source.lists)
            source.is_known = True
        return source

    cdef int find_term(self, Chunk chunk, Slice term, bint is_start, StoredList* found) except -1:
        cdef tuple key = ((chunk.listed.name,), bytes_of(term)) if is_start else None
        cdef bytes made = (<dict?>self.kept.values).get(key) if is_start else None
        if made is not None:
            self.owned.append(made)
            found[0] = list_in(made)
            return 0
        self.reader.seek(chunk, term)
        while self.reader.valid and fits(term, is_start, current_term(self.reader)):
            self.add(self.unions, chunk, &self.reader.stored)
            if not is_start:
                break
            self.reader.step()
        cdef bint is_worth_keeping = self.unions[0].lists >= KEPT_UNION
        made = self.finish(self.unions, chunk, found)
        if is_worth_keeping:
            self.keep(key, made)
        return self.sieve.pause() if is_worth_keeping and self.sieve is not None else 0

    cdef bytes vocabulary(self, tuple key, list group):
        cdef bytes trie = self.kept.values.get(key)
        if trie is not None:
            return trie
        # It is taken out, so that no other thread works on it meanwhile.
        cdef VocabularyBuilder builder = self.kept.unfinished.pop(key, None) or VocabularyBuilder()
        try:
            builder.read(self.entries, group, self.sieve)
        except TimedOutError:
            self.kept.unfinished = {key: builder}
            raise
        self.keep(key, trie := builder.trie())
        return trie

    cdef int find_typos(self, Chunk chunk, const PackedVariant* variant, StoredList* found) except -1:
        # Full chunks seldom change, and have many words in common, so they share a vocabulary.
        cdef list group = [each for each in self.chunks if each.listed.is_full] if chunk.listed.is_full else [chunk]
        cdef tuple key = (tuple([each.listed.name for each in group]), None)
        cdef list terms = self.near.get((<size_t>variant, key))
        cdef bytes term
        cdef size_t points, grade
        if terms is None:
            terms = self.near[<size_t>variant, key] = near_terms(self.vocabulary(key, group), variant.speller)
        for term in terms:
            self.reader.seek(chunk, slice_of(term))
            while self.reader.valid and fits(slice_of(term), variant.is_start, current_term(self.reader)):
                if points := points_of(variant, current_term(self.reader)):
                    self.add(self.unions + (TYPO_POINTS - points), chunk, &self.reader.stored)
                if not variant.is_start:
                    break
                self.reader.step()
        for grade in range(TYPO_GRADES):
            self.finish(self.unions + grade, chunk, found + grade)
        self.sieve.pause()
        return 0

    cdef int find_sequence(self, Chunk chunk, const PackedVariant* variant, StoredList* found) except -1:
        """Its frequencies are the first term's, which the sequence's own cannot exceed."""
        cdef StoredList other
        cdef ListReader reader
        cdef Posting* postings
        cdef size_t term, index, kept
        # A missing space gives two sequences in a row that start alike: one of whole words, and one with a prefix.
        if chunk is not self.last_chunk or not fits(self.last_term, False, variant.terms[0]):
            self.find_term(chunk, variant.terms[0], False, &self.last_list)
            self.last_chunk, self.last_term = chunk, variant.terms[0]
        found[0] = self.last_list
        for term in range(1, variant.term_count):
            if found.count == 0:
                break
            # A prefix of one or two letters has so many terms that judging a few records is quicker.
            if variant.is_start and term == variant.term_count - 1:
                if variant.terms[term].size <= 2 and found.count <= FEW_TO_JUDGE:
                    break
                self.find_term(chunk, variant.terms[term], True, &other)
            else:
                self.find_term(chunk, variant.terms[term], False, &other)
            if other.count == 0:
                found.count = 0
                break
            read_postings(&self.unions[0].postings, found, chunk.records)
            open_list(&reader, &other, chunk.records)
            postings, kept = <Posting*>self.unions[0].postings.data, 0
            for index in range(found.count):
                postings[kept] = postings[index]
                kept += frequency_of(&reader, postings[index].owner) > 0
            self.unions[0].postings.size = kept * sizeof(Posting)
            self.listed(chunk, &self.unions[0].postings, found)
        return 0

    cdef int keep(self, tuple key, bytes value) except -1:
        self.kept.keep(key, value, [each.listed.name for each in self.chunks])
        return 0

    cdef int add(self, Union* merging, Chunk chunk, StoredList* stored) except -1:
        merging.lists += 1
        if merging.lists == 1:
            merging.first = stored[0]
            return 0
        if merging.lists == 2:
            read_postings(&merging.postings, &merging.first, chunk.records)
        # The timeout waits for the chunk's union to be kept, or a short one would stop every search at the same point.
        if merging.lists % CHECK_EVERY == 0:
            let_others_run()
        return read_postings(&merging.postings, stored, chunk.records)

    cdef bytes finish(self, Union* merging, Chunk chunk, StoredList* found):
        """Makes one list of the union, and empties that. Returns the list's bytes, if it is a new one."""
        cdef size_t lists = merging.lists, index, kept = 0
        merging.lists, found[0] = 0, merging.first
        if lists < 2:
            found.count *= lists
            return None
        sort_postings(&merging.postings, &self.spare, chunk.records)
        cdef Posting* postings = <Posting*>merging.postings.data
        for index in range(1, merging.postings.size // sizeof(Posting)):
            if postings[index].owner != postings[kept].owner:
                kept += 1
                postings[kept] = postings[index]
            else:
                postings[kept].frequency = max(postings[kept].frequency, postings[index].frequency)
        merging.postings.size = (kept + 1) * sizeof(Posting)
        return self.listed(chunk, &merging.postings, found)

    cdef bytes listed(self, Chunk chunk, Buffer* postings, StoredList* found):
        """Makes a list of the postings, and empties their buffer."""
        cdef size_t count = postings.size // sizeof(Posting)
        postings.size = 0
        write_list(&self.spare, <Posting*>postings.data, count, chunk.column(self.entries, LENGTHS, chunk.records), 0)
        append_padding(&self.spare)
        store32(extend(&self.spare, 4), count)
        cdef bytes made = bytes_of(contents(&self.spare))
        self.owned.append(made)
        found[0] = list_in(made)
        return made

"""The words of some chunks as a trie, in which those near a misspelled word are found without reading the others.

Its nodes lie level by level, so a node's children end where those of the next node start.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport (append, bytes_of, compare, compare_prefix, contents, extend, prefetch, slice_of,
                                     u8, u32, u64)
from keyrange.search.text.analysis.tokens cimport is_stem, starts_unspaced
from keyrange.search.text.lists cimport POSTINGS, next_list, open_row
from keyrange.search.text.variants.typos cimport Progress, no_progress, places_of, read_letter, take_letter

cdef enum:
    TERMS_PER_TURN = 1024
    FANOUT = 32

ctypedef struct TrieNode:
    u32 letter
    u32 children  # Twice the number of its first child, plus one if a term ends here.

ctypedef struct Descent:
    const TrieNode* nodes
    const Speller* speller
    u32 letters[DEEPEST + 1]


@cython.final
cdef class TermReader:
    def __dealloc__(self):
        free(self.key.data)

    cdef int seek(self, Chunk chunk, Slice term) except -1:
        """Goes to the chunk's first term that is not below this one."""
        self.key.size = 0
        append(&self.key, slice_of(chunk.start))
        extend(&self.key, 1)[0] = POSTINGS
        self.before_term = self.key.size
        append(&self.key, term)
        self.cursor.seek(contents(&self.key))
        self.enter_row()
        while self.valid and compare(current_term(self), term) < 0:
            self.step()
        return 0

    cdef int enter_row(self) except -1:
        self.valid = self.cursor.valid and not self.cursor.deleted
        self.valid = self.valid and not compare_prefix(self.cursor.key, span(self.key.data, self.before_term))
        if self.valid:
            open_row(&self.row, self.cursor.value)
            self.valid = next_list(&self.row, &self.stored)
        return 0

    cdef int step(self) except -1:
        if next_list(&self.row, &self.stored):
            return 0
        self.cursor.step()
        return self.enter_row()


cdef TermReader new_term_reader(Layer entries):
    cdef TermReader reader = TermReader.__new__(TermReader)
    reader.cursor = entries.merged(False)
    return reader


cdef int add_term(Buffer* levels, Slice term) except -1:
    """Terms come in order, so all that one shares with any before it is the last node of each level."""
    cdef size_t at = 0, depth = 0, size
    cdef TrieNode* node = NULL
    cdef u32 letter, first_child = 0
    while at < term.size and depth < DEEPEST:
        letter, size = take_letter(term, &at), levels[depth].size // sizeof(TrieNode)
        if size > first_child and (<TrieNode*>levels[depth].data)[size - 1].letter == letter:
            node = <TrieNode*>levels[depth].data + size - 1
        else:
            node = <TrieNode*>extend(levels + depth, sizeof(TrieNode))
            node[0] = TrieNode(letter, 2 * (levels[depth + 1].size // sizeof(TrieNode)))
        first_child, depth = node.children >> 1, depth + 1
    if node != NULL and at == term.size:
        node.children |= 1
    return 0


@cython.final
cdef class VocabularyBuilder:
    """It holds nothing of the layers, so a later search can go on with the work of one that has timed out."""

    def __cinit__(self):
        self.reached = b""

    def __dealloc__(self):
        cdef size_t depth
        for depth in range(DEEPEST):
            free(self.levels[depth].data)

    cdef int read(self, Layer entries, list chunks, Sieve sieve) except -1:
        """The sieve is only there to look at the clock."""
        cdef TermReader reader, least
        cdef list readers = [new_term_reader(entries) for _ in chunks]
        cdef size_t seen = 0
        for reader, chunk in zip(readers, chunks):
            reader.seek(chunk, slice_of(self.reached))
        while True:
            least = None
            for reader in readers:
                if reader.valid and (least is None or compare(current_term(reader), current_term(least)) < 0):
                    least = reader
            if least is None:
                return 0
            if not is_stem(current_term(least)) and not starts_unspaced(current_term(least)):
                add_term(self.levels, current_term(least))
            if (seen := seen + 1) % TERMS_PER_TURN == 0:
                self.reached = bytes_of(current_term(least))
                sieve.pause()
            for reader in readers:
                if reader is not least and reader.valid and compare(current_term(reader), current_term(least)) == 0:
                    reader.step()
            least.step()

    cdef bytes trie(self):
        """The root comes first, and a node that only ends the last one's children comes last."""
        cdef size_t depth, index, count, total = 2, placed = 1
        for depth in range(DEEPEST):
            total += self.levels[depth].size // sizeof(TrieNode)
        cdef bytes trie = PyBytes_FromStringAndSize(NULL, total * sizeof(TrieNode))
        cdef TrieNode* nodes = <TrieNode*><char*>trie
        nodes[0], nodes[total - 1] = TrieNode(0, 2), TrieNode(0, 2 * (total - 1))
        for depth in range(DEEPEST):
            count = self.levels[depth].size // sizeof(TrieNode)
            for index in range(count):
                nodes[placed + index] = (<TrieNode*>self.levels[depth].data)[index]
                nodes[placed + index].children += 2 * (placed + count)
            placed += count
        return trie


cdef list near_terms(bytes vocabulary, const Speller* speller):
    """The terms within the speller's edits, in order. If it looks for starts, it is the shortest such starts."""
    cdef Descent descent
    cdef Progress progress = no_progress()
    cdef list found = []
    descent.nodes, descent.speller = <const TrieNode*>slice_of(vocabulary).data, speller
    descend(&descent, 0, 0, &progress, found)
    return found


cdef int descend(Descent* descent, size_t parent, size_t depth, const Progress* before, list found) except -1:
    cdef const Speller* speller = descent.speller
    cdef const TrieNode* nodes = descent.nodes
    cdef size_t child = nodes[parent].children >> 1, stop = nodes[parent + 1].children >> 1, count, index
    cdef Progress progress
    cdef u32[FANOUT] hopeful
    cdef TrieNode node
    # Where no edit is left to spend, only these letters can follow, and most children are passed over at a glance.
    cdef u64 expected = before.within[speller.edits] << 1 | before.swapping[speller.edits] >> 1
    cdef bint takes_any = before.within[speller.edits - 1] != 0
    while child < stop:
        count = 0
        while child < stop and count < FANOUT:
            hopeful[count] = child
            count += takes_any | (places_of(speller, nodes[child].letter) & expected != 0)
            child += 1
        # Their children lie far apart, so all are asked for before the first is read.
        for index in range(count):
            prefetch(nodes + (nodes[hopeful[index]].children >> 1))
        for index in range(count):
            node = nodes[hopeful[index]]
            if not read_letter(speller, before, places_of(speller, node.letter), &progress):
                continue
            descent.letters[depth] = node.letter
            if progress.within[speller.edits] & speller.whole and (speller.is_start or node.children & 1):
                found.append(spelled_out(descent.letters, depth + 1))
                if speller.is_start:
                    continue
            descend(descent, hopeful[index], depth + 1, &progress, found)
    return 0


cdef bytes spelled_out(const u32* letters, size_t count):
    cdef u8[4 * DEEPEST] text
    cdef size_t index, size = 0
    cdef u32 letter
    for index in range(count):
        letter = letters[index]
        while letter:
            text[size], size, letter = letter & 255, size + 1, letter >> 8
    return bytes_of(span(text, size))

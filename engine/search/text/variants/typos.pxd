"""Counting typos: letters that are added, left out, replaced, or swapped with their neighbour.

A term is read a letter at a time. Bit n of `within[k]` says that the letters so far are within k edits of the word's
first n. A letter is its UTF-8 bytes as a number.
"""

from libc.string cimport memset

from keyrange.keyfile.bytes cimport Slice, u32, u64
from keyrange.search.text.analysis.tokens cimport character_size, is_stem
from keyrange.search.tuning cimport EXACT_POINTS, LONGEST_WITH_TYPOS, NEAR_POINTS, TYPO_POINTS

cdef enum:
    MOST_EDITS = 2
    # The points that a term with typos can earn: TYPO_POINTS, and each number below it down to 1.
    TYPO_GRADES = 4

ctypedef struct Speller:
    u64 ascii[128]  # For each letter, bit n is set if it is the word's nth.
    u32 letters[LONGEST_WITH_TYPOS]
    u64 other_letters  # A bit for each letter beyond ASCII, by its second byte. Most letters can be ruled out by it.
    size_t length
    u64 whole  # The bit of the word's last letter.
    size_t edits
    bint is_start  # Whether it is enough that a term starts so.

ctypedef struct Progress:
    u64 within[MOST_EDITS + 1]
    u64 swapping[MOST_EDITS + 1]  # The same, if the next letter is the one that should have come before this one.


cdef inline u32 take_letter(Slice text, size_t* at) noexcept nogil:
    cdef u32 letter = text.data[at[0]]
    cdef size_t index, size = 1 if letter < 0x80 else min(character_size(letter), text.size - at[0])
    for index in range(1, size):
        letter |= <u32>text.data[at[0] + index] << 8 * index
    at[0] += size
    return letter


cdef inline void set_word(Speller* speller, Slice word, size_t edits, bint is_start) noexcept nogil:
    cdef size_t at = 0
    cdef u32 letter
    memset(speller, 0, sizeof(Speller))
    while at < word.size and speller.length < LONGEST_WITH_TYPOS:
        letter = speller.letters[speller.length] = take_letter(word, &at)
        speller.length += 1
        if letter < 0x80:
            speller.ascii[letter] |= <u64>1 << speller.length
        else:
            speller.other_letters |= <u64>1 << (letter >> 8 & 63)
    speller.whole, speller.edits, speller.is_start = <u64>1 << speller.length, min(edits, <size_t>MOST_EDITS), is_start


cdef inline Progress no_progress() noexcept nogil:
    cdef Progress progress
    progress.within[0], progress.within[1], progress.within[2] = 1, 3, 7
    progress.swapping[0] = progress.swapping[1] = progress.swapping[2] = 0
    return progress


cdef inline u64 places_of(const Speller* speller, u32 letter) noexcept nogil:
    cdef u64 places = 0
    cdef size_t index
    if letter < 0x80:
        return speller.ascii[letter]
    for index in range(speller.length if speller.other_letters >> (letter >> 8 & 63) & 1 else 0):
        places |= <u64>(speller.letters[index] == letter) << (index + 1)
    return places


cdef inline bint read_letter(const Speller* speller, const Progress* old, u64 places, Progress* new) noexcept nogil:
    """`places` are those of the letter. Returns whether a term that goes on from here can still be near enough."""
    cdef u64 exact = old.within[0], one = old.within[1], two = old.within[2], valid = 2 * speller.whole - 1
    new.within[0] = exact << 1 & places
    # A letter may fit, be one too many, stand for another, be followed by one that was left out, or end a swap.
    new.within[1] = one << 1 & places | exact | exact << 1 | new.within[0] << 1 | old.swapping[1] & places << 1
    new.within[2] = two << 1 & places | one | one << 1 | new.within[1] << 1 | old.swapping[2] & places << 1
    new.within[1], new.within[2] = new.within[1] & valid, new.within[2] & valid
    new.swapping[1], new.swapping[2] = exact << 2 & places, one << 2 & places
    return new.within[speller.edits] != 0


cdef inline size_t edits_so_far(const Speller* speller, const Progress* progress) noexcept nogil:
    """From the letters read to the whole word. Above `speller.edits`, it only says that they are too many."""
    cdef u64 whole = speller.whole
    return (not progress.within[0] & whole) + (not progress.within[1] & whole) + (not progress.within[2] & whole)


cdef inline size_t points_for(const Speller* speller, Slice term, size_t* hopeless) noexcept nogil:
    """What the term earns; 0 if it is too far from the word, or needs no edit and so is another variant's.

    If no term that starts with the same first n bytes can earn any, `hopeless` is set to n.
    """
    cdef Progress progress = no_progress()
    cdef size_t at = 0, to_whole = MOST_EDITS + 1, to_start = MOST_EDITS + 1
    if is_stem(term):
        hopeless[0] = 1
        return 0
    while at < term.size:
        if not read_letter(speller, &progress, places_of(speller, take_letter(term, &at)), &progress):
            to_whole = MOST_EDITS + 1
            if to_start > speller.edits:
                hopeless[0] = at
            break
        to_whole = edits_so_far(speller, &progress)
        to_start = min(to_start, to_whole) if speller.is_start else to_start
    if to_whole == 0 or to_start == 0 or min(to_whole, to_start) > speller.edits:
        return 0
    if to_whole <= to_start:
        return EXACT_POINTS - to_whole * (EXACT_POINTS - TYPO_POINTS)
    return NEAR_POINTS - to_start * (EXACT_POINTS - TYPO_POINTS)

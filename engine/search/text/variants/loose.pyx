"""The candidates among the loose postings. They are few, so the index only narrows them down for the sieve."""

from keyrange.keyfile.bytes cimport Slice, after, bytes_of, slice_of, span
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.search.text.entries cimport POSTING_DETAILS, details_at
from keyrange.search.text.variants.typos cimport points_for
from keyrange.search.text.variants.wording cimport PackedSlot, PackedVariant
from keyrange.search.tuning cimport FEW_TO_JUDGE

from keyrange.chunks.keys import LOOSE


cdef bint offer_loose(Sieve sieve, Wording wording, Layer entries, list order, size_t least_points) except -1:
    """`order` has the slots, those that are required first. Returns True if the budget ran out."""
    cdef Cursor cursor = entries.merged(False)
    cdef const PackedSlot* slot
    cdef set candidates = None, ids
    cdef size_t index
    for number in order:
        slot, ids = wording.slots + <size_t>number, set()
        if candidates is not None and wording.slots[<size_t>order[0]].is_required:
            if not slot.is_required or len(candidates) <= FEW_TO_JUDGE:
                break
        for index in range(slot.variant_count):
            if slot.variants[index].points < least_points:
                continue
            if add_ids(sieve, entries, cursor, slot.variants + index, ids):
                return True
        if candidates is None:
            candidates = ids
        elif slot.is_required:
            candidates &= ids
        else:
            candidates |= ids
    for id in candidates or ():
        if sieve.tick():
            return True
        sieve.offer(slice_of(<bytes>id))
    return False


cdef bint add_ids(Sieve sieve, Layer entries, Cursor cursor, const PackedVariant* variant, set ids) except -1:
    """Of a sequence it goes by one term: the longest that is whole."""
    cdef size_t index, hopeless
    cdef Slice wanted = variant.terms[0]
    for index in range(1, variant.term_count - variant.is_start):
        wanted = variant.terms[index] if variant.terms[index].size > wanted.size else wanted
    cdef bytes term, start = bytes_of(wanted)
    cdef bytes stop = start + (b"\xff" if variant.is_start and variant.term_count == 1 else b"\1")
    if variant.speller != NULL:
        start, stop = LOOSE
    cursor.seek(slice_of(start))
    while is_within(cursor, slice_of(stop)):
        if sieve.tick():
            return True
        if cursor.deleted:
            step_on(entries, cursor, slice_of(stop))
            continue
        term, hopeless = bytes_of(cursor.key).partition(b"\0")[0], 0
        if variant.speller != NULL and not points_for(variant.speller, slice_of(term), &hopeless):
            term = term[:hopeless] + b"\xff" if hopeless else term + b"\1"
            cursor.seek(slice_of(term))
            continue
        if not details_at(cursor, slice_of(term)):
            cursor.step()
        while details_at(cursor, slice_of(term)):
            if not cursor.deleted:
                ids.add(bytes_of(after(cursor.key, len(term) + POSTING_DETAILS)))
            if sieve.tick():
                return True
            step_on(entries, cursor, span(NULL, 0))
    return False

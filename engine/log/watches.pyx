"""The words of the control page that wake an idle process for upkeep, or a reader that waits for changes.

By themselves they start no thread in a forked child, which may have to be alone, as for `unshare`.
"""

from keyrange.host.watch cimport Watch, watch
from keyrange.keyfile.bytes cimport u64
from keyrange.log.control cimport Control, first_slot, shared_load


def watch_files(Control control not None, callback):
    """A Watch that calls back when files may have been deleted: at each new generation, or once a writer has come."""
    cdef Watch made = watch(&control.words.generation if control.memory is not None else control.epoch,
                            control, callback)
    made.handled = made.word
    made.rest_in_children()
    return made


def watch_writes(Control control not None, callback):
    cdef Watch made = watch(&control.words.committed, control, callback)
    made.rest_in_children()
    return made


def watch_tenant(Control control not None, u64 tag, u64 position, callback):
    """A Watch that calls back promptly once the tenant may have something to read beyond `position`."""
    cdef const u64* word = &control.words.last_writes[first_slot(tag)]
    cdef u64 handled = shared_load(word)
    if control.memory is None:
        word, handled = control.epoch, shared_load(control.epoch)  # There is no writer yet.
    elif handled > position:
        # A frame is in the log, and may still await its sync.
        word, handled = &control.words.committed, position
    cdef Watch made = watch(word, control, callback)
    made.handled = handled
    made.rest_in_children()
    made.hurry()
    return made

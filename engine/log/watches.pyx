"""The words of the control page that wake an idle process for upkeep.

By themselves they start no thread in a forked child, which may have to be alone, as for `unshare`.
"""

from keyrange.host.watch cimport Watch, watch
from keyrange.log.control cimport Control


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

"""The words of the control page that wake an idle process for upkeep."""

from keyrange.host.watch cimport Watch, watch
from keyrange.log.control cimport Control


def watch_files(Control control not None, callback):
    """A Watch that calls back when files may have been deleted: at each new generation, or once a writer has come."""
    cdef Watch made = watch(&control.words.generation if control.memory is not None else control.epoch, control, callback)
    made.handled = made.word
    return made


def watch_writes(Control control not None, callback):
    return watch(&control.words.committed, control, callback)

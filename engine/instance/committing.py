"""Seeing one batch into the log, past whatever makes the journal refuse it."""

from collections.abc import Callable
from contextlib import suppress

from keyrange.errors import Error, StorageError
from keyrange.host.guards import Exits, GuardStack
from keyrange.host.patience import Retries, Wait
from keyrange.instance.pacing import Pacer
from keyrange.instance.upkeep import Upkeep
from keyrange.instance.validation import Validation
from keyrange.keyfile.fs import lacks_room
from keyrange.log.batch import LOAD_MARKER_TAG, Batch
from keyrange.log.control import Control
from keyrange.log.draft import LogDraft
from keyrange.log.journal import Outcome
from keyrange.log.logwriter import LogWriter


class Commit:
    """A batch that the journal has refused once. `validation` has what its transaction read, if it has one."""

    def __init__(
        self,
        batch: Batch,
        validation: Validation | None,
        control: Control,
        writer: LogWriter,
        upkeep: Upkeep,
        pacer: Pacer,
    ) -> None:
        self._batch, self._validation = batch, validation
        self._control, self._writer, self._upkeep, self._pacer = control, writer, upkeep, pacer
        self._draft: LogDraft | None = None
        # The log that the tail was in before the last try. If that one was full, it is the one to seal.
        self._tried_log = 0

    def finish(self, outcome: int, retries: Retries, require_writable: Callable[[], None]) -> bool:
        """Tries until the batch is committed, or returns False for a conflict."""
        wait: Wait | None = None
        with GuardStack() as drafts:
            while outcome not in (Outcome.DONE, Outcome.CONFLICT):
                require_writable()
                if outcome == Outcome.BUSY:
                    wait = self._writer.pause(wait)
                elif outcome == Outcome.UNADMITTED:
                    self._pacer.admit(self._batch)
                    self._writer.journal.note_admitted(self._batch)
                else:
                    retries.count()
                    self._mend_or_find_room(outcome, drafts)
                # Checking now leaves only the newest frames to check under the write lock.
                if self._validation is not None and not self._validation.passes():
                    return False
                outcome = self._try()
        if outcome == Outcome.DONE and self._draft is not None:
            self._upkeep.secure_new_log()
            # A load flushes by itself next. A second flusher would only race it, and might still be at work after it.
            if self._batch.tag != LOAD_MARKER_TAG:
                self._upkeep.after_rotation()
            # The batch is in the log, so this must not fail it.
            with suppress(Error):
                self._pacer.review()
        return outcome == Outcome.DONE

    def _try(self) -> int:
        reads = None if self._validation is None else self._validation.reads
        if self._draft is not None:
            return self._writer.journal.start_log(self._draft, reads)
        self._tried_log = self._control.tail >> 32
        return self._writer.journal.try_append(self._batch, reads)

    def _mend_or_find_room(self, outcome: int, drafts: Exits) -> None:
        try:
            self._mend(outcome, drafts)
        except StorageError as error:
            self._discard_draft(drafts)
            if not lacks_room(error) or self._control.failed or not self._pacer.find_room(self._batch):
                raise

    def _mend(self, outcome: int, drafts: Exits) -> None:
        if outcome == Outcome.OWN_LOG or (outcome == Outcome.FULL and 2 * self._batch.size > self._writer.log_size):
            self._draft = drafts.enter(self._writer.draft(self._batch))
        elif outcome == Outcome.FULL:
            # Every writer finds the log full at once, and only one of them may start the next.
            if self._tried_log == self._control.tail >> 32:
                self._draft = drafts.enter(self._writer.draft(self._batch, follows=self._tried_log))
        elif outcome == Outcome.OVERTAKEN:
            self._discard_draft(drafts)
        else:
            self._writer.mend(outcome)
            if outcome == Outcome.OTHER_LOG and self._validation is not None and self._validation.awaits_new_log():
                self._writer.show_tail()

    def _discard_draft(self, drafts: Exits) -> None:
        self._draft = None
        drafts.close()

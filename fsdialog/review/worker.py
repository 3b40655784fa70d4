"""The review server's background thread, which saves, reloads and retrains."""

import logging
import threading
import time

from fsdialog.errors import FsdialogError, InputError
from fsdialog.review.session import Session

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
DEBOUNCE_SECONDS = 1.5
"""The file is saved when no edit has come for this many seconds."""
SAVE_BACKOFF_FACTOR = 5
"""The delay after a save, as a multiple of its duration."""


class BackgroundWorker:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_retraining = False
        """True from the request to retrain until the new predictions are ready."""
        self.file_error = ""
        self.training_error = ""
        self._is_readable = True
        self._next_save = 0.0
        self._file_lock = threading.Lock()
        self._wake = threading.Event()
        self._is_stopped = False

    def start(self) -> None:
        """Compute the initial predictions, and start the background thread."""
        session = self.session
        if session.assistant.model is not None:
            session.predict_labels(retrain=False)
        elif session.needs_predictions() and session.assistant.has_training_data(session.dialogues):
            log.info("training a model on the existing labels")
            self._retrain_model()
        threading.Thread(target=self._run_loop, daemon=True).start()

    def stop(self) -> None:
        """Save the pending edits and stop, without waiting for training to finish."""
        self._is_stopped = True
        self.sync()

    def retrain(self) -> None:
        if not self.session.assistant.has_training_data(self.session.dialogues):
            raise InputError(
                "the corpus has no manual labels to train on; label at least one turn first"
            )
        self.is_retraining = True
        self._wake.set()

    def sync(self, *, write: bool = True) -> None:
        """Reload the file if it changed externally, and with `write` save the pending edits."""
        session = self.session
        with self._file_lock:
            try:
                if session.store.has_changed():
                    self._is_readable = False
                    session.reload()
                    self._is_readable, self.file_error = True, ""
                    if not self._is_stopped:  # The external writer may not have finished.
                        write, self._next_save = False, time.monotonic() + DEBOUNCE_SECONDS
                        session.predict_labels(retrain=False)
                if write and self._is_readable and not session.is_saved:
                    start = time.monotonic()
                    self._next_save = start + DEBOUNCE_SECONDS
                    session.save()
                    self._next_save += SAVE_BACKOFF_FACTOR * (time.monotonic() - start)
                    self.file_error = ""
            except (FsdialogError, OSError) as error:
                if self.file_error != str(error):
                    log.warning("%s", error)
                self.file_error = str(error)

    def _run_loop(self) -> None:
        while not self._is_stopped:
            due = max(self._next_save, self.session.last_edit_time + DEBOUNCE_SECONDS)
            self.sync(write=time.monotonic() > due)
            if self.is_retraining:
                self._retrain_model()
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()

    def _retrain_model(self) -> None:
        try:
            self.session.predict_labels(retrain=True)
            self.training_error = ""
        except Exception as error:  # The thread must continue, to save the edits.
            log.warning("retraining failed: %s", error)
            self.training_error = str(error) or type(error).__name__
        self.is_retraining = False

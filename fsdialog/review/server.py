"""The `review` command, which serves the review page on the loopback interface."""

import gc
import logging
import mimetypes
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fsdialog.api.models import resolve_model
from fsdialog.errors import InputError, import_extra
from fsdialog.files import PathLike
from fsdialog.formats import read
from fsdialog.labelling.labeller import Labeller
from fsdialog.review.assistant import Assistant
from fsdialog.review.session import Session
from fsdialog.review.store import Store, resolve_working_file
from fsdialog.review.worker import BackgroundWorker
from fsdialog.schemes import SchemeLike, load_scheme
from fsdialog.text.categories import Categories
from fsdialog.threads import resolve_thread_count

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
SWITCH_SECONDS = 0.0005
"""The GIL switch interval. A request waits for it many times while a model trains."""
FULL_COLLECTION_THRESHOLD = 10_000
"""A full garbage collection over a large corpus stalls the page, and finds little."""


def review(
    paths: Sequence[PathLike],
    *,
    on_ready: Callable[[str, Path], None],
    reading: Mapping[str, Any],
    output: PathLike | None = None,
    model: PathLike | None = None,
    learn_from: Sequence[PathLike] = (),
    scheme: SchemeLike | None = None,
    categories: PathLike | None = None,
    roles: Mapping[str, str] | None = None,
    port: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> None:
    """Serve the review page for `paths` until interrupted. `reading` holds options of `read`.

    `on_ready` is called with the page's URL, which holds its token, and the path of a private HTML
    file that redirects to it. A browser's command line is visible to other users, so pass the file
    path instead of the URL.
    """
    import_extra("flask", "review")
    from werkzeug.serving import make_server

    from fsdialog.review.app import create_app

    path = resolve_working_file(paths, output, reading)
    labeller = None if model is None else resolve_model(model, Labeller)
    loaded_scheme = load_scheme(scheme) if scheme else labeller.scheme if labeller else None
    word_categories = (
        Categories.read(categories) if categories else labeller and labeller.categories
    )
    training_data = list(read(learn_from, encoding=reading["encoding"], columns=reading["columns"]))
    threads = threads or max(1, resolve_thread_count(None) - 1)  # The page needs a core too.
    options = {"categories": word_categories, "scheme": loaded_scheme, "seed": seed}
    assistant = Assistant(labeller, training_data, options, roles, threads)
    original = None if output is None else list(read(paths, **reading))

    with (
        closing(Store(path)) as store,
        _open_listener(port, store.address) as listener,
        _configure_process(),
    ):
        if original is not None:
            store.initialise_from(original)
        worker = BackgroundWorker(Session(store, assistant))
        if restored := worker.session.restored:
            log.info("restored %s corrected turns from %s", f"{restored:,}", store.journal.path)
        port = listener.getsockname()[1]
        token = _choose_token(port, store.address)
        app = create_app(worker, loaded_scheme, port, token)
        server = make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno())
        store.address = f"http://{LOOPBACK}:{port}/{token}/"
        worker.start()
        try:
            log.info("saving corrections to %s; press Ctrl+C to stop the server", path)
            on_ready(store.address, store.redirect_path)
            server.serve_forever()
        finally:
            worker.stop()
            store.address = f"http://{LOOPBACK}:{port}/"  # Revokes the token.
            if worker.session.is_saved:
                log.info("all corrections are saved in %s", path)
            else:
                log.warning(
                    "%s has unsaved corrections; rerun `fsdialog review` to replay the journal",
                    path,
                )


def _choose_token(port: int, last_address: str) -> str:
    """Return the token of `last_address` if it used `port`, or else a new random token."""
    last_url = urlsplit(last_address)
    return (last_url.port == port and last_url.path.strip("/")) or secrets.token_urlsafe(24)


def _open_listener(port: int | None, last_address: str) -> socket.socket:
    """Bind `port`; by default, bind the port of `last_address` or else an ephemeral port."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, urlsplit(last_address).port or 0))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(
            f"port {port} cannot be used ({cause}); specify another with --port"
        ) from None


@contextmanager
def _configure_process() -> Iterator[None]:
    """Tune the GIL and garbage collector for latency, and deduplicate labeller warnings."""
    logged_messages: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        is_first = record.name.startswith("fsdialog.review") or record.msg not in logged_messages
        logged_messages.add(record.msg)
        return is_first

    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may say otherwise.
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    handlers, interval = logging.getLogger().handlers, sys.getswitchinterval()
    for handler in handlers:
        handler.addFilter(is_new)
    sys.setswitchinterval(SWITCH_SECONDS)
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], FULL_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        for handler in handlers:
            handler.removeFilter(is_new)

"""The `read` function, which streams validated dialogues from any corpus format."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.files import PathLike, open_output
from fsdialog.files.guard import OutputFile, get_guard
from fsdialog.formats import registry
from fsdialog.formats.blanks import interpret_blanks
from fsdialog.formats.context import ColumnNames, ReadContext
from fsdialog.formats.discovery import find_sources
from fsdialog.formats.objects import from_objects
from fsdialog.formats.source import Source
from fsdialog.memory import iterate_with_gc_paused

log = logging.getLogger(__name__)

Corpus = PathLike | Dialogue | Iterable[PathLike | Dialogue]
"""The corpus argument of every API function: a path or a dialogue, or several of them."""

ProgressCallback = Callable[[float], None]
_PROGRESS_INTERVAL_DIALOGUES = 16


def read(
    corpus: Corpus,
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: ColumnNames | None = None,
    keep_rows: bool = False,
    blanks: str | None = None,
    metadata: PathLike | None = None,
    skip_bad: PathLike | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[Dialogue]:
    """Read and validate a corpus lazily.

    Parameters
    ----------
    corpus : path, Dialogue, dict, iterable of these, or pandas.DataFrame
        A path names a file, a directory, or "-" for standard input.
    format : str, optional
        The format's name. By default each file's extension selects it.
    encoding : str, optional
        The text encoding. The default is UTF-8, unless the format declares one.
    columns : mapping, optional
        The table's column name (or names, for "act") for each built-in column name.
    keep_rows : bool, default=False
        Whether each table row is one segment with fixed boundaries.
    blanks : {"no-code", "uncoded"}, optional
        Whether a blank code means that no code applies, or that the row is not coded yet.
    metadata : path, optional
        A table with one row per dialogue, whose cells become the dialogue's user fields.
    skip_bad : path, optional
        A file that receives the invalid records. By default the first one raises InputError.
    progress : callable, optional
        Called periodically with the proportion of the input bytes that has been read.

    Returns
    -------
    iterator of Dialogue
    """
    options = {"encoding": encoding, "columns": columns, "keep_rows": keep_rows, "blanks": blanks}
    named_dialogues = read_with_file_names(corpus, format, metadata, skip_bad, progress, **options)
    with closing(named_dialogues):
        for _, dialogue in named_dialogues:
            yield dialogue


def read_with_file_names(
    corpus: Corpus,
    format: str | None = None,
    metadata: PathLike | None = None,
    skip_bad: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **context_options: Any,
) -> Generator[tuple[str | None, Dialogue]]:
    """Yield (file name, dialogue) pairs from `corpus`. In-memory input has no file name."""
    if getattr(corpus, "is_checked", False):
        yield from zip(repeat(None), corpus)  # type: ignore[arg-type]
        return
    requested_format = registry.get_format(format, registry.FORMATS) if format else None
    context = ReadContext(**context_options, metadata=metadata)
    with closing(_read_items(corpus, requested_format, context, skip_bad, progress)) as items:
        named_dialogues = interpret_blanks(items, context.blanks, requested_format)
        if metadata is not None:
            from fsdialog.formats.metadata import join_metadata

            named_dialogues = join_metadata(named_dialogues, metadata, context.encoding)
        yield from named_dialogues


def _read_items(
    corpus: Corpus,
    requested_format: registry.CorpusFormat | None,
    context: ReadContext,
    skip_bad: PathLike | None,
    progress: ProgressCallback | None,
) -> Generator[tuple[str | None, Dialogue]]:
    if hasattr(corpus, "itertuples"):
        from fsdialog.formats.tables.frames import read_frame

        yield from zip(repeat(None), read_frame(corpus, context))
        return

    items: Any = [corpus] if isinstance(corpus, str | os.PathLike | Dialogue | dict) else corpus
    guard = get_guard()
    with ExitStack() as stack:
        if skip_bad is not None:
            guard.loss_cause = "--skip-bad would remove records from it"
            bad_records = OutputFile(skip_bad, "bad records")
            context.bad_records = stack.enter_context(open_output(bad_records, guard=guard))
        for are_paths, run in groupby(items, lambda item: isinstance(item, str | os.PathLike)):
            if not are_paths:
                yield from zip(repeat(None), from_objects(run))
                continue
            paths = list(run)
            sources = find_sources(paths, requested_format, context)
            files = [file for source in sources for file in (source, *source.grouped_sources)]
            directories = [path for path in paths if Path(path).is_dir()]
            guard.record_corpus({file.path: file.format.name for file in files}, directories)
            named_dialogues = iterate_with_gc_paused(_read_sources(sources, progress))
            if (first := next(named_dialogues, None)) is None:
                cause = "no record is valid" if context.bad_record_count else "the corpus is empty"
                name = sources[0].name if len(sources) == 1 else ", ".join(map(str, paths[:3]))
                raise InputError(f"{name}: {cause}; expected at least one dialogue")
            yield from chain([first], named_dialogues)
    if count := context.bad_record_count:
        log.warning("wrote %s invalid record%s to %s", f"{count:,}", "s" * (count > 1), skip_bad)


def _read_sources(
    sources: list[Source], progress: ProgressCallback | None
) -> Generator[tuple[str, Dialogue]]:
    sizes = [Path(source.path).stat().st_size if source.is_file else 0 for source in sources]
    completed_bytes, total_bytes = 0, sum(sizes) or 1
    for source, size in zip(sources, sizes, strict=True):
        try:
            for index, dialogue in enumerate(source.format.load_module().read(source)):
                if progress and index % _PROGRESS_INTERVAL_DIALOGUES == 0:
                    progress((completed_bytes + source.byte_offset) / total_bytes)
                yield source.name, dialogue
        except InputError as error:
            source.context.reject_record(error, os.fsencode(source.name))
        finally:
            source.close()
        completed_bytes += size

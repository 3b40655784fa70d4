"""The `write` function, which writes dialogues atomically to a file or a directory."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.files import STANDARD_STREAM, PathLike, get_uncompressed_name, open_output
from fsdialog.files.guard import OutputFile, get_guard, guard_files
from fsdialog.files.paths import has_content
from fsdialog.files.streams import open_output_directory
from fsdialog.formats import registry
from fsdialog.formats.assembly import COMBINING_CHARACTERS
from fsdialog.formats.objects import from_objects
from fsdialog.formats.registry import CorpusFormat
from fsdialog.formats.target import Target
from fsdialog.formats.unique_names import make_unique_name
from fsdialog.formats.workbook_archive import list_workbook_features
from fsdialog.memory import pause_gc

log = logging.getLogger(__name__)

_MAX_STEM_LENGTH = 60
_UNSAFE_IN_FILE_NAME = re.compile(rf"[^\w{COMBINING_CHARACTERS} .()-]|^[. ]|^$")


def write(
    dialogues: Dialogue | Iterable[Dialogue],
    path: PathLike,
    *,
    format: str | None = None,
    drop_source: bool = False,
) -> None:
    """Validate and write a corpus. After an error, `path` is unchanged.

    Parameters
    ----------
    dialogues : Dialogue, dict, or iterable of these
        Dictionaries are in the exchange format.
    path : path
        The output file, or "-" for standard output. For a format with one dialogue per file, a
        path without an extension is an output directory.
    format : str, optional
        The format's name. By default the extension of `path` selects it.
    drop_source : bool, default=False
        Whether a format that cannot mark predictions may write them as manual labels.

    Returns
    -------
    None
    """
    items = [dialogues] if isinstance(dialogues, Dialogue | dict) else dialogues
    write_validated(from_objects(items), path, format, drop_source)


@pause_gc()
def write_validated(
    dialogues: Iterable[Dialogue],
    path: PathLike,
    format_name: str | None,
    drop_source: bool,
    known_acts: Collection[str] = (),
) -> None:
    """Write `dialogues` to `path` as `write` does, but without validating them.

    `known_acts` are added to the drop-down list of an xlsx file.
    """
    path = os.fspath(path)
    format = _select_format(path, format_name)
    is_file = path != STANDARD_STREAM
    target = Target(
        path if is_file else "standard output", format, is_file, drop_source, known_acts
    )
    output = OutputFile(path, format.name)
    remaining = _record_content(dialogues, output)
    with guard_files() as guard, guard.declare_output(output):
        if format.is_single_dialogue and is_file and (Path(path).is_dir() or not Path(path).suffix):
            _write_directory(remaining, output, target)
        else:
            _write_file(remaining, output, target)
    target.log_counts()


def _record_content(dialogues: Iterable[Dialogue], output: OutputFile) -> Iterator[Dialogue]:
    """Yield `dialogues`, and record their count and first manual id in `output`."""
    for dialogue in dialogues:
        output.dialogue_count += 1
        if output.first_manual_id is None and _has_manual_label(dialogue):
            output.first_manual_id = str(dialogue.id)
        yield dialogue


def _has_manual_label(dialogue: Dialogue) -> bool:
    # Testing one segment for each source is several times faster than testing all of them.
    samples = {s.source: s for turn in dialogue.turns for s in turn.segments if s.act}
    return any(segment.is_manual for segment in samples.values())


def _write_file(dialogues: Iterator[Dialogue], output: OutputFile, target: Target) -> None:
    workbook_path, head = None, []
    if has_content(output.path):
        head = list(islice(dialogues, 1))  # This also makes a lazy reader record its files.
        if not head:
            raise InputError(
                f"{output.path} would be replaced by an empty corpus, and is unchanged; "
                "an iterator can be consumed only once, so use list() to keep its dialogues"
            )
        workbook_path = _redirect_from_workbook(output)
    with open_output(output, template=workbook_path) as stream:
        remaining = chain(head, dialogues)
        content = (
            _require_one_dialogue(remaining, target)
            if target.format.is_single_dialogue
            else remaining
        )
        target.format.load_module().write(content, stream, target)
    if workbook_path:
        log.warning("%s is unchanged; the output is in %s", workbook_path, output.path)


def _redirect_from_workbook(output: OutputFile) -> Path | None:
    """Redirect `output` to a sibling file if it is an input workbook that has unsupported features.

    Returns the workbook's path if redirected, else None. No library preserves every feature.
    """
    guard, path = get_guard(), Path(output.path)
    if guard.is_disposable(path.resolve(), output):
        return None
    if not (features := ", ".join(list_workbook_features(path))):
        return None
    if not guard.is_in_place(path):
        raise InputError(
            f"{path} has {features}, which a rewrite discards; specify another output path"
        )
    log.warning("%s has %s, which an in-place update would discard", path, features)
    output.path = path.with_stem(f"{path.stem}.fsdialog")
    return path


def _select_format(path: str, name: str | None) -> CorpusFormat:
    if name:
        return registry.get_format(name, registry.WRITABLE_FORMATS)
    if format := registry.find_format(path, registry.WRITABLE_FORMATS):
        return format
    if suffix := Path(get_uncompressed_name(path)).suffix:
        raise InputError(
            f"{path}: no output format has the extension {suffix}; change it, or set --to to one "
            f"of {', '.join(registry.WRITABLE_FORMATS)}"
        )
    return registry.DEFAULT_FORMAT


def _require_one_dialogue(dialogues: Iterator[Dialogue], target: Target) -> list[Dialogue]:
    first = next(dialogues, None)
    if first is None or next(dialogues, None) is not None:
        name = target.format.name
        raise InputError(
            f"{target.name}: one {name} file holds exactly one dialogue; "
            f"write one file per dialogue with -o DIRECTORY --to {name}"
        )
    return [first]


def _write_directory(dialogues: Iterable[Dialogue], output: OutputFile, target: Target) -> None:
    used_stems: Counter[str] = Counter()
    with open_output_directory(output) as directory:
        for dialogue in dialogues:
            stem = _UNSAFE_IN_FILE_NAME.sub("_", str(dialogue.id))[:_MAX_STEM_LENGTH]
            # Many file systems ignore letter case and Unicode form.
            key = unicodedata.normalize("NFC", stem).lower()
            suffix = make_unique_name(key, used_stems).removeprefix(key)
            target.changed_counts["ids changed to form valid file names"] += stem + suffix != str(
                dialogue.id
            )
            with (directory / f"{stem}{suffix}{target.format.extension}").open("xb") as stream:
                target.format.load_module().write([dialogue], stream, target)

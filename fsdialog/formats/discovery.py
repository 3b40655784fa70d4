"""File discovery: expansion of input paths into sources, each with its format."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from fsdialog.errors import InputError
from fsdialog.files import (
    COMPRESSION_SUFFIXES,
    STANDARD_STREAM,
    PathLike,
    get_uncompressed_name,
    open_input,
)
from fsdialog.files.guard import BACKUP_SUFFIX, is_output_of_directory
from fsdialog.files.paths import identify_file
from fsdialog.formats import registry
from fsdialog.formats.context import ReadContext
from fsdialog.formats.registry import CorpusFormat
from fsdialog.formats.source import Source

log = logging.getLogger(__name__)

_SYSTEM_FILE = re.compile(
    r"~\$.*|\.~lock\..*|\._.*|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini"
    r"|\..*\.[0-9a-f]{8}\.part"
)
"""Lock files, temporary outputs and file managers' metadata, which alone are skipped silently."""
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|copying|code[ _-]?book)(?![^\W_])", re.IGNORECASE)
_MAX_LISTED_NAMES = 10
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".bz2")
_HEAD_BYTES = 16_384


def find_sources(
    paths: Iterable[PathLike], requested_format: CorpusFormat | None, context: ReadContext
) -> list[Source]:
    """Return the Source objects for `paths`, searching directories and grouping related files."""
    sources: list[Source] = []
    for path in _filter_glob_matches([os.fspath(path) for path in paths]):
        if path == STANDARD_STREAM:
            sources.append(
                Source(path, "stdin", requested_format or registry.DEFAULT_FORMAT, context)
            )
        elif Path(path).is_dir():
            for file, format in _search_directory(Path(path), requested_format, context):
                sources.append(
                    Source(str(file), _get_stem(file.relative_to(path)), format, context)
                )
        elif not Path(path).exists():
            raise InputError(f"{path}: no such file or directory; check the path")
        elif get_uncompressed_name(path).endswith(_ARCHIVES):
            raise InputError(f"{path}: is an archive; extract it and specify the directory")
        else:
            format = (
                requested_format or registry.find_format(path) or _get_default_format(path, context)
            )
            sources.append(Source(path, _get_stem(Path(Path(path).name)), format, context))
    return _group_sources(sources)


def _filter_glob_matches(paths: list[str]) -> list[str]:
    """Return `paths` without the companion, lock and backup files matched by a shell glob."""
    paths = [path for path in paths if not _SYSTEM_FILE.fullmatch(Path(path).name)] or paths
    formats = {format for format in map(registry.find_format, paths) if format}
    skipped = {
        path
        for path in paths
        if any(format.is_companion(path) or path.endswith(BACKUP_SUFFIX) for format in formats)
    }
    if skipped:
        log.info("skipped companion and backup files: %s", _format_names(sorted(skipped)))
    return [path for path in paths if path not in skipped]


def _get_default_format(path: str, context: ReadContext) -> CorpusFormat:
    """Return the JSONL format for `path`, or raise InputError if its content is not JSON."""
    for format in registry.FORMATS.values():
        if format.is_companion(path):
            raise InputError(
                f"{path}: holds no dialogue, since it is a companion file of the {format.name} "
                "format; specify the dialogue files or the corpus directory"
            )
    # A pipe cannot be read twice, and with --skip-bad the first line may be a bad record.
    can_inspect = Path(path).suffix and Path(path).is_file() and context.bad_records is None
    if can_inspect and _read_head(Path(path), context).lstrip("\ufeff \t\r\n")[:1] not in "{[":
        raise InputError(
            f"{path}: the file extension is unknown and the content is not JSON; save it as one of "
            f"{', '.join(registry.FORMATS)}, or specify its format with --from"
        )
    return registry.DEFAULT_FORMAT


def _read_head(file: Path, context: ReadContext) -> str:
    with open_input(file) as stream:
        return stream.read(_HEAD_BYTES).decode(context.encoding or "utf-8", "replace")


def _format_names(paths: Sequence[PathLike]) -> str:
    """Format the first names of `paths`, followed by counts of the remainder by extension."""
    suffixes = Counter(Path(path).suffix or "other" for path in paths[_MAX_LISTED_NAMES:])
    remainder = [f"{count:,} more {suffix} files" for suffix, count in suffixes.items()]
    return ", ".join([*map(str, paths[:_MAX_LISTED_NAMES]), *remainder])


def _get_stem(path: Path) -> str:
    uncompressed = path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path
    return os.fsencode(uncompressed.with_suffix("").as_posix()).decode(errors="replace")


def _search_directory(
    directory: Path, requested_format: CorpusFormat | None, context: ReadContext
) -> list[tuple[Path, CorpusFormat]]:
    """Return the corpus files in `directory`, and log the name of every skipped entry."""
    entries = sorted(_list_entries(directory), key=_make_natural_sort_key)
    if context.metadata is not None:
        entries = [e for e in entries if identify_file(e) != identify_file(context.metadata)]
    files = [entry for entry in entries if _is_candidate(entry, directory)]
    if requested_format:
        matching_files = list(filter(requested_format.matches_path, files))
        selected = [(file, requested_format) for file in matching_files or files]
    else:
        candidates = [(file, format) for file in files if (format := registry.find_format(file))]
        published = [(file, format) for file, format in candidates if format.is_published]
        selected = published or _exclude_non_transcripts(candidates, context)
    selected_files = {file for file, _ in selected}
    for file, _ in selected:
        if (copy := file.with_stem(f"{file.stem}.fsdialog")) in selected_files:
            raise InputError(
                f"{copy} was written from {file.name}, so their dialogues would be read twice; "
                f"move one of them out of {directory}"
            )
    skipped = [entry.relative_to(directory) for entry in entries if entry not in selected_files]
    if not selected:
        contents = f" (skipped {_format_names(skipped)})" if skipped else ""
        raise InputError(
            f"{directory}: has no file of a known format{contents}; "
            "specify the files, or the format with --from"
        )
    formats = {format for _, format in selected}
    if skipped := [path for path in skipped if not any(f.is_companion(path) for f in formats)]:
        log.warning(
            "%s: reading %s files (%s); skipped %s",
            directory,
            ", ".join(sorted(format.name for format in formats)),
            len(selected),
            _format_names(skipped),
        )
    return selected


def _list_entries(directory: Path) -> Iterator[Path]:
    """Yield the files in `directory` recursively, without entering hidden or linked directories."""
    for parent, directories, files in directory.walk(on_error=_raise_error):
        hidden = [name for name in directories if _is_hidden(name)]
        directories[:] = [name for name in directories if name not in hidden]
        yield from (parent / name for name in files + hidden if not _SYSTEM_FILE.fullmatch(name))


def _raise_error(error: OSError) -> None:
    # ext4 puts a lost+found directory that only root can read at the top of each volume.
    if Path(error.filename).name != "lost+found":
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~", "__MACOSX"))


def _is_candidate(entry: Path, directory: Path) -> bool:
    return entry.is_file() and not (
        _is_hidden(entry.name)
        or entry.suffix == BACKUP_SUFFIX
        or _DOCUMENTATION.fullmatch(entry.stem)
        or is_output_of_directory(entry, directory)
    )


def _exclude_non_transcripts(
    candidates: list[tuple[Path, CorpusFormat]], context: ReadContext
) -> list[tuple[Path, CorpusFormat]]:
    """Return `candidates` without .txt documentation and .txt duplicates of other files.

    A file is tested only if other formats are present or it has a documentation name. It is a
    transcript if it has two speakers, one of whom has another turn in any file.
    """
    other_stems = {_get_stem(file) for file, format in candidates if format.name != "txt"}
    texts = [file for file, format in candidates if format.name == "txt"]
    possible_notes = {file for file in texts if other_stems or _DOCUMENTATION.match(file.name)}
    if not possible_notes:
        return candidates
    from fsdialog.formats.transcripts.plain_text import find_speakers

    speakers = {
        file: find_speakers(_read_head(file, context))
        for file in texts
        if _get_stem(file) not in other_stems
    }
    counts = Counter(chain.from_iterable(speakers.values()))
    notes = possible_notes - {
        file
        for file, names in speakers.items()
        if len(set(names)) > 1 and any(counts[name] > 1 for name in names)
    }
    return [(file, format) for file, format in candidates if file not in notes]


def _make_natural_sort_key(file: Path) -> list[int | str]:
    """Return a sort key for `file` that compares digits numerically (call2 before call10)."""
    parts = re.split(r"([0-9]+)", file.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _group_sources(sources: list[Source]) -> list[Source]:
    primary_sources: dict[object, Source] = {}
    for index, source in enumerate(sources):
        key: object = index
        if source.format.group_pattern:
            key = re.sub(f"{source.format.group_pattern}$", "", source.path, flags=re.IGNORECASE)
        primary = primary_sources.setdefault(key, source)
        if primary is not source:
            primary.grouped_sources.append(source)
    return list(primary_sources.values())

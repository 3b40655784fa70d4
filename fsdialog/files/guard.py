"""The overwrite guard: the one module that decides whether an output may replace a file.

1. An output is refused if the same operation reads it, or writes it twice. The exception is a
   corpus of one file that is updated in place.
2. A model replaces only a model, and only a model replaces one.
3. Any other file is first renamed to a backup, unless it has the same bytes as its replacement or
   is the unmodified output of an equivalent operation.
"""

import filecmp
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from fsdialog.errors import InputError
from fsdialog.files.paths import (
    STANDARD_STREAM,
    PathLike,
    has_content,
    identify_file,
    is_model_file,
)
from fsdialog.files.signatures import has_signature, sign_file

log = logging.getLogger(__name__)

BACKUP_SUFFIX = ".bak"
_IN_PLACE_FORMATS = ("jsonl", "csv", "tsv", "xlsx")


@dataclass(eq=False)
class OutputFile:
    """A file or directory to write, and a description of its new content.

    `content_type` is "model", "bad records", "export", or the name of a corpus format.
    `first_manual_id` is the id of the first dialogue that has a manual label.
    """

    path: PathLike
    content_type: str = "export"
    dialogue_count: int = 0
    first_manual_id: str | None = None


@dataclass
class OverwriteGuard:
    """The files that one operation reads and writes.

    `inputs` holds keys from `identify_file`. An operation that discards data sets `loss_cause`,
    which prevents an update in place.
    """

    inputs: set[object] = field(default_factory=set)
    corpus_formats: dict[str, str] = field(default_factory=dict)
    directories: list[Path] = field(default_factory=list)
    outputs: list[OutputFile] = field(default_factory=list)
    loss_cause: str | None = None

    def record_input(self, path: PathLike) -> None:
        if (identity := identify_file(path)) in self.inputs:
            return
        self.inputs.add(identity)
        for output in self.outputs:
            # Before `record_corpus`, it is not known whether this is an update in place.
            if output.content_type not in _IN_PLACE_FORMATS:
                self._check_not_input(output.path, output)

    def record_corpus(self, formats: Mapping[str, str], directories: Iterable[PathLike]) -> None:
        """Record corpus files with their format names, and the directories that were searched."""
        self.corpus_formats |= {os.path.abspath(path): name for path, name in formats.items()}  # noqa: PTH100
        self.directories += [Path(directory).resolve() for directory in directories]
        self.inputs.update(map(identify_file, formats), map(identify_file, self.directories))
        for output in self.outputs:
            self._check_not_input(output.path, output)

    @contextmanager
    def declare_output(self, output: OutputFile) -> Iterator[None]:
        """Validate `output` now and whenever an input is recorded, so that errors are early."""
        others = [other for other in self.outputs if other.content_type != output.content_type]
        if identify_file(output.path) in [identify_file(other.path) for other in others]:
            raise InputError(f"{output.path} is used for two outputs; specify another path")
        self.check_replaceable(output.path, output)
        self.outputs.append(output)
        try:
            yield
        finally:
            self.outputs.remove(output)

    def check_replaceable(self, path: PathLike, output: OutputFile) -> None:
        """Raise an InputError if `path`, which is `output` or a file in it, must not change."""
        self._check_not_input(path, output)
        if has_content(path) and is_model_file(path) != (output.content_type == "model"):
            existing = "not a model" if output.content_type == "model" else "a model"
            raise InputError(
                f"{path} is {existing}, and would be overwritten; specify another path"
            )

    def is_in_place(self, path: PathLike) -> bool:
        """Return whether `path` is the only input file of the corpus."""
        if len(self.corpus_formats) != 1:
            return False
        return identify_file(path) == identify_file(next(iter(self.corpus_formats)))

    def is_disposable(self, target: Path, output: OutputFile) -> bool:
        """Return whether the file `target` is unmodified output that `output` supersedes."""
        tags = self._compute_tag(target, output), output.content_type
        return output.content_type == "model" or any(has_signature(target, tag) for tag in tags)

    def replace_file(self, temporary_path: Path, target: Path, output: OutputFile) -> None:
        """Move `temporary_path` to `target`, after backing up `target` unless it is disposable."""
        tag = self._compute_tag(target, output)
        if has_content(target) and not self.is_disposable(target, output):
            if not has_content(temporary_path):
                raise InputError(
                    f"{target} has content that would be replaced by an empty file of "
                    f"{output.content_type}; specify another path, or delete it"
                )
            if not filecmp.cmp(temporary_path, target, shallow=False):
                _back_up_file(target)
        sign_file(temporary_path, target.name, tag)
        temporary_path.replace(target)

    def _check_not_input(self, path: PathLike, output: OutputFile) -> None:
        if identify_file(path) not in self.inputs:
            return
        cause = "it would be overwritten"
        if self.is_in_place(path) and output.content_type in self.corpus_formats.values():
            if output.content_type not in _IN_PLACE_FORMATS:
                cause = f"only {', '.join(_IN_PLACE_FORMATS)} files can be updated in place"
            elif self.loss_cause:
                cause = self.loss_cause
            else:
                return
        raise InputError(f"{path} is also an input, and {cause}; specify another output path")

    def _compute_tag(self, target: Path, output: OutputFile) -> str:
        """Return the signature tag of `output` at `target`. Equal tags permit replacement.

        A file that has manual labels, was updated in place or was written from memory may be the
        only copy of its data. Its tag is therefore specific to its origin.
        """
        if self.is_in_place(target):
            return f"in place {output.dialogue_count} {output.first_manual_id}"
        for directory in self.directories:
            if target.is_relative_to(directory):
                return _compute_directory_tag(target, directory)
        if output.first_manual_id is None and self.corpus_formats:
            return output.content_type
        first_input = next(iter(self.directories or self.corpus_formats), STANDARD_STREAM)
        return f"{output.content_type} {first_input} {output.first_manual_id}"


_active_guard: ContextVar[OverwriteGuard] = ContextVar("active_guard")


def get_guard() -> OverwriteGuard:
    """Return the active OverwriteGuard, or a new one outside `guard_files`."""
    return _active_guard.get(None) or OverwriteGuard()


@contextmanager
def guard_files() -> Iterator[OverwriteGuard]:
    """Yield one OverwriteGuard for all file access in the block, including nested blocks."""
    with _active_guard.set(guard := get_guard()):
        yield guard


def is_output_of_directory(file: Path, directory: Path) -> bool:
    """Return whether `file` is the unmodified output of an operation that read `directory`."""
    return has_signature(file, _compute_directory_tag(file, directory))


def _compute_directory_tag(file: Path, directory: Path) -> str:
    return f"directory {len(file.parts) - len(directory.parts)}"


def _back_up_file(path: Path) -> None:
    candidates = (path.with_name(f"{path.name}.{index}{BACKUP_SUFFIX}") for index in count(1))
    backup = next(candidate for candidate in candidates if not candidate.exists())
    path.rename(backup)
    log.warning(
        "%s may contain data absent from the new file, so it was renamed to %s", path, backup.name
    )

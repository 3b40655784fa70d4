"""The `Source` class, which represents the input file passed to a format's `read` function."""

import codecs
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.checks import check_dialogue
from fsdialog.errors import InputError
from fsdialog.files import STANDARD_STREAM, open_input
from fsdialog.formats.context import ReadContext
from fsdialog.formats.registry import CorpusFormat
from fsdialog.formats.unique_names import make_unique_name
from fsdialog.limits import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES

MISDECODED_BOM = codecs.BOM_UTF8.decode("latin-1")


@dataclass
class Source:
    """An input file or standard input, with its format and reading context.

    A reader gets the content from `read_lines`, `read_text` or `read_bytes`, which handle
    decompression, decoding and size limits. It yields what `build_dialogue` returns, raises what
    `make_error` returns, and reports skipped content with `context.warn_once(name, message)`.

    Attributes
    ----------
    path
        The file's path, or "-" for standard input.
    stem
        The default dialogue id: the path within the corpus, without its extension.
    format
        The file's entry in the registry.
    context
        The options and state that all files of the corpus share.
    grouped_sources
        The other files that the format's `group_pattern` assigns to the same dialogue.
    """

    path: str
    stem: str
    format: CorpusFormat
    context: ReadContext
    grouped_sources: list[Source] = field(default_factory=list)
    _stream: BinaryIO | None = None
    _buffered_copy: BinaryIO | None = None

    @property
    def name(self) -> str:
        """Return the file name to display in messages."""
        return "standard input" if self.path == STANDARD_STREAM else self.path

    @property
    def is_file(self) -> bool:
        return self.path != STANDARD_STREAM and Path(self.path).is_file()

    @property
    def byte_offset(self) -> int:
        """Return the read offset in bytes in the file on disk, before decompression."""
        if self._stream is None or not self.is_file:
            return 0
        return os.lseek(self._stream.fileno(), 0, os.SEEK_CUR)

    def make_companion(self, path: Path) -> Source:
        """Return a Source for the companion file at `path`, with this stem and context."""
        return Source(str(path), self.stem, self.format, self.context)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield a decompressed binary stream, at the start of the file."""
        if self._buffered_copy is not None:
            self._buffered_copy.seek(0)
            yield self._buffered_copy
            return
        with open_input(self.path) as self._stream:
            try:
                yield self._stream
            finally:
                self._stream = None

    def close(self) -> None:
        """Close the file handle, since an open handle prevents file replacement on Windows."""
        if self._stream is not None and self.is_file:
            self._stream.close()

    @contextmanager
    def allow_rereading(self) -> Iterator[None]:
        """Copy piped input to a temporary file, so that it can be read repeatedly in the block."""
        with ExitStack() as stack:
            if not self.is_file:
                copy = stack.enter_context(TemporaryFile())
                with self.open() as stream:
                    shutil.copyfileobj(stream, copy)
                self._buffered_copy = copy
            yield

    def read_bytes(self) -> bytes:
        """Return the decompressed content, or raise InputError above MAX_DOCUMENT_BYTES."""
        with self.open() as stream:
            content = stream.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise self.make_size_limit_error()
        return content

    def read_text(self, default_encoding: str = "utf-8") -> str:
        """Return the decoded content, with line feeds as line endings and no byte-order mark."""
        content = self.read_bytes()
        try:
            text = content.decode(self.context.encoding or default_encoding)
        except UnicodeDecodeError as error:
            raise self.make_decode_error(content.count(b"\n", 0, error.start) + 1) from None
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def read_lines(self) -> Iterator[str]:
        """Yield the decoded lines lazily, each with its original line ending."""
        line_number = 1
        with self.open() as stream:
            encoding = self.context.encoding or "utf-8"
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
            lines = iter(partial(text.readline, MAX_LINE_BYTES), "")
            try:
                for line_number, line in enumerate(lines, 1):
                    if len(line) == MAX_LINE_BYTES:
                        raise self.make_line_limit_error(line_number)
                    if not line.isascii():
                        line.encode()  # Raises on the surrogate escape of an undecodable byte.
                        line = self._remove_bom(line)
                    yield line
            except UnicodeError:
                raise self.make_decode_error(line_number) from None
            finally:
                if not stream.closed:
                    text.detach()

    def _remove_bom(self, line: str) -> str:
        if (encoding := self.context.encoding) and line.startswith(MISDECODED_BOM):
            cause = f"has a UTF-8 byte-order mark, so its encoding is not {encoding}"
            raise self.make_error(None, f"{cause}; omit --encoding")
        return line.removeprefix("\ufeff")

    def build_dialogue(
        self, turns: list[Turn], extra: dict[str, object] | None = None, id: str | None = None
    ) -> Dialogue:
        """Return a validated dialogue of `turns`, with the user fields `extra`.

        Its `id` defaults to `stem`, and gets a numeric suffix if the corpus already has it.
        """
        dialogue = Dialogue(self.make_unique_id(id or self.stem), turns, extra=extra or None)
        check_dialogue(dialogue, self.name)
        return dialogue

    def make_unique_id(self, id: str) -> str:
        unique_id = make_unique_name(id, self.context.used_ids)
        if unique_id != id:
            self.context.warn_once(
                self.name, "a duplicate dialogue id gets a suffix, as in 'id (2)'"
            )
        return unique_id

    def make_error(self, line: int | None, message: str) -> InputError:
        """Return an InputError at `line` (from 1) of the file. `message` is "cause; remedy"."""
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def make_decode_error(self, line: int) -> InputError:
        return self.make_error(
            line,
            f"is not {self.context.encoding or 'UTF-8'} text; specify its encoding with "
            "--encoding (such as cp1252, latin-1 or utf-16), or save it as UTF-8",
        )

    def make_line_limit_error(self, line: int) -> InputError:
        limit = f"{MAX_LINE_BYTES >> 20} MiB"
        return self.make_error(
            line, f"exceeds the line length limit of {limit}; write one record per line"
        )

    def make_size_limit_error(self) -> InputError:
        limit = f"{MAX_DOCUMENT_BYTES >> 20} MiB"
        return self.make_error(
            None, f"exceeds the file size limit of {limit}; split the file, or use JSON Lines"
        )

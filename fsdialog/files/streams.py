"""Input and output streams, with every opened file checked by the overwrite guard."""

import errno
import gzip
import lzma
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from fsdialog.errors import InputError
from fsdialog.files.guard import OutputFile, OverwriteGuard, get_guard
from fsdialog.files.paths import STANDARD_STREAM, PathLike

# xz's default preset is twelve times slower than preset 1, for a slightly smaller file.
_COMPRESSORS: dict[str, Any] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", compresslevel=4, fileobj=stream, mtime=0),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
}


@contextmanager
def open_input(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a decompressed binary stream of `path`, or of standard input for "-"."""
    if path == STANDARD_STREAM:
        yield sys.stdin.buffer
        return
    opener = {".gz": gzip.open, ".xz": lzma.open}.get(Path(path).suffix.lower(), open)
    try:
        with opener(path, "rb") as stream:  # type: ignore[operator]
            get_guard().record_input(path)
            yield stream
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(
            f"{path}: cannot be decompressed ({error}); the file is corrupt, so obtain a new copy"
        ) from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; check the path") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error


@contextmanager
def open_output(
    destination: PathLike | OutputFile,
    *,
    compress: bool = True,
    template: Path | None = None,
    guard: OverwriteGuard | None = None,
) -> Iterator[BinaryIO]:
    """Yield a stream that atomically replaces `destination` if the block raises no error.

    `compress=False` is for a model, which is never compressed. A file that does not exist yet
    gets the permissions of `template`. `guard` defaults to the active one.
    """
    output = destination
    if not isinstance(output, OutputFile):
        output = OutputFile(output, "export" if compress else "model")
    if output.path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    suffix = Path(output.path).suffix.lower() if compress else ""
    with (
        _open_atomic(output, template, guard or get_guard()) as stream,
        _COMPRESSORS.get(suffix, nullcontext)(stream) as compressor,
    ):
        yield compressor


@contextmanager
def open_output_directory(output: OutputFile) -> Iterator[Path]:
    """Yield a temporary directory whose files are moved to `output.path` on success."""
    guard, target = get_guard(), Path(output.path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{output.path} is a file; specify an output directory")
    temporary_path = _make_temporary_path(target / "files" if target.exists() else target)
    try:
        temporary_path.mkdir(mode=0o700)
        yield temporary_path
        destinations = {file: target / file.name for file in sorted(temporary_path.iterdir())}
        for file, destination in destinations.items():
            _check_writable(destination)
            guard.check_replaceable(destination, output)
            if destination.exists():
                _copy_permissions(destination, file)
        target.mkdir(exist_ok=True)
        for file, destination in destinations.items():
            guard.replace_file(file, destination, output)
    except OSError as error:
        raise _make_write_error(output.path, error) from error
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


@contextmanager
def _open_atomic(
    output: OutputFile, template: Path | None, guard: OverwriteGuard
) -> Iterator[BinaryIO]:
    path = Path(output.path)
    _check_writable(path)
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    template = target if target.exists() else template
    temporary_path = _make_temporary_path(target)
    opener = partial(os.open, mode=0o600 if template else 0o666)
    try:
        with guard.declare_output(output), open(temporary_path, "xb", opener=opener) as stream:
            if template:
                _copy_permissions(template, temporary_path)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        guard.check_replaceable(path, output)
        guard.replace_file(temporary_path, target, output)
    except OSError as error:
        raise _make_write_error(path, error) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a directory; specify an output file")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only; specify another path, or make it writable")


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, mode and ACL of `source` to `destination`; owner-only on group errors."""
    status = source.stat()
    try:
        if destination.stat().st_gid != status.st_gid:
            shutil.chown(destination, group=status.st_gid)
        shutil.copystat(source, destination)
    except OSError:
        destination.chmod(status.st_mode & stat.S_IRWXU)


def _make_temporary_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:48]}.{os.urandom(4).hex()}.part")


def _make_write_error(path: PathLike, error: OSError) -> InputError:
    remedies = {errno.ENOENT: "create its directory", errno.ENOSPC: "free disk space"}
    return InputError(
        f"{path}: cannot be written: {error.strerror or error}; "
        f"{remedies.get(error.errno or 0, 'specify another path')} (nothing was changed)"
    )

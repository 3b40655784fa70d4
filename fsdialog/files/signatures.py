"""Modification-time signatures, which detect whether an output was edited after it was written.

Content alone cannot distinguish a manual edit from a new prediction. The low digits of
the file's modification time are set to a hash of its name, its size, the time's high digits and a
tag. Saving the file in any program changes the time and invalidates the signature, except with
probability 1 / _MODULUS. This needs no sidecar file and does not read the content. A file system
with coarser times keeps no signature, so its files all count as modified.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_TICK_NS = 100
"""The resolution of NTFS, which is coarser than that of APFS and ext4."""
_MODULUS = 1_000_000
_PERIOD_NS = _TICK_NS * _MODULUS


def sign_file(path: Path, name: str, tag: str) -> None:
    """Set the signature of `name` and `tag` on `path`, reducing its mtime by at most 0.2 s."""
    now = time.time_ns()
    period, size = now // _PERIOD_NS, path.stat().st_size
    times = (_compute_signed_time(p, name, size, tag) for p in (period, period - 1))
    with suppress(OSError):  # Some mounts do not allow setting times.
        os.utime(path, ns=(now, next(signed for signed in times if signed <= now)))


def has_signature(path: Path, tag: str) -> bool:
    status = path.stat()
    period = status.st_mtime_ns // _PERIOD_NS
    return status.st_mtime_ns == _compute_signed_time(period, path.name, status.st_size, tag)


def _compute_signed_time(period: int, name: str, size: int, tag: str) -> int:
    digest = sha256(ascii((period, name, size, tag)).encode()).digest()
    return period * _PERIOD_NS + int.from_bytes(digest) % _MODULUS * _TICK_NS

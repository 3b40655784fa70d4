"""Content hashes that identify a dialogue across corpora."""

from hashlib import blake2b

from fsdialog.corpus.model import Dialogue, collect_segments


def compute_fingerprint(dialogue: Dialogue) -> int:
    """Return a 64-bit hash of the turn texts of `dialogue`, or without text, of its id and acts."""
    content = "\n".join([turn.text for turn in dialogue.turns])
    if not content.strip():
        content = repr((dialogue.id, [segment.act for segment in collect_segments([dialogue])]))
    return _hash_bytes(content.encode(errors="replace"))


def compute_text_fingerprint(dialogue: Dialogue) -> int:
    """Return a 64-bit hash of `dialogue` that ignores turn boundaries and ASCII white space."""
    content = "".join([turn.text for turn in dialogue.turns]).encode(errors="replace")
    content = content.translate(None, b" \t\r\n")
    return _hash_bytes(content) if content else compute_fingerprint(dialogue)


def _hash_bytes(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())

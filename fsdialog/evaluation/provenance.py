"""Signatures that identify a score's data and model, and detection of train-test overlap."""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

from fsdialog.corpus import Dialogue
from fsdialog.corpus.fingerprints import compute_fingerprint, compute_text_fingerprint
from fsdialog.modelfile import Model, ModelComponent
from fsdialog.version import VERSION

HASH_DIGITS = 12


def hash_dialogues(dialogues: Sequence[Dialogue]) -> str:
    """Return a hash of `dialogues` and all their annotation, independent of the file format."""
    digest, encoder = sha256(), msgspec.json.Encoder(enc_hook=str)
    for dialogue in dialogues:
        digest.update(encoder.encode(dialogue))
    return digest.hexdigest()[:HASH_DIGITS]


def hash_component(component: ModelComponent) -> str:
    content = msgspec.msgpack.encode(component, enc_hook=lambda array: array.tobytes())
    return sha256(content).hexdigest()[:HASH_DIGITS]


# The format follows Post (2018), "A call for clarity in reporting BLEU scores".
def build_signature(
    dialogues: Sequence[Dialogue], *, seed: int, model: Model | None = None, **settings: object
) -> str:
    """Return `data:HASH|model:METHOD-HASH|SETTING:VALUE|seed:N|version:V`.

    `settings` with a false value are omitted.
    """
    fields = [f"data:{hash_dialogues(dialogues)}"]
    if model is not None:
        fields.append(f"model:{model.method}-{hash_component(model)}")
    for name, value in settings.items():
        if isinstance(value, dict):
            value = ",".join(f"{key}={item}" for key, item in sorted(value.items()))
        if value:
            fields.append(f"{name}:{'yes' if value is True else value}")
    return "|".join([*fields, f"seed:{seed}", f"version:{VERSION}"])


def count_training_overlap(model: Model, dialogues: Sequence[Dialogue]) -> int:
    """Count the `dialogues` whose text is that of a training dialogue of `model`.

    A model stores either type of fingerprint, depending on the release that trained it.
    """
    stored = set(model.provenance.fingerprints.tolist())
    return sum(
        compute_text_fingerprint(d) in stored or compute_fingerprint(d) in stored for d in dialogues
    )


def format_overlap_notes(overlap_count: int, dialogue_count: int) -> list[str]:
    """Return a report's warning about train-test overlap, or no note if `overlap_count` is 0."""
    note = (
        f"{overlap_count:,} of the {dialogue_count:,} dialogues were in the model's training data, "
        "which inflates these scores. Retrain it without them."
    )
    return [note] if overlap_count else []

"""Grouped k-fold cross-validation, in which related dialogues share a fold."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Ints
from fsdialog.batch.splits import assign_folds
from fsdialog.corpus.fingerprints import compute_text_fingerprint
from fsdialog.corpus.model import Dialogue, Record, collect_segments
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError


class TrainTestSplit(NamedTuple):
    train: list[Dialogue]
    test: list[Dialogue]


def split_into_folds(
    dialogues: Sequence[Dialogue], fold_count: int, field: str | None, seed: int
) -> list[TrainTestSplit]:
    """Return `fold_count` splits of `dialogues`, or one for each group if there are fewer groups.

    Dialogues with the same text, or with a common value of `field`, form a group.
    """
    if fold_count < 2:
        raise InputError(f"folds must be 2 or more, not {fold_count}")
    group_ids = _assign_groups(dialogues, field)
    if not group_ids.any():
        raise InputError(
            f"the field {field!r} merges all the dialogues into one group; "
            "choose another field, or pass a test set with --test"
            if field and len(dialogues) > 1
            else "cross-validation needs two different labelled dialogues, "
            f"not {min(len(dialogues), 1)}; add dialogues, or pass --test"
        )
    folds = assign_folds(group_ids, fold_count, seed)
    return [
        TrainTestSplit(
            list(compress(dialogues, folds != fold)), list(compress(dialogues, folds == fold))
        )
        for fold in np.unique(folds)
    ]


def _assign_groups(dialogues: Sequence[Dialogue], field: str | None) -> Ints:
    """Return each dialogue's connected component, where equal texts or `field` values are edges."""
    from scipy.sparse import coo_array, csgraph

    key_sets: list[set[Hashable]] = [{compute_text_fingerprint(d)} for d in dialogues]
    if field is not None:
        value_sets = [_collect_field_values(dialogue, field) for dialogue in dialogues]
        if not any(value_sets):
            names = {name for d in dialogues for extra in _collect_user_fields(d) for name in extra}
            raise InputError(
                f"no dialogue, turn or segment has a value for the field {field!r}; "
                f"choose from {', '.join(sorted({'speaker', *names} - {field}))}"
            )
        universal_values = set.intersection(*value_sets)  # For example, the speaker "system".
        for keys, values in zip(key_sets, value_sets, strict=True):
            keys |= values - universal_values or {None}  # Missing values might all be equal.
    first_index: dict[Hashable, int] = {}
    edges = [(i, first_index.setdefault(key, i)) for i, keys in enumerate(key_sets) for key in keys]
    graph = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=(len(dialogues),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def _collect_field_values(dialogue: Dialogue, field: str) -> set[str]:
    if field == "speaker":
        return {normalise_speaker(turn.speaker) for turn in dialogue.turns}
    entries = [extra.get(field) for extra in _collect_user_fields(dialogue)]
    values = [v for entry in entries for v in (entry if isinstance(entry, list) else [entry])]
    return {normalise_speaker(str(value)) for value in values if value is not None} - {""}


def _collect_user_fields(dialogue: Dialogue) -> list[dict[str, object]]:
    records: list[Record] = [dialogue, *dialogue.turns, *collect_segments([dialogue])]
    return [record.extra for record in records if record.extra]

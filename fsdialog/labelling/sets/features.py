"""Sparse features of a run of tokens: its speaker's role, its words and the adjacent turns."""

import numpy as np

from fsdialog.arrays import Array, Floats, Ints, find_indices
from fsdialog.batch.hashing import hash_features
from fsdialog.batch.spans import TokenSpans
from fsdialog.batch.tokens import TokenBatch
from fsdialog.nn.set_classifier import FeatureBlock
from fsdialog.slot_filling.delexicalisation import TokenForms

DROPOUT = 0.5
WORD_VALUE, ADJACENT_WORD_VALUE = 1.3, 0.8
# A delexicalised word, such as a town or a time, is the strongest evidence of a case.
DELEXICALISED_VALUE, DELEXICALISED_DROPOUT = 3.0, 0.2
MAX_UNSCALED_LENGTH = 30  # The values of a longer run are scaled down, to bound their norm.


def extract_run_features(
    batch: TokenBatch, turn_roles: Ints, forms: TokenForms, runs: TokenSpans
) -> list[FeatureBlock]:
    """Return the bias, role and word features of `runs`.

    Bigrams skip punctuation, and treat a multiword value as one delexicalised word.
    """
    scales = _compute_length_scales(runs, MAX_UNSCALED_LENGTH)

    def build_block(name: str, ids: Ints, *columns: Array, value: float = 1.0) -> FeatureBlock:
        return FeatureBlock(ids, hash_features(name, *columns), value * scales[ids], DROPOUT)

    run_ids = np.arange(len(runs.turn), dtype=np.int32)
    all_ids, all_tokens = runs.expand_tokens()
    is_word = batch.tokens.is_word[all_tokens]
    ids, tokens = all_ids[is_word], all_tokens[is_word]
    delexicalised, is_replaced = forms.delexicalised[tokens], forms.is_delexicalised[tokens]
    previous = np.roll(delexicalised, 1) * (np.diff(ids, prepend=-1) == 0)
    is_last = np.diff(ids, append=-1) != 0
    is_new = (delexicalised != previous) | ~is_replaced
    is_value = is_new & is_replaced
    marks = build_block("mark", all_ids[~is_word], forms.word[all_tokens[~is_word]])
    shapes = build_block("shape", ids[is_value], previous[is_value], forms.shape[tokens[is_value]])
    values = build_block(
        "general", ids[is_value], delexicalised[is_value], value=DELEXICALISED_VALUE
    )
    return [
        FeatureBlock(run_ids, hash_features("bias", np.zeros_like(run_ids))),
        FeatureBlock(run_ids, hash_features("role", turn_roles[runs.turn])),
        build_block("word", ids, forms.word[tokens], value=WORD_VALUE),
        build_block("stem", ids[~is_replaced], forms.stem[tokens[~is_replaced]], value=WORD_VALUE),
        build_block("pair", ids[is_new], previous[is_new], delexicalised[is_new]),
        build_block("last", ids[is_last], delexicalised[is_last]),
        values._replace(dropout=DELEXICALISED_DROPOUT),
        marks._replace(is_orthographic=True),
        shapes._replace(is_orthographic=True),
    ]


def extract_adjacent_features(
    batch: TokenBatch, forms: TokenForms, turns: Ints
) -> list[FeatureBlock]:
    """Return the delexicalised words of the turn before, and of the turn after, each of `turns`."""
    blocks = []
    for name, distance in ("word before", -1), ("word after", 1):
        indices, neighbours = find_neighbours(batch, turns, distance)
        runs = TokenSpans.from_turns(batch, neighbours)
        ids, tokens = runs.expand_tokens()
        is_word = batch.tokens.is_word[tokens]
        ids, keys = ids[is_word], hash_features(name, forms.delexicalised[tokens[is_word]])
        values = ADJACENT_WORD_VALUE * _compute_length_scales(runs, 1)[ids]
        blocks.append(FeatureBlock(indices[ids], keys, values, DROPOUT))
    return blocks


def find_neighbours(batch: TokenBatch, turns: Ints, distance: int) -> tuple[Ints, Ints]:
    """Return the indices into `turns` with a neighbour at `distance`, and those neighbours."""
    dialogues = np.searchsorted(batch.dialogue_offsets, [turns, turns + distance], side="right")
    indices = find_indices(dialogues[0] == dialogues[1])
    return indices, turns[indices] + distance


def _compute_length_scales(runs: TokenSpans, length: int) -> Floats:
    """Return, per run, the factor that limits its features' L2 norm to that of `length` words."""
    return np.sqrt(length / np.maximum(runs.stop - runs.start, length), dtype=np.float32)

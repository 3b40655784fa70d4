"""Sparse features for tagging the tokens of values, and for classifying a value's case."""

import numpy as np

from fsdialog.arrays import Ints, Keys, expand_ranges, find_indices
from fsdialog.batch.hashing import hash_features
from fsdialog.batch.tokens import TokenBatch
from fsdialog.slot_filling.delexicalisation import TokenForms
from fsdialog.slot_filling.scopes import ValueScopes

FeatureColumns = list[tuple[Ints, Keys]]  # For each feature template: example ids and feature keys.


def extract_token_features(
    batch: TokenBatch, forms: TokenForms, scopes: ValueScopes, token_ids: Ints
) -> FeatureColumns:
    """Return the features of the tokens `token_ids`, each of which is in one of `scopes`."""
    delexicalised = {
        n: _get_neighbour_keys(batch, forms.delexicalised, token_ids, n) for n in range(-2, 3)
    }
    words = {n: _get_neighbour_keys(batch, forms.word, token_ids, n) for n in range(-1, 2)}
    previous_shapes = _get_neighbour_keys(batch, forms.shape, token_ids, -1)
    is_match_start = np.isin(token_ids, batch.category_matches.start)
    columns = [
        hash_features("match", is_match_start, batch.token_categories[token_ids] >= 0),
        hash_features("stem", forms.stem[token_ids]),
        hash_features("shape", previous_shapes, forms.shape[token_ids]),
        *(hash_features("word", n, keys) for n, keys in words.items()),
        *(hash_features("general", n, keys) for n, keys in delexicalised.items()),
        *(hash_features("words", n, words[n], words[n + 1]) for n in (-1, 0)),
        *(hash_features("pair", n, delexicalised[n], delexicalised[n + 1]) for n in range(-2, 2)),
    ]
    example_ids = np.arange(len(token_ids), dtype=np.int32)
    scope_ids, offsets = scopes.token_scope_ids[token_ids], scopes.key_offsets
    case_example_ids, key_ids = expand_ranges(offsets[scope_ids], offsets[scope_ids + 1])
    case_keys = hash_features("case", scopes.keys[key_ids], delexicalised[0][case_example_ids])
    return [*((example_ids, keys) for keys in columns), (case_example_ids, case_keys)]


def extract_value_features(
    batch: TokenBatch, forms: TokenForms, starts: Ints, stops: Ints
) -> FeatureColumns:
    """Return the features of the values at the token ranges `starts:stops`, in text order."""
    example_ids = np.arange(len(starts), dtype=np.int32)
    value_types = forms.delexicalised[starts]
    before = [_get_neighbour_keys(batch, forms.delexicalised, starts, -n) for n in range(1, 6)]
    after = [_get_neighbour_keys(batch, forms.delexicalised, stops - 1, n) for n in range(1, 4)]
    previous_types = np.zeros_like(value_types)
    predecessors = find_indices(np.diff(batch.tokens.text_ids[starts]) == 0)
    previous_types[predecessors + 1] = value_types[predecessors]
    columns = [
        hash_features("bias", np.zeros_like(example_ids)),
        hash_features("earlier value", previous_types, value_types),
        hash_features("two before", before[1], before[0]),
        hash_features("two after", after[0], after[1]),
        hash_features("just before", before[0]),
        hash_features("just after", after[0]),
        hash_features("kind after", before[0], value_types),
        hash_features("kind before", value_types, after[0]),
        *(hash_features("before", keys) for keys in before),
        *(hash_features("after", keys) for keys in after),
    ]
    value_ids, token_ids = expand_ranges(starts, stops)
    return [
        *((example_ids, keys) for keys in columns),
        (value_ids, hash_features("word", forms.word[token_ids])),
        (value_ids, hash_features("general", forms.delexicalised[token_ids])),
    ]


def _get_neighbour_keys(batch: TokenBatch, keys: Keys, token_ids: Ints, distance: int) -> Keys:
    """Return `keys[token_ids + distance]`, or 0 where that token is outside the turn."""
    turn_ids = batch.tokens.text_ids
    indices = (token_ids + distance).clip(0, len(turn_ids) - 1)
    is_in_turn = (indices == token_ids + distance) & (turn_ids[indices] == turn_ids[token_ids])
    return keys[indices] * is_in_turn

"""The linker's features of a segment, and of a response paired with a candidate target."""

from bisect import bisect_left
from collections.abc import Sequence
from math import nan
from operator import attrgetter
from typing import Any

import numpy as np

from fsdialog.arrays import Array, Bools, Doubles, Ints, Keys, compute_group_ids, compute_offsets
from fsdialog.batch.hashing import combine_hashes, hash_strings
from fsdialog.batch.segments import SegmentBatch, SegmentRow
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.nn.hashed_classifier import FeatureGroup

WINDOW_BEFORE = 20
WINDOW_AFTER = 2  # In overlapping speech, the target can start after its response.
RARE_FREQUENCY = 0.02  # A stem is rare in a dialogue with at most 2, or this many per row.

_OFFSETS = np.array([*range(-1, -WINDOW_BEFORE - 1, -1), *range(1, WINDOW_AFTER + 1)], np.int32)
_COUNT_BINS = (1, 2, 3, 4, 6, 9, 14, 22, 35)
# NaN, an unknown time, sorts after infinity and so has a separate bin.
_SECOND_BINS = (-8, -4, -2, -1, -0.5, -0.2, 0, 0.2, 0.5, 1, 1.5, 2, 3, 4, 6, 9, 14, 22, np.inf)


class LinkingBatch(SegmentBatch):
    """A batch of segments with the linker's attributes of each row, as columns.

    Stored models hold feature keys that depend on the order of the templates.
    """

    def __init__(self, dialogues: Sequence[Dialogue]) -> None:
        super().__init__(dialogues)
        self.dialogue_ids = compute_group_ids(self.offsets)
        self.speaker_keys = hash_strings(row.speaker for row in self.rows)
        self.act_keys = hash_strings(row.act or "" for row in self.rows)
        self.is_segment = np.array([bool(row.turn.segments) for row in self.rows], bool)
        self.start_times, self.end_times = np.array([*map(_get_times, self.rows)]).reshape(-1, 2).T

        tokens, token_keys = self.tokens, hash_word_feature(self.tokens)
        self.word_rows = tokens.text_ids[tokens.is_word]
        self.word_counts = np.bincount(self.word_rows, minlength=len(self.rows))
        self.length_bins = np.digitize(self.word_counts, _COUNT_BINS)
        words = token_keys[tokens.is_word], compute_offsets(self.word_counts)
        self.boundary_words = [_get_nth_keys(*words, n) for n in (0, 1, 2, -1)]
        self.last_tokens = _get_nth_keys(token_keys, tokens.offsets, -1)

    def find_candidates(self, responses: Ints) -> tuple[Ints, Bools]:
        """Return the candidate target rows [response, offset], and a mask of the valid ones."""
        rows, is_valid = self._shift_rows(responses[:, None], _OFFSETS)
        return rows, is_valid & self.is_segment[rows]

    def find_other_speaker_rows(self) -> Ints:
        """Return, for each row, another speaker's last preceding row in its dialogue, or -1."""
        rows = np.arange(len(self.rows), dtype=np.int32)
        previous, is_valid = self._shift_rows(rows, -1)
        starts_run = ~is_valid | (self.speaker_keys[previous] != self.speaker_keys)
        other_rows = np.maximum.accumulate(np.where(starts_run, rows, 0)) - 1
        return np.where(other_rows >= self.offsets[self.dialogue_ids], other_rows, -1)

    def extract_segment_features(self, is_timed: Bools) -> list[FeatureGroup]:
        """Return each row's features for response detection. Times are used where `is_timed`."""
        rows = np.arange(len(self.rows), dtype=np.int32)
        act, length, (first, second, third, last) = (
            self.act_keys,
            self.length_bins,
            self.boundary_words,
        )
        previous = [self._hash_neighbours(rows, -distance, rows) for distance in (1, 2, 3)]
        following = self._hash_neighbours(rows, 1, rows)
        other = self.find_other_speaker_rows()
        position = np.where(other < 0, 0, (rows - other).clip(max=4))
        gap = _bin_seconds(self.start_times - self.end_times[other], is_timed & (other >= 0))
        recent, is_same = self._shift_rows(rows[:, None], _OFFSETS[:6])
        is_same &= self.speaker_keys[recent] == self.speaker_keys[:, None]
        speaker_act = np.where(is_same.any(axis=1), act[recent[rows, is_same.argmax(axis=1)]], 0)
        other = np.where(other < 0, rows, other)
        return _hash_templates(
            (position,), (act,), (act, position), (act, length), (act, first), (first,),
            (act, last), (act, self.last_tokens), (first, second), (second,), (third,), (last,),
            (first, second, third), (act, previous[0]), (act, previous[1]), (act, previous[2]),
            (act, previous[0], previous[1]), (act, following), (act, gap), (gap, position),
            (act, speaker_act, position), (act, act[other], position),
            (act, length[other], position), (self.last_tokens[other], position), (first, position),
            (act, self._count_common_stems(rows, other)[1]), (act, is_same.sum(axis=1)),
        )  # fmt: skip

    def extract_pair_features(
        self, responses: Ints, is_timed: Bools, response_rates: Doubles
    ) -> list[FeatureGroup]:
        """Return the features of each (response, candidate) pair, in row-major order.

        `is_timed` is [response]. `response_rates` [row] is the response rate of the row's act.
        """
        response = responses[:, None]
        target, is_valid = self.find_candidates(responses)
        speakers, rates = self.speaker_keys[target], response_rates[target]
        is_same = speakers == self.speaker_keys[response]
        offset = np.broadcast_to(_OFFSETS.clip(-10), target.shape)
        act, reply_act = self.act_keys[target], self.act_keys[response]
        length, reply_length = self.length_bins[target], self.length_bins[response]
        first, second, _, last = (keys[target] for keys in self.boundary_words)
        reply_first, _, _, reply_last = (keys[response] for keys in self.boundary_words)

        # between[i, j]: candidate j lies between the response and candidate i.
        between = (_OFFSETS * _OFFSETS[:, None] > 0) & (abs(_OFFSETS) < abs(_OFFSETS)[:, None])
        # continuations[r, i, j]: it also has the speaker of candidate i.
        continuations = between & (speakers[:, :, None] == speakers[:, None, :])
        rates_between = between * np.where(is_same, 0, rates)[:, None, :]
        rate_sum = np.digitize(rates_between.sum(axis=2), (0.02, 0.1, 0.25, 0.5, 0.8, 1.2, 2))
        rate_max = np.digitize(rates_between.max(axis=2), (0.02, 0.1, 0.25, 0.4, 0.6))
        later_rate = np.digitize(
            (continuations * rates[:, None]).sum(axis=2), (0.02, 0.3, 0.6, 1.2)
        )
        later_count = continuations.sum(axis=2).clip(max=4)
        is_repeated = (continuations & (act[:, :, None] == act[:, None, :])).any(axis=2)
        is_answered = (between & (is_same & (act == reply_act))[:, None, :]).any(axis=2)
        counts = self.word_counts[target][:, None, :]
        words = np.digitize((between * counts).sum(axis=2), _COUNT_BINS)
        responder_words = np.digitize(
            (between * is_same[:, None, :] * counts).sum(axis=2), _COUNT_BINS[::2]
        )
        later_words = np.digitize((continuations * counts).sum(axis=2), _COUNT_BINS)

        gap = _bin_seconds(self.start_times[response] - self.end_times[target], is_timed[:, None])
        lag = _bin_seconds(self.start_times[response] - self.start_times[target], is_timed[:, None])
        stems, rare_stems = self._count_common_stems(response, np.where(is_valid, target, response))
        previous, following = (self._hash_neighbours(target, step, target) for step in (-1, 1))
        neighbours = [self._hash_neighbours(response, step, target) for step in (-1, 1, 2)]
        addressee = self._hash_neighbours(target, -1, response)
        return _hash_templates(
            (offset, is_same), (act, reply_act, is_same), (act, offset), (reply_act, offset),
            (act, length), (rate_sum, is_same), (rate_sum, act), (rate_sum, reply_act),
            (rate_sum, reply_length), (rate_max, act, is_same), (later_rate, act),
            (later_rate, rate_sum, is_same), (later_count, act), (is_repeated, act, is_same),
            (is_answered, reply_act, is_same), (words, is_same), (words, reply_length),
            (words, act), (later_words, act), (responder_words, is_same, reply_act),
            (gap, is_same), (gap, act), (gap, reply_length), (gap, reply_act), (gap, rate_sum),
            (gap, later_words), (lag, is_same), (lag, gap), (lag, later_count, rate_sum),
            (stems, length, reply_length), (stems, is_same, reply_act), (rare_stems, is_same),
            (rare_stems, rate_sum), (rare_stems, reply_length), (previous, act), (following, act),
            (addressee, is_same), (neighbours[0], is_same), (neighbours[1], is_same),
            (neighbours[2], is_same), (self.last_tokens[target], reply_act), (first,), (last,),
            (first, second), (reply_first, act), (reply_first, rate_sum), (reply_first, is_same),
            (first == reply_first, reply_length, is_same, act == reply_act),
            (last == reply_last, reply_length, is_same), (length, reply_length, is_same),
        )  # fmt: skip

    def _shift_rows(self, rows: Ints, offsets: Ints | int) -> tuple[Ints, Bools]:
        """Return `rows + offsets` clipped to each dialogue, and a mask of the unclipped ones."""
        dialogue_ids = self.dialogue_ids[rows]
        shifted = (rows + offsets).clip(
            self.offsets[dialogue_ids], self.offsets[dialogue_ids + 1] - 1
        )
        return shifted, shifted == rows + offsets

    def _hash_neighbours(self, rows: Ints, offset: int, reference_rows: Ints) -> Keys:
        """Return the act keys at `rows + offset`, plus 1 for the speaker of `reference_rows`."""
        neighbours, is_valid = self._shift_rows(rows, offset)
        is_same = self.speaker_keys[neighbours] == self.speaker_keys[reference_rows]
        return np.where(is_valid, self.act_keys[neighbours], 0) + is_same

    def _count_common_stems(self, rows: Ints, other_rows: Ints) -> list[Array]:
        """Return the binned counts of the stems, and of the rare stems, common to each row pair."""
        left, right = (side.ravel() for side in np.broadcast_arrays(rows, other_rows))
        counts = [np.diff((matrix[left] * matrix[right]).indptr) for matrix in self._stem_matrices]
        return [np.digitize(count, _COUNT_BINS[:5]).reshape(other_rows.shape) for count in counts]

    @cached_property
    def _stem_matrices(self) -> list[Any]:
        """Sparse indicator matrices [row, (dialogue, stem)] of all stems and of the rare stems."""
        from scipy.sparse import csr_array

        rows, dialogue_ids = self.word_rows, self.dialogue_ids[self.word_rows]
        keys = combine_hashes(dialogue_ids, self.stem_ids[self.tokens.is_word])
        _, columns, counts = np.unique(keys, return_inverse=True, return_counts=True)
        limits = np.maximum(2, RARE_FREQUENCY * np.diff(self.offsets))[dialogue_ids]
        shape = len(self.rows), len(counts)
        return [
            csr_array((np.ones(mask.sum(), bool), (rows[mask], columns[mask])), shape)
            for mask in (np.ones(len(rows), bool), counts[columns] <= limits)
        ]


def _get_times(row: SegmentRow) -> tuple[float, float]:
    """Return the start and end of `row` in seconds, from word or turn times, or NaN if unknown."""
    turn, words = row.turn, row.turn.words
    start_time = turn.start if row.position[1] == 0 else None
    end_time = turn.end if row.position[1] >= len(turn.segments) - 1 else None
    if words and (span := row.segment.span):
        start, stop = (bisect_left(words, (offset, 0), key=attrgetter("span")) for offset in span)
        if start < stop:
            start_time, end_time = words[start].start, words[stop - 1].end
    return nan if start_time is None else start_time, nan if end_time is None else end_time


def _get_nth_keys(keys: Keys, offsets: Ints, n: int) -> Keys:
    """Return key `n` of each group, counted from its end if `n` < 0, or 0 if out of range."""
    indices = (offsets[:-1] if n >= 0 else offsets[1:]) + n
    is_valid = (offsets[:-1] <= indices) & (indices < offsets[1:])
    return np.append(keys, np.uint64(0))[np.where(is_valid, indices, -1)]


def _bin_seconds(seconds: Doubles, is_known: Bools) -> Array:
    return np.searchsorted(_SECOND_BINS, np.where(is_known, seconds, nan))


def _hash_templates(*templates: tuple[Array, ...]) -> list[FeatureGroup]:
    """Return a feature group for each of `templates`, with columns broadcast and flattened."""
    shape = np.broadcast_shapes(*(column.shape for columns in templates for column in columns))
    return [
        FeatureGroup(combine_hashes(index, *(np.broadcast_to(c, shape).ravel() for c in columns)))
        for index, columns in enumerate(templates)
    ]

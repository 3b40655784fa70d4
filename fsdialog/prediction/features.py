"""The log-linear predictor's features of a dialogue history."""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain, combinations

import numpy as np

from fsdialog._ext.keys import intern_keys
from fsdialog.arrays import Array, Ints, Keys, collect_ints, compute_offsets, expand_ranges
from fsdialog.batch.hashing import combine_hashes, hash_features, hash_strings
from fsdialog.batch.word_features import hash_word_feature
from fsdialog.caching import cached_property
from fsdialog.nn.hashed_classifier import FeatureGroup
from fsdialog.prediction.scoring import LabelQueries, PredictionBatch
from fsdialog.state import InformationState, Tracker
from fsdialog.text.tokens import tokenise_texts
from fsdialog.threads import raise_if_cancelled

ACT_ORDER = 4
MAX_BAG_SIZE = 24
COUNT_WINDOWS = (4, 24, 2**30)  # The numbers of rows over which each speaker's acts are counted.
MAX_COUNTED_ACTS = 48
MAX_PAIRED_CASES = 6
ACT_COUNT_SCALE = 3.0
BOUNDARY_WORD_VALUE = 0.5


class HistoryFeatureExtractor:
    """An extractor of hashed features for queries on one batch.

    Stored models hold the keys, which depend on each feature type's name and its template order.
    """

    def __init__(self, batch: PredictionBatch, tracker: Tracker) -> None:
        self.batch, self.events, self.tracker = batch, batch.events, tracker
        self.dialogue_starts = self.events.offsets[self.events.dialogue_ids]
        self.turn_starts = batch.event_batch.turn_offsets[batch.event_batch.turn_ids]
        self.acts = self._hash_by_row([label.act for label in self.events.labels])

    def extract_features(
        self, queries: LabelQueries, feature_types: Collection[str]
    ) -> Iterator[FeatureGroup]:
        """Yield the groups of `feature_types` for `queries`.

        Each key is conjoined with the speaker class, the speaker change and the turn start.
        """
        is_same_speaker = self._match_speaker(queries, queries.history_rows)
        contexts, context_ids = intern_keys(
            combine_hashes(queries.speaker_class_ids, is_same_speaker, queries.starts_turn)
        )
        extractors = {
            "acts": self._extract_act_ngrams,
            "habits": self._extract_act_counts,
            "words": self._extract_words,
        }
        if self.batch.inventory.has_levels:
            extractors |= {
                "labels": self._extract_label_ngrams,
                "cases": self._extract_cases,
                "state": self._extract_state,
            }
        for name in (name for name in extractors if name in feature_types):
            for index, (keys, query_ids, values) in enumerate(extractors[name](queries)):
                raise_if_cancelled()
                ids = context_ids if query_ids is None else context_ids[query_ids]
                prefixes = hash_features(f"{name} {index}", contexts)[ids]
                yield FeatureGroup(combine_hashes(prefixes, keys), query_ids, values)

    def _extract_act_ngrams(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        """Return act and turn n-grams, skip-grams, and positions in the turn and the dialogue."""
        last = queries.history_rows
        rows = [self._shift_rows(last, distance) for distance in range(ACT_ORDER)]
        is_same_speaker = [self._match_speaker(queries, row) for row in rows]
        acts = list(
            map(combine_hashes, (self.acts[row] for row in rows), is_same_speaker, strict=True)
        )
        turn_start, previous_turn = self.turn_starts[last], self._find_previous_turn(last)
        turns = [
            self._act_sums[row + 1] - self._act_sums[self.turn_starts[row]]
            for row in (last, previous_turn, self._find_previous_turn(previous_turn))
        ]
        position = _bucket_counts(last - self.dialogue_starts[last])
        speaker_rows = [self._find_speaker_rows(queries, distance) for distance in (1, 2)]
        speaker_acts = [self.acts[row] for row in speaker_rows]
        templates: list[list[Array]] = [
            [self.batch.event_batch.precedes_empty_turn[last]],
            *(acts[:length] for length in range(1, ACT_ORDER + 1)),
            *([act] for act in acts[1:]),
            *([acts[0], act] for act in acts[2:4]),
            *(turns[:length] for length in range(1, 4)),
            is_same_speaker,
            speaker_acts[:1],
            speaker_acts,
            [acts[0], speaker_acts[0]],
            [acts[0], *speaker_acts],
            [acts[0], _bucket_counts(last - speaker_rows[0])],
            [position],
            [acts[0], position],
            [acts[0], _bucket_counts(last - turn_start)],
            [acts[0], self.acts[previous_turn]],
            [acts[0], self.acts[previous_turn], self.acts[turn_start]],
        ]
        return (FeatureGroup(combine_hashes(*columns)) for columns in templates)

    def _extract_act_counts(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        """Yield the normalised log counts of frequent acts, for the speaker and for the others."""
        stop, (totals, speaker_totals, sort_keys) = queries.history_rows + 1, self._act_counts
        base = queries.speaker_ids.astype(np.int64) * len(self.events)
        stop_totals = speaker_totals[sort_keys.searchsorted(base + stop)]
        for window in COUNT_WINDOWS:
            start = self._shift_rows(queries.history_rows, window - 1)
            speaker_counts = stop_totals - speaker_totals[sort_keys.searchsorted(base + start)]
            for counts in speaker_counts, totals[stop] - totals[start] - speaker_counts:
                query_ids, acts = np.nonzero(counts)
                values = np.log1p(counts[query_ids, acts], dtype=np.float32)
                norms = np.sqrt(np.bincount(query_ids, values**2) + 1)[query_ids]
                yield FeatureGroup(
                    combine_hashes(acts), query_ids, ACT_COUNT_SCALE * values / norms
                )

    def _extract_label_ngrams(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        rows = [self._shift_rows(queries.history_rows, distance) for distance in range(3)]
        labels = [self._label_keys[row] for row in rows]
        pairs = labels[:2], (labels[0], self.acts[rows[1]]), (labels[1], self.acts[rows[0]])
        return map(FeatureGroup, [*labels, *(combine_hashes(*pair) for pair in pairs)])

    def _extract_cases(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        """Yield the cases of the last three labels, conjoined with the last act."""
        last = queries.history_rows
        for distance in range(3):
            query_ids, keys = self._case_features.gather_keys(self._shift_rows(last, distance))
            yield FeatureGroup(combine_hashes(keys, self.acts[last][query_ids]), query_ids)

    def _extract_state(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        """Yield the features of the information state, alone and conjoined with the last act."""
        query_ids, keys = self._state_features.gather_keys(queries.history_rows)
        yield FeatureGroup(keys, query_ids)
        yield FeatureGroup(
            combine_hashes(keys, self.acts[queries.history_rows][query_ids]), query_ids
        )

    def _extract_words(self, queries: LabelQueries) -> Iterator[FeatureGroup]:
        """Yield the first and last words of recent texts, and bags of unigrams and bigrams.

        The words of spanless segments are available only after their turn ends.
        """
        last, is_spanless = queries.history_rows, self.batch.event_batch.is_spanless
        (offsets, words), act = self._word_keys, self.acts[last]

        def find_previous_text(rows: Ints) -> Ints:
            previous_turn = self._find_previous_turn(rows)
            return np.where(is_spanless[rows], previous_turn, self._shift_rows(rows, 1))

        def create_boundary_group(*columns: Array) -> FeatureGroup:
            return FeatureGroup(combine_hashes(*columns), None, BOUNDARY_WORD_VALUE)

        latest = np.where(is_spanless[last] & ~queries.starts_turn, find_previous_text(last), last)
        for rows, order in (latest, 3), (find_previous_text(latest), 2):
            start, stop, is_same = (
                offsets[rows],
                offsets[rows + 1],
                self._match_speaker(queries, rows),
            )
            prefix = [words[np.where(start + n < stop, start + n, -1)] for n in range(order)]
            suffix = [words[np.where(stop - n > start, stop - n - 1, -1)] for n in range(order)]
            yield FeatureGroup(
                combine_hashes(is_same, self.acts[rows], _bucket_counts(stop - start))
            )
            for affix in prefix, suffix:
                yield create_boundary_group(is_same, act, affix[0])
                yield from (create_boundary_group(is_same, *affix[: n + 1]) for n in range(order))

        rows = self._find_speaker_rows(queries, 1)
        rows = np.where(rows > latest, self.dialogue_starts[last], rows)
        start, stop = offsets[rows], offsets[rows + 1]
        for index in start, stop - 1:
            yield create_boundary_group(self.acts[rows], words[np.where(start < stop, index, -1)])
        yield create_boundary_group(self.acts[rows], _bucket_counts(stop - start))

        turn = np.where(queries.starts_turn, last, self._find_previous_turn(last))
        previous_turn = self._find_previous_turn(turn)
        for first_row, last_row, has_bigrams in [
            (latest, latest, True),
            (self.turn_starts[turn], turn, True),
            (self.turn_starts[previous_turn], previous_turn, False),
        ]:
            start, stop = offsets[first_row], offsets[last_row + 1]
            lengths = np.minimum(stop - start, MAX_BAG_SIZE)
            query_ids, indices = expand_ranges(stop - lengths, stop)
            values = 1 / np.sqrt(lengths[query_ids])
            previous_words = words[np.where(indices > start[query_ids], indices - 1, -1)]
            contexts = previous_words if has_bigrams else act[query_ids]
            yield FeatureGroup(combine_hashes(words[indices]), query_ids, values)
            yield FeatureGroup(combine_hashes(contexts, words[indices]), query_ids, values)

    def _find_speaker_rows(self, queries: LabelQueries, distance: int) -> Ints:
        """Return the `distance`-th most recent row of each query's speaker, or the start row."""
        last, sort_keys = queries.history_rows, self._act_counts[2]
        base = queries.speaker_ids.astype(np.int64) * len(self.events)
        rows = sort_keys[np.maximum(sort_keys.searchsorted(base + last + 1) - distance, 0)] - base
        starts = self.dialogue_starts[last]
        return np.where((starts < rows) & (rows <= last), rows, starts)

    def _find_previous_turn(self, rows: Ints) -> Ints:
        """Return, for each of `rows`, the last row of the preceding turn."""
        return self._shift_rows(self.turn_starts[rows], 1)

    def _shift_rows(self, rows: Ints, distance: int) -> Ints:
        return np.maximum(rows - distance, self.dialogue_starts[rows])

    def _match_speaker(self, queries: LabelQueries, rows: Ints) -> Array:
        return self.events.speaker_ids[rows] == queries.speaker_ids

    def _hash_by_row(self, names: list[str]) -> Keys:
        """Return the hash of `names[label id]` for each row: 1 if unlabelled, 0 at a start row."""
        keys = np.append(hash_strings(names), np.uint64(1))[self.events.label_ids]
        keys[self.events.offsets[:-1]] = 0
        return keys

    @cached_property
    def _act_sums(self) -> Keys:
        """Prefix sums of the act keys. The difference of two sums hashes a range's act multiset."""
        return np.append(np.uint64(0), np.cumsum(self.acts))

    @cached_property
    def _label_keys(self) -> Keys:
        return self._hash_by_row([str(label) for label in self.events.labels])

    @cached_property
    def _word_keys(self) -> tuple[Ints, Keys]:
        """The token offsets of the rows, and the token keys followed by a padding key."""
        tokens = tokenise_texts(self.batch.event_batch.extract_texts())
        return tokens.offsets, np.append(hash_word_feature(tokens), np.uint64(0))

    @cached_property
    def _act_counts(self) -> tuple[Ints, Ints, Array]:
        """Cumulative act counts in row order and in (speaker, row) order, with its sort keys."""
        events, inventory = self.events, self.batch.inventory
        acts = np.argsort(-inventory.sum_by_act(inventory.counts), kind="stable")[:MAX_COUNTED_ACTS]
        sort_keys = events.speaker_ids.astype(np.int64) * len(events) + np.arange(len(events))
        order = np.argsort(sort_keys)
        totals, speaker_totals = (
            np.cumsum(np.append([-1], act_ids)[:, None] == acts, axis=0, dtype=np.int32)
            for act_ids in (self.batch.act_ids, self.batch.act_ids[order])
        )
        return totals, speaker_totals, sort_keys[order]

    @cached_property
    def _case_features(self) -> _FeatureLists:
        names = [
            [f"{act} {len(cases)}", *(f"{act} case {case}" for case in cases)]
            for act, _, cases in self.events.labels
        ]
        return _FeatureLists([[], *names], self.events.label_ids + 1)

    @cached_property
    def _state_features(self) -> _FeatureLists:
        """The features of the information state after each row. Transitions are memoised."""
        states = [InformationState()]
        state_ids = {states[0]: 0}

        @cache
        def advance_state(state_id: int, class_id: int, label_id: int) -> int:
            state = self.tracker.step(states[state_id], str(class_id), self.events.labels[label_id])
            if state_ids.setdefault(state, len(states)) == len(states):
                states.append(state)
            return state_ids[state]

        row_states, state_id = [], 0
        for class_id, label_id in zip(
            self.batch.speaker_class_ids.tolist(), self.events.label_ids.tolist(), strict=True
        ):
            if class_id < 0:
                state_id = 0
            elif label_id >= 0:
                state_id = advance_state(state_id, class_id, label_id)
            row_states.append(state_id)
        return _FeatureLists(list(map(_list_state_features, states)), collect_ints(row_states))


class _FeatureLists:
    """Hashed lists of feature names. Row `r` has the list `list_ids[r]`."""

    def __init__(self, name_lists: list[list[str]], list_ids: Ints) -> None:
        self.offsets, self.list_ids = compute_offsets(collect_ints(map(len, name_lists))), list_ids
        self.keys = hash_strings(chain.from_iterable(name_lists))

    def gather_keys(self, rows: Ints) -> tuple[Ints, Keys]:
        """Return the index into `rows` and the key of each feature of `rows`."""
        list_ids = self.list_ids[rows]
        row_indices, indices = expand_ranges(self.offsets[list_ids], self.offsets[list_ids + 1])
        return row_indices, self.keys[indices]


def _list_state_features(state: InformationState) -> list[str]:
    frames, cases = ",".join(state.frames), [filler.case for filler in state.fillers]
    pairs = combinations(state.fillers if len(cases) <= MAX_PAIRED_CASES else (), 2)
    return [
        f"frames {frames}",
        f"count {frames} {len(cases)}",
        f"cases {frames} {','.join(cases)}",
        *(f"case {frames} {case}" for case in cases),
        *(f"filler {f.case} {f.speaker} {f.grounded}" for f in state.fillers),
        *(f"pair {frames} {a.case} {b.case}" for a, b in pairs if a.speaker == b.speaker),
    ]


def _bucket_counts(counts: Array) -> Ints:
    """Return the logarithmic bucket index of each of `counts`, with two buckets per power of 2."""
    return np.frexp((counts + 1.0) ** 2)[1]

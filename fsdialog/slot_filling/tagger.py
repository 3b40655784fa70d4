"""The value tagger of every labelling method: BIO tagging, then a case classifier for each value.

Ramshaw and Marcus (1995), "Text chunking using transformation-based learning", introduced the tags.
"""

from enum import IntEnum
from itertools import compress

import numpy as np
from msgspec import field

from fsdialog.arrays import Bools, Doubles, Ints, collect_ints, fill_ranges, find_indices
from fsdialog.batch.arcs import DecoderOutput, ValueSpans
from fsdialog.batch.hashing import FeatureIndex, combine_hashes, hash_features
from fsdialog.batch.tokens import TokenBatch
from fsdialog.modelfile import ModelComponent, check_array
from fsdialog.nn.linear import SoftmaxClassifier, SparseExamples
from fsdialog.slot_filling.assignment import Candidate, CaseAssignment
from fsdialog.slot_filling.delexicalisation import RARE_WORD_KEY, Delexicaliser, TokenForms
from fsdialog.slot_filling.features import (
    FeatureColumns,
    extract_token_features,
    extract_value_features,
)
from fsdialog.slot_filling.scopes import ValueScopes
from fsdialog.slot_filling.spans import find_marked_values

MAX_FEATURE_COUNT = 30_000
EPOCHS = 4
LEARNING_RATE = 0.2
DROPOUT = 0.3
MASKING_PERIOD = 6  # Training masks one in this many value words as out of vocabulary.
MIN_CASE_ODDS = 0.01  # Of a value's best allowed case against its best case; else it is dropped.
BALANCING_ITERATIONS = 4
MIN_BALANCING_FACTOR = 0.05


class BioTag(IntEnum):
    OUTSIDE = 0
    BEGIN = 1
    INSIDE = 2


class _SparseClassifier(ModelComponent):
    """Multinomial logistic regression over hashed binary features."""

    index: FeatureIndex
    softmax: SoftmaxClassifier

    def check_shape(self, name: str, class_count: int) -> None:
        """Raise ValueError unless the weights have shape [len(index), class_count]."""
        shape = len(self.index), class_count
        check_array(f"{name}.softmax.weights", self.softmax.weights, np.float32, shape)

    @classmethod
    def train(cls, features: FeatureColumns, targets: Ints, class_count: int) -> _SparseClassifier:
        index, rows = FeatureIndex.from_key_groups(
            (keys for _, keys in features), 1, MAX_FEATURE_COUNT
        )
        examples, shape = _build_examples(len(targets), features, rows), (len(index), class_count)
        softmax = SoftmaxClassifier.train(
            examples, targets, shape, epochs=EPOCHS, learning_rate=LEARNING_RATE, dropout=DROPOUT
        )
        return cls(index=index, softmax=softmax)

    def predict_probabilities(self, example_count: int, features: FeatureColumns) -> Doubles:
        rows = [self.index.look_up_rows(keys) for _, keys in features]
        examples = _build_examples(example_count, features, rows)
        return np.exp(self.softmax.predict_log_probs(examples), dtype=np.float64)


class ValueTagger(ModelComponent):
    """Finds values by BIO tagging and category matching, and assigns each a case of its label.

    `tagger` is None if the training corpus had no `values`. If `has_inferred_cases`, the case
    classifier was trained on inferred cases, and `CaseAssignment` decodes its scores.
    """

    cases: tuple[str, ...]
    delexicaliser: Delexicaliser = field(name="lexicon")
    tagger: _SparseClassifier | None
    case_classifier: _SparseClassifier = field(name="namer")
    has_inferred_cases: bool = False

    def __post_init__(self) -> None:
        self.case_classifier.check_shape("case_classifier", len(self.cases))
        if self.tagger is not None:
            self.tagger.check_shape("tagger", len(BioTag))

    @classmethod
    def train(cls, batch: TokenBatch) -> ValueTagger | None:
        """Train on `batch`, or return None if it has no `values` and no category with a case."""
        marked_cases = {value.case for turn in batch.turns for value in turn.values}
        cases = tuple(sorted(marked_cases.union(*(c.cases for c in batch.categories.categories))))
        if not cases:
            return None
        delexicaliser, scopes = Delexicaliser.fit(batch), ValueScopes.from_batch(batch, cases)
        dialogue_ids = batch.turn_dialogues[batch.tokens.text_ids]
        forms = _mask_value_words(delexicaliser.compute_forms(batch), dialogue_ids)
        starts, stops, value_cases = find_marked_values(batch)

        # Only dialogues that have marked values supply negative examples.
        is_annotated = np.isin(dialogue_ids, dialogue_ids[starts])
        token_ids = find_indices((scopes.token_scope_ids >= 0) & is_annotated)
        tags = fill_ranges(len(batch.tokens), starts, stops, np.full_like(starts, BioTag.INSIDE))
        tags[starts] = BioTag.BEGIN
        tagger = None
        if len(token_ids):
            features = extract_token_features(batch, forms, scopes, token_ids)
            tagger = _SparseClassifier.train(features, tags[token_ids].clip(0), len(BioTag))

        # In the other dialogues, category matches are examples, with inferred cases.
        case_mask = np.eye(len(cases), dtype=bool)[collect_ints(map(cases.index, value_cases))]
        starts, stops, case_mask, is_match = _add_category_matches(
            batch, scopes, cases, starts, stops, case_mask
        )
        is_example = ~(is_match & is_annotated[starts])
        targets = np.where(is_example, case_mask.argmax(axis=1), -1).astype(np.int32)
        if is_ambiguous := bool((case_mask[is_example].sum(axis=1) > 1).any()):
            columns = starts[is_example], stops[is_example], case_mask[is_example]
            assignment = CaseAssignment(
                batch.tokens, _build_candidates(batch, scopes, cases, *columns)
            )
            targets[is_example] = list(map(cases.index, assignment.infer_cases(batch.turns)))
        features = extract_value_features(batch, forms, starts, stops)
        return cls(
            cases=cases,
            delexicaliser=delexicaliser,
            tagger=tagger,
            case_classifier=_SparseClassifier.train(features, targets, len(cases)),
            has_inferred_cases=is_ambiguous,
        )

    def find_values(self, batch: TokenBatch, decoded: DecoderOutput) -> ValueSpans:
        """Return the values in `batch`, each with a case of the label that contains it."""
        cases, forms = self.cases, self.delexicaliser.compute_forms(batch)
        scopes = ValueScopes.from_batch(batch, cases, decoded)
        starts, stops = self._tag_values(batch, forms, scopes)
        starts, stops, case_mask, is_match = _add_category_matches(
            batch, scopes, cases, starts, stops, scopes.case_mask[scopes.token_scope_ids[starts]]
        )
        scope_ids = scopes.token_scope_ids[starts]

        features = extract_value_features(batch, forms, starts, stops)
        probs = self.case_classifier.predict_probabilities(len(starts), features)
        is_tagged = ~is_match & ((probs * case_mask).max(1) >= MIN_CASE_ODDS * probs.max(1))
        probs += 1e-12
        if self.has_inferred_cases:
            candidates = _build_candidates(batch, scopes, cases, starts, stops, case_mask)
            scores = [probs[i, cases.index(k)] for i, c in enumerate(candidates) for k in c.cases]
            assignment = CaseAssignment(batch.tokens, candidates)
            case_ids = collect_ints(map(cases.index, assignment.decode_cases(np.log(scores))))
        else:
            case_ids = _balance_cases(probs * case_mask, scope_ids, len(scopes.starts))

        # Category matches fill only the cases that have no tagged value.
        is_filled = np.zeros_like(scopes.case_mask)
        is_filled[scope_ids[is_tagged], case_ids[is_tagged]] = True
        is_output = is_tagged | (is_match & ~is_filled[scope_ids, case_ids])
        output_cases = [cases[case_id] for case_id in case_ids[is_output].tolist()]
        return ValueSpans(starts[is_output], stops[is_output], output_cases)

    def _tag_values(
        self, batch: TokenBatch, forms: TokenForms, scopes: ValueScopes
    ) -> tuple[Ints, Ints]:
        """Return the start and stop tokens of the tagged values. None crosses a scope boundary."""
        tags = np.zeros(len(batch.tokens) + 1, np.int32)
        if self.tagger is not None:
            has_cases = np.append(scopes.case_mask.any(axis=1), False)
            token_ids = find_indices(has_cases[scopes.token_scope_ids])
            features = extract_token_features(batch, forms, scopes, token_ids)
            outside, begin, inside = self.tagger.predict_probabilities(len(token_ids), features).T
            tags[token_ids] = np.where(begin > inside, BioTag.BEGIN, BioTag.INSIDE) * (
                outside < 0.5
            )
        is_value = tags != BioTag.OUTSIDE
        is_continuation = (tags == BioTag.INSIDE) & np.roll(is_value, 1)
        is_continuation[scopes.starts] = False
        is_last = is_value & ~np.roll(is_continuation, -1)
        return find_indices(is_value & ~is_continuation), find_indices(is_last) + 1


def _build_examples(
    example_count: int, features: FeatureColumns, rows: list[Ints]
) -> SparseExamples:
    columns = [(ids, row_ids, 1.0) for (ids, _), row_ids in zip(features, rows, strict=True)]
    return SparseExamples.from_blocks(example_count, columns, has_values=False)


def _mask_value_words(forms: TokenForms, dialogue_ids: Ints) -> TokenForms:
    """Apply word dropout to the value words in `forms`, so that the tagger uses context."""
    mask_keys = combine_hashes(forms.word, dialogue_ids)
    _, (value_types, _) = forms.value_classes
    is_typed = forms.delexicalised == hash_features("kind", value_types)
    is_masked = is_typed & (mask_keys % MASKING_PERIOD == 0)
    return forms._replace(
        word=np.where(is_masked, mask_keys, forms.word),
        stem=np.where(is_masked, mask_keys, forms.stem),
        delexicalised=np.where(is_masked, np.uint64(RARE_WORD_KEY), forms.delexicalised),
    )


def _add_category_matches(
    batch: TokenBatch,
    scopes: ValueScopes,
    cases: tuple[str, ...],
    starts: Ints,
    stops: Ints,
    case_mask: Bools,
) -> tuple[Ints, Ints, Bools, Bools]:
    """Merge the values `starts:stops` with the category matches that overlap none of them.

    A match must lie in one scope, and be able to fill one of its cases. Returns `starts`, `stops`,
    `case_mask` [value, case] and a mask of the matches, all in text order.
    """
    match_starts, match_stops, _ = batch.category_matches
    is_value = fill_ranges(len(batch.tokens), starts, stops, np.zeros_like(starts)) >= 0
    value_token_counts = np.append(0, np.cumsum(is_value))
    scope_ids = scopes.token_scope_ids[match_starts]
    is_in_scope = (scope_ids >= 0) & (scope_ids == scopes.token_scope_ids[match_stops - 1])
    is_disjoint = value_token_counts[match_starts] == value_token_counts[match_stops]
    match_ids = find_indices(is_in_scope & is_disjoint)

    category_ids = batch.categories.apply_cues(batch.tokens, batch.category_matches)[match_ids]
    category_mask = [[case in c.cases for case in cases] for c in batch.categories.categories]
    match_mask = np.array(category_mask, bool).reshape(-1, len(cases))[category_ids]
    match_mask &= scopes.case_mask[scope_ids[match_ids]]
    has_case = match_mask.any(axis=1)

    starts = np.append(starts, match_starts[match_ids[has_case]])
    stops = np.append(stops, match_stops[match_ids[has_case]])
    order = np.argsort(starts)
    merged_mask = np.concatenate([case_mask, match_mask[has_case]])
    return starts[order], stops[order], merged_mask[order], order >= len(case_mask)


def _build_candidates(
    batch: TokenBatch,
    scopes: ValueScopes,
    cases: tuple[str, ...],
    starts: Ints,
    stops: Ints,
    case_mask: Bools,
) -> list[Candidate]:
    """Return a candidate for each token range `starts:stops`. `case_mask` is [range, case]."""
    dialogue_ids = batch.turn_dialogues[batch.tokens.text_ids[starts]]
    scope_ids, category_ids = scopes.token_scope_ids[starts], batch.token_categories[starts]
    columns = case_mask, starts, stops, dialogue_ids, scope_ids, category_ids
    candidates = []
    for row, start, stop, dialogue_id, scope_id, category_id in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        allowed = tuple(compress(cases, row))
        if category_id >= 0:
            header_cases = batch.categories.categories[category_id].select_cases(allowed)
            allowed = tuple(dict.fromkeys(header_cases + allowed))
        candidates.append(Candidate(start, stop, dialogue_id, scope_id, allowed))
    return candidates


def _balance_cases(probs: Doubles, scope_ids: Ints, scope_count: int) -> Ints:
    """Return the argmax of `probs` [value, case], after iterative scaling within each scope.

    The scaling penalises a case whose expected number of values exceeds 1.
    """
    factors = np.ones((scope_count, probs.shape[1]))
    for _ in range(BALANCING_ITERATIONS):
        weights = probs * factors[scope_ids]
        expected_counts = np.zeros_like(factors)
        np.add.at(expected_counts, scope_ids, weights / weights.sum(axis=1, keepdims=True))
        factors = (factors / np.maximum(expected_counts, 1) ** 2).clip(MIN_BALANCING_FACTOR)
    return (probs * factors[scope_ids]).argmax(axis=1).astype(np.int32)

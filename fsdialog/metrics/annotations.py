"""Word-level alignment of several annotators' versions of the same dialogues."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from fsdialog.arrays import Ints, collect_ints, compute_offsets, fill_ranges
from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.corpus import Dialogue, Label, Segment, Span
from fsdialog.corpus.fingerprints import compute_fingerprint
from fsdialog.errors import InputError
from fsdialog.metrics.agreement import MISSING
from fsdialog.text.tokens import tokenise_texts

MIN_SHARED_WORD_PROPORTION = 0.7  # Versions that share fewer words are different dialogues.


class AgreementItem(NamedTuple):
    """The unit of agreement: the shared words `start:stop`, indexed over the corpus.

    `occurrence` distinguishes empty items at the same position, and is 0 for all others.
    """

    dialogue: int
    start: int
    stop: int
    occurrence: int


class ItemAnnotation(NamedTuple):
    """One annotator's segments on an item. `turn_index` indexes that annotator's `turns`."""

    turn_index: int
    segments: Sequence[Segment]
    labels: tuple[Label, ...]


ItemAnnotations = dict[AgreementItem, ItemAnnotation]


class AnnotatorBatch(DialogueBatch):
    """One annotator's version of each dialogue, with an empty dialogue where `versions` has None.

    `is_shared` has one entry for each word: whether all versions of its dialogue contain it.
    """

    def __init__(self, versions: Sequence[Dialogue | None], vocabulary: dict[str, int]) -> None:
        super().__init__([dialogue or Dialogue("", []) for dialogue in versions])
        self.has_dialogue = [dialogue is not None for dialogue in versions]
        self.tokens = tokens = tokenise_texts([turn.text for turn in self.turns])
        ids = collect_ints(vocabulary.setdefault(word, len(vocabulary)) for word in tokens.words)
        self.word_ids = ids[tokens.word_ids[tokens.is_word]]
        self.word_offsets = compute_offsets(tokens.is_word)[tokens.offsets[self.dialogue_offsets]]
        self.is_shared = np.ones(len(self.word_ids), np.bool_)

    def build_items(self, spans: Sequence[tuple[int, Span]], offsets: Ints) -> list[AgreementItem]:
        """Return the item of each of `spans`. `offsets` counts shared words by dialogue."""
        turn_ids = collect_ints(turn_id for turn_id, _ in spans)
        positions = collect_ints(chain.from_iterable(span for _, span in spans))
        token_indices = self.tokens.count_tokens_before(turn_ids.repeat(2), positions)
        shared_offsets = compute_offsets(self.is_shared)
        ranges = shared_offsets[compute_offsets(self.tokens.is_word)[token_indices]].reshape(-1, 2)
        dialogue_ids = self.turn_dialogues[turn_ids]
        ranges += (offsets - shared_offsets[self.word_offsets])[dialogue_ids, None]
        empty_counts: Counter[tuple[int, int, int]] = Counter()
        items = []
        for dialogue, (start, stop) in zip(dialogue_ids.tolist(), ranges.tolist(), strict=True):
            if start == stop:
                empty_counts[dialogue, start, stop] += 1
            items.append(AgreementItem(dialogue, start, stop, empty_counts[dialogue, start, stop]))
        return items


class AnnotationAlignment:
    """The dialogues that two or more annotators have, aligned on the words of all their versions.

    Turn boundaries, white space, letter case and punctuation may differ between the versions.
    """

    def __init__(self, corpora: Sequence[Sequence[Dialogue]], names: Sequence[str]) -> None:
        self.names = names
        rows = _pair_dialogues(corpora)
        if not rows:
            raise InputError(
                f"{names[0]} and {names[1]} have no dialogue in common, by id or by text; "
                "pass each annotator's version of the same dialogues"
            )
        self.dialogue_ids = [next(dialogue.id for dialogue in row if dialogue) for row in rows]
        vocabulary: dict[str, int] = {}
        self.batches = [AnnotatorBatch(column, vocabulary) for column in zip(*rows, strict=True)]
        self.offsets = compute_offsets([self._align_words(index) for index in range(len(rows))])
        self.turn_items = [
            b.build_items(
                [(i, (0, len(turn.text))) for i, turn in enumerate(b.turns)], self.offsets
            )
            for b in self.batches
        ]

    def collect_annotations(self, dimension: str | None) -> list[ItemAnnotations]:
        """Return each annotator's items in `dimension`. A turn with spanless labels is one item."""
        spanless_items = {
            item
            for batch, items in zip(self.batches, self.turn_items, strict=True)
            for turn, item in zip(batch.turns, items, strict=True)
            if any(s.span is None and s.dimension == dimension for s in turn.segments)
        }
        results = []
        for batch, turn_items in zip(self.batches, self.turn_items, strict=True):
            groups, spanned = {}, []
            for index, (turn, item) in enumerate(zip(batch.turns, turn_items, strict=True)):
                segments = [segment for segment in turn.segments if segment.dimension == dimension]
                if item not in spanless_items:
                    spanned += [(index, s) for s in sorted(segments, key=lambda s: s.span or ())]
                elif segments:
                    groups[item] = index, segments
            items = batch.build_items([(i, s.span or (0, 0)) for i, s in spanned], self.offsets)
            for item, (index, segment) in zip(items, spanned, strict=True):
                # Negation distinguishes an empty segment from an empty turn at the same position.
                groups[AgreementItem(*item[:3], -item.occurrence)] = index, [segment]
            results.append(
                {
                    item: ItemAnnotation(index, segments, _collect_labels(segments))
                    for item, (index, segments) in groups.items()
                }
            )
        return results

    def map_words_to_items(self, items: Collection[AgreementItem]) -> Ints:
        """Return, for each shared word, its index in the disjoint `items`, or MISSING."""
        starts, stops = collect_ints(i.start for i in items), collect_ints(i.stop for i in items)
        indices = np.flatnonzero(starts < stops).astype(np.int32)
        return fill_ranges(int(self.offsets[-1]), starts[indices], stops[indices], indices)

    def compute_boundary_ratings(self, annotations: Sequence[ItemAnnotations]) -> Ints:
        """Return [gap, annotator]: 1 for a boundary, 0 for none, MISSING if no span is adjacent.

        A gap is the position between two words. Turn ends common to all versions are excluded.
        """
        columns = []
        for by_item in annotations:
            items = [i for i, a in by_item.items() if len(a.segments) == 1 and a.segments[0].span]
            item_ids = self.map_words_to_items(items)
            is_rated = (item_ids[:-1] != MISSING) | (item_ids[1:] != MISSING)
            columns.append(np.where(is_rated, item_ids[:-1] != item_ids[1:], MISSING))
        turn_ids = np.column_stack(list(map(self.map_words_to_items, self.turn_items)))
        is_within_turn = ((turn_ids[:-1] == turn_ids[1:]) & (turn_ids[1:] != MISSING)).any(axis=1)
        return np.column_stack(columns)[is_within_turn].astype(np.int32)

    def _align_words(self, dialogue: int) -> int:
        """Set `is_shared` to a common subsequence of `dialogue`'s versions. Return its length."""
        versions = [
            (name, batch, slice(*batch.word_offsets[dialogue : dialogue + 2]))
            for name, batch in zip(self.names, self.batches, strict=True)
            if batch.has_dialogue[dialogue]
        ]
        words = [batch.word_ids[word_range] for _, batch, word_range in versions]
        masks = [batch.is_shared[word_range] for _, batch, word_range in versions]  # Views.
        for index in range(1, len(versions)):
            common = words[0][masks[0]]
            is_retained = np.zeros(len(common), np.bool_)
            masks[index][:] = False
            opcodes = Indel.opcodes(common.tolist(), words[index].tolist())
            for a, b, size in opcodes.as_matching_blocks():
                is_retained[a : a + size] = masks[index][b : b + size] = True
            total = len(common) + len(words[index])
            if 2 * is_retained.sum() + 2 < MIN_SHARED_WORD_PROPORTION * total:
                raise InputError(
                    f"dialogue {self.dialogue_ids[dialogue]!r} shares under "
                    f"{MIN_SHARED_WORD_PROPORTION:.0%} of its words between {versions[0][0]} and "
                    f"{versions[index][0]}; use the same dialogue id and full text in each file"
                )
            for mask in masks[:index]:
                mask[mask.copy()] = is_retained
        return int(masks[0].sum())


def _collect_labels(segments: Sequence[Segment]) -> tuple[Label, ...]:
    return tuple(sorted({label for segment in segments if (label := segment.label)}))


def _pair_dialogues(corpora: Sequence[Sequence[Dialogue]]) -> list[list[Dialogue | None]]:
    """Return [dialogue][annotator] versions of the dialogues that are in two or more `corpora`.

    Dialogues pair by text and id, then by text, then by id. Equal keys pair in order. Corpora of
    one dialogue each always pair, since such a dialogue takes its id from its file name.
    """
    if all(len(corpus) == 1 for corpus in corpora):
        return [[corpus[0] for corpus in corpora]]
    rows: list[list[Dialogue | None]] = []
    rows_by_key: defaultdict[Hashable, list[int]] = defaultdict(list)
    for annotator, corpus in enumerate(corpora):
        identities = [(compute_fingerprint(dialogue), str(dialogue.id)) for dialogue in corpus]
        keys = [(identity, *identity) for identity in identities]
        candidates = {key: iter(row_ids) for key, row_ids in rows_by_key.items()}
        assigned_rows: dict[int, int] = {}
        for priority, index in product(range(3), range(len(corpus))):
            row_ids = () if index in assigned_rows else candidates.get(keys[index][priority], ())
            if (row_id := next((i for i in row_ids if not rows[i][annotator]), None)) is not None:
                assigned_rows[index], rows[row_id][annotator] = row_id, corpus[index]
        for index, dialogue in enumerate(corpus):
            if assigned_rows.setdefault(index, len(rows)) == len(rows):
                rows.append([dialogue if i == annotator else None for i in range(len(corpora))])
            for key in keys[index]:
                rows_by_key[key].append(assigned_rows[index])
    return [row for row in rows if sum(map(bool, row)) > 1]

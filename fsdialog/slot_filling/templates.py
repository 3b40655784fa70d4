"""Turn templates: training turns split into fixed text and value gaps, with agreement checks."""

import numpy as np
from msgspec import field

from fsdialog.arrays import Array, Bools, Ints, collect_ints, compute_offsets
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.hashing import FeatureIndex, combine_hashes
from fsdialog.caching import cached_property
from fsdialog.corpus import Span
from fsdialog.modelfile import ModelComponent, check_array, check_offsets
from fsdialog.slot_filling.assembly import NO_SPAN, build_object_array
from fsdialog.slot_filling.mentions import MentionTable
from fsdialog.slot_filling.spans import find_token_ranges, split_text
from fsdialog.text.characters import compute_word_shape

SENTENCE_BOUNDARIES = ("", ".", "?", "!", "¿", "¡")
SMOOTHING = 0.3
MIN_OBSERVED_RATIO = 0.3  # Of a word pair's count to its expected count under independence.
MIN_COLLOCATION_PROPORTION = 0.7
MIN_EDGE_COUNT = 8
RARE_NEIGHBOUR_PROPORTION = 0.005


class TurnTemplates(ModelComponent):
    """One template for each training turn, with its gaps sorted by role.

    Attributes
    ----------
    piece_offsets, gap_offsets : Ints
        The offsets of each turn's pieces and gaps.
    pieces : Ints
        Indices into `texts`. The piece of a gap is its training value.
    segment_bounds : Ints
        For the segments of all turns, as in `TurnPieces`.
    gap_pieces : Ints
        The index of each gap among the pieces of its turn.
    gap_capitals : Bools
        Whether the gap starts a sentence with a capital letter.
    gap_roles : Ints
        An id of the gap's speaker and role.
    gap_neighbours, gap_edges : Ints
        Indices into `words`, of shape [gap, 2]: the words before and after the gap, and the first
        and last words of its training value.
    """

    texts: tuple[str, ...]
    piece_offsets: Ints
    pieces: Ints
    segment_bounds: Ints = field(name="bounds")
    gap_offsets: Ints
    gap_pieces: Ints
    gap_capitals: Bools
    gap_roles: Ints
    gap_neighbours: Ints
    gap_edges: Ints
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        gap_count, word_ids = len(self.gap_pieces), range(len(self.words))
        check_offsets("piece_offsets", self.piece_offsets, None, len(self.pieces))
        check_offsets("gap_offsets", self.gap_offsets, len(self.piece_offsets) - 1, gap_count)
        check_array("pieces", self.pieces, np.int32, (None,), range(len(self.texts)))
        check_array("segment_bounds", self.segment_bounds, np.int32, (None, 2), range(-1, 2**31))
        check_array("gap_pieces", self.gap_pieces, np.int32, (gap_count,), range(len(self.pieces)))
        check_array("gap_capitals", self.gap_capitals, np.bool_, (gap_count,))
        check_array("gap_roles", self.gap_roles, np.int32, (gap_count,), range(-1, 2**31))
        check_array("gap_neighbours", self.gap_neighbours, np.int32, (gap_count, 2), word_ids)
        check_array("gap_edges", self.gap_edges, np.int32, (gap_count, 2), word_ids)

    @classmethod
    def from_mentions(cls, mentions: MentionTable) -> TurnTemplates:
        """Build templates by splitting each turn at its segment boundaries and `mentions`."""
        gaps_by_turn = list(map(mentions.sort_by_role, range(len(mentions.turns))))
        pieces_by_turn, segment_bounds, gap_pieces, roles = [], [], [], []
        for turn, gaps in zip(mentions.turns, gaps_by_turn, strict=True):
            spans = [s.span for s in turn.segments if s.span] + [gap.span for gap in gaps]
            boundaries = sorted({0, len(turn.text)}.union(*spans))
            ranks = {NO_SPAN: NO_SPAN} | {offset: rank for rank, offset in enumerate(boundaries)}
            pieces_by_turn.append(split_text(turn.text, boundaries))
            segment_bounds += [ranks[b] for s in turn.segments for b in s.span or [NO_SPAN] * 2]
            gap_pieces += [ranks[gap.span[0]] for gap in gaps]
            roles += [(turn.speaker, gap.role) for gap in gaps]

        texts, text_ids = assign_ids(piece for pieces in pieces_by_turn for piece in pieces)
        context = _extract_context(mentions, [[gap.span for gap in gaps] for gaps in gaps_by_turn])
        words, word_ids = assign_ids(context.flat)
        is_capital = np.array(
            [gap.text[0].isupper() for gaps in gaps_by_turn for gap in gaps], bool
        )
        return cls(
            texts=tuple(texts),
            piece_offsets=compute_offsets(list(map(len, pieces_by_turn))),
            pieces=text_ids,
            segment_bounds=collect_ints(segment_bounds).reshape(-1, 2),
            gap_offsets=compute_offsets(list(map(len, gaps_by_turn))),
            gap_pieces=collect_ints(gap_pieces),
            gap_capitals=is_capital & np.isin(context[:, 0], SENTENCE_BOUNDARIES),
            gap_roles=assign_ids(roles)[1],
            gap_neighbours=word_ids.reshape(-1, 4)[:, [0, 3]].copy(order="C"),
            gap_edges=word_ids.reshape(-1, 4)[:, 1:3].copy(),
            words=tuple(words),
        )

    @cached_property
    def piece_texts(self) -> Array:
        """Object array of the text of each piece."""
        return build_object_array(self.texts)[self.pieces]

    def detect_conflicts(self, gap_ids: Ints, edges: Ints) -> Bools:
        """Return whether each value is ungrammatical in its gap, as in "on the tomorrow".

        `edges` has shape [gap, 2]: the value's first and last word in `words`, or -1.
        """
        left, right = self._collocations
        is_left_conflict = left.detect_conflicts(gap_ids, edges[:, 0])
        return is_left_conflict | right.detect_conflicts(gap_ids, edges[:, 1])

    @cached_property
    def _collocations(self) -> list[_CollocationModel]:
        columns = zip(self.gap_neighbours.T, self.gap_edges.T, strict=True)
        return [_CollocationModel(self.gap_roles, *column) for column in columns]


def generalise_numeral(word: str) -> str:
    """Return the word shape of `word` if it is a numeral other than "1", otherwise `word`."""
    return compute_word_shape(word) if word[:1].isdigit() and word != "1" else word


def _extract_context(mentions: MentionTable, spans_by_turn: list[list[Span]]) -> Array:
    """Return strings of shape [span, 4]: the previous, first, last and next token of each span.

    A token outside the turn is "", and a neighbour that is in another mention is "<value>".
    """
    tokens = mentions.tokens
    turn_ids, starts, stops = find_token_ranges(tokens, spans_by_turn)
    token_ids = np.stack([starts - 1, starts, stops - 1, stops], axis=1)
    turn_starts, turn_stops = tokens.offsets[turn_ids, None], tokens.offsets[turn_ids + 1, None]
    token_ids[(token_ids < turn_starts) | (token_ids >= turn_stops)] = -1
    word_ids = np.append(tokens.word_ids, [-1])[token_ids]
    is_value = np.append(tokens.is_word & mentions.compute_token_mask(), False)[token_ids]
    word_ids[is_value & [True, False, False, True]] = -2
    return build_object_array([*map(generalise_numeral, tokens.words), "<value>", ""])[word_ids]


class _CollocationModel:
    """Co-occurrence counts, by role, of the gaps' `neighbours` and value `edges` on one side."""

    def __init__(self, roles: Ints, neighbours: Ints, edges: Ints) -> None:
        self._roles, self._neighbours, self._edges = roles, neighbours, edges
        self._role_pairs = _RowCounter(roles, neighbours, edges)
        self._role_edges, self._pairs = _RowCounter(roles, edges), _RowCounter(neighbours, edges)
        pair_counts, neighbour_counts = (
            self._role_pairs.counts,
            _RowCounter(roles, neighbours).counts,
        )
        self._neighbour_probs = neighbour_counts / _RowCounter(roles).counts
        self._is_exclusive = (pair_counts > 1) & (pair_counts == neighbour_counts)
        min_counts = MIN_COLLOCATION_PROPORTION * self._role_edges.counts
        is_collocation = (pair_counts > 1) & (pair_counts >= min_counts)
        self._is_specific = is_collocation | (self._neighbour_probs < RARE_NEIGHBOUR_PROPORTION)
        self._collocated_edges = _RowCounter(roles[is_collocation], edges[is_collocation])

    def detect_conflicts(self, gap_ids: Ints, edges: Ints) -> Bools:
        """Return whether each of `edges` conflicts with the neighbour of its gap.

        It does if their count is far below its expected value. It also does if the count is 0,
        and either word collocates with another, or the neighbour is rare.
        """
        is_conflict = edges != self._edges[gap_ids]
        gap_ids, edges = gap_ids[is_conflict], edges[is_conflict]
        roles, neighbours = self._roles[gap_ids], self._neighbours[gap_ids]
        edge_counts = self._role_edges.count_rows(roles, edges)
        observed = self._role_pairs.count_rows(roles, neighbours, edges) + SMOOTHING
        expected = self._neighbour_probs[gap_ids] * edge_counts + SMOOTHING
        is_restricted = (
            (self._is_exclusive[gap_ids] & (edges >= 0))
            | (self._collocated_edges.count_rows(roles, edges) > 0)
            | (self._is_specific[gap_ids] & (edge_counts >= MIN_EDGE_COUNT))
            | (edges == neighbours)
        )
        is_unseen = self._pairs.count_rows(neighbours, edges) == 0
        is_rare = observed < MIN_OBSERVED_RATIO * expected
        is_conflict[is_conflict.copy()] = is_rare | (is_unseen & is_restricted)
        return is_conflict


class _RowCounter:
    """Frequencies of the rows of integer `columns`. `counts` has one entry per input row."""

    def __init__(self, *columns: Ints) -> None:
        self._index, row_ids = FeatureIndex.from_keys(combine_hashes(*columns))
        self._frequencies = np.append(np.bincount(row_ids), 0)
        self.counts = self._frequencies[row_ids]

    def count_rows(self, *columns: Ints) -> Ints:
        return self._frequencies[self._index.look_up_rows(combine_hashes(*columns))]

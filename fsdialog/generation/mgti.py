"""The baseline generator, of Martínez-Hinarejos et al. (2002).

A k-testable automaton samples labels, and the inverted MGTI transducer samples the words of each
unit independently. A unit is a segment, or a whole turn if its labels have no spans.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fsdialog._ext.walks import Walker
from fsdialog.arrays import (
    Array,
    Bools,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    expand_ranges,
    find_indices,
)
from fsdialog.automata import (
    END,
    FIRST_SYMBOL,
    UNKNOWN,
    Automaton,
    KTestable,
    NgramCounts,
)
from fsdialog.automata.intersection import STOP, NondeterministicAutomaton
from fsdialog.batch.dialogues import assign_ids
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue, Turn
from fsdialog.errors import InputError
from fsdialog.generation.generator import Generator, PathRealiser, ValuesByCase, encode_symbols
from fsdialog.generation.training_corpus import TrainingCorpus
from fsdialog.modelfile import check_array, check_offsets, require
from fsdialog.slot_filling.assembly import (
    NO_SPAN,
    TurnPieces,
    assemble_dialogues,
    build_object_array,
    gather_groups,
)
from fsdialog.slot_filling.mentions import ROLE_SEPARATOR, MentionTable, group_by_role
from fsdialog.slot_filling.spans import find_token_ranges
from fsdialog.text.categories import Categories

WORD_NGRAM_ORDER = 3
MAX_UNIT_TOKENS = 1000


class MgtiGenerator(Generator, kw_only=True):
    """A generator with one arc for each label.

    In a turn without spans, the first label's arc emits the whole turn, and the other arcs have
    the last symbol, which emits nothing. Word `w` has two transducer tokens: `FIRST_SYMBOL + 2 * w`
    without a preceding space, and the next id with one.

    Attributes
    ----------
    has_span, start_states : Array
        For each arc: whether its segment has a span, and its start state in `transducer`.
    text_offsets : Ints
        Each word's range in `texts`: its spelling, or all training values if it is a placeholder.
    word_cases : Ints
        The case id of each word, or -1.
    placeholders : tuple of str
        The case, or else the category, of each placeholder. These are the last words.
    """

    method: ClassVar[str] = "mgti"

    has_span: Bools
    transducer: Automaton
    start_states: Ints = field(name="starts")
    texts: tuple[str, ...]
    text_offsets: Ints
    word_cases: Ints
    placeholders: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        arc_shape, word_count = self.automaton.sources.shape, len(self.word_cases)
        states, case_ids = (
            range(self.transducer.state_count),
            range(-1, len(self.annotations.cases)),
        )
        check_array("has_span", self.has_span, np.bool_, arc_shape)
        check_array("start_states", self.start_states, np.int32, arc_shape, states)
        check_offsets("text_offsets", self.text_offsets, word_count, len(self.texts))
        check_array("word_cases", self.word_cases, np.int32, (word_count,), case_ids)
        require(
            len(self.placeholders) <= word_count,
            f"placeholders has {len(self.placeholders)} items, expected at most {word_count}",
        )
        actual, expected = self.transducer.symbol_count, FIRST_SYMBOL + 2 * word_count
        require(actual == expected, f"transducer has {actual} symbols, expected {expected}")

    @classmethod
    def train(
        cls, dialogues: Iterable[Dialogue], *, k: int = 4, categories: Categories | None = None
    ) -> MgtiGenerator:
        """Train on labelled `dialogues`, with label n-grams of order `k`."""
        if k == 1:
            raise InputError("k must be at least 2 to model turn boundaries, not 1; increase k")
        corpus = TrainingCorpus(dialogues, categories)
        units_by_turn = list(map(_split_units, corpus.turns))
        units = list(chain.from_iterable(units_by_turn))
        unit_offsets = compute_offsets(list(map(len, units_by_turn)))
        annotations, symbols, symbol_ids = encode_symbols(units, corpus.mentions)
        starts_turn = np.isin(np.arange(len(units)), unit_offsets).tolist()
        has_span = [len(unit.segments) == 1 and unit.segments[0].span is not None for unit in units]
        unit_types, type_ids = assign_ids(
            zip(symbol_ids.tolist(), starts_turn, has_span, strict=True)
        )
        label_automaton, arc_types = _infer_label_automaton(
            type_ids, units, unit_offsets[corpus.dialogue_offsets], k
        )
        silent_type = len(symbols), False, False
        arc_columns = np.array([*unit_types, silent_type], np.int32)[arc_types]
        states = np.roll(
            np.arange(label_automaton.state_count, dtype=np.int32), label_automaton.start
        )
        automaton = NondeterministicAutomaton(
            sources=states[label_automaton.sources],
            targets=np.where(label_automaton.symbols == END, STOP, states[label_automaton.targets]),
            symbols=arc_columns[:, 0].copy(),
            probs=np.exp(label_automaton.log_probs),
            lengths=arc_columns[:, 1].copy(),
        )

        lexicon = group_by_role(chain.from_iterable(corpus.mentions.by_turn))
        spellings = corpus.mentions.tokens.spellings
        tokens, token_offsets = _encode_tokens(corpus.mentions, list(lexicon), units_by_turn)
        symbol_count = FIRST_SYMBOL + 2 * (len(spellings) + len(lexicon))
        transducer, start_states = _build_transducer(tokens, token_offsets, type_ids, symbol_count)
        word_cases = [None] * len(spellings) + [group[0].case for group in lexicon.values()]
        return cls(
            annotations=annotations,
            symbols=(*symbols, (0, ())),
            automaton=automaton,
            profile=corpus.profile,
            has_span=arc_columns[:, 2] > 0,
            transducer=transducer,
            start_states=start_states[arc_types],
            texts=(*spellings, *(mention.text for mention in chain(*lexicon.values()))),
            text_offsets=compute_offsets([1] * len(spellings) + list(map(len, lexicon.values()))),
            placeholders=tuple(role.partition(ROLE_SEPARATOR)[0] for role in lexicon),
            word_cases=collect_ints(annotations.cases.index(c) if c else -1 for c in word_cases),
        )

    def create_realiser(self, values: ValuesByCase) -> PathRealiser:
        return partial(self._realise_paths, values)

    def _realise_paths(
        self, values: ValuesByCase, arc_ids: Ints, offsets: Ints, random: np.random.Generator
    ) -> Iterator[Dialogue]:
        is_emitting = self.automaton.symbols[arc_ids] < len(self.symbols) - 1
        arc_ids, offsets = arc_ids[is_emitting], compute_offsets(is_emitting)[offsets]
        tokens, token_offsets = self.sample_tokens(self.start_states[arc_ids], random)
        word_ids, has_space = np.divmod(tokens - FIRST_SYMBOL, 2)
        text_ids = random.integers(self.text_offsets[word_ids], self.text_offsets[word_ids + 1])
        texts, case_ids = self._text_array[text_ids], self.word_cases[word_ids]
        dialogue_ids = compute_group_ids(offsets)[compute_group_ids(token_offsets)]
        for case, options in values.items():
            sample = build_object_array(options)[
                random.integers(len(options), size=len(offsets) - 1)
            ]
            has_case = case_ids == self.annotations.cases.index(case)
            texts[has_case] = sample[dialogue_ids[has_case]]

        # Each token becomes two pieces: the preceding space, if any, and its text.
        turn_starts = find_indices(self.automaton.lengths[arc_ids])
        arc_offsets = np.append(turn_starts, [len(arc_ids)])
        speaker_ids, segment_offsets, label_ids = self.gather_segments(arc_ids)
        first_tokens = token_offsets[turn_starts][compute_group_ids(arc_offsets)]
        bounds = 2 * (np.stack([token_offsets[:-1], token_offsets[1:]], 1) - first_tokens[:, None])
        bounds[:, 0] += bounds[:, 0] < bounds[:, 1]
        bounds[~self.has_span[arc_ids]] = NO_SPAN
        pieces = TurnPieces(
            speaker_ids=speaker_ids[turn_starts],
            piece_offsets=2 * token_offsets[arc_offsets],
            texts=np.stack([build_object_array(["", " "])[has_space], texts], 1).ravel(),
            case_ids=np.stack([np.full_like(case_ids, -1), case_ids], 1).ravel(),
            segment_offsets=segment_offsets[arc_offsets],
            label_ids=label_ids,
            segment_bounds=bounds[compute_group_ids(segment_offsets)],
        )
        return assemble_dialogues(pieces, self.annotations, np.searchsorted(turn_starts, offsets))

    def sample_tokens(self, start_states: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
        """Sample a path from each of `start_states`, and return the tokens and offsets."""
        samples = [
            self._walker.sample(
                int(state), int(count), int(random.integers(2**63)), MAX_UNIT_TOKENS
            )
            for state, count in zip(*np.unique(start_states, return_counts=True), strict=True)
        ]
        tokens, lengths = map(np.concatenate, zip(*samples, strict=True))
        ranks = np.argsort(np.argsort(start_states, kind="stable")).astype(np.int32)
        indices, offsets = gather_groups(compute_offsets(lengths), ranks)
        return tokens[indices], offsets

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.transducer)

    @cached_property
    def _text_array(self) -> Array:
        return build_object_array(self.texts)


def _split_units(turn: Turn) -> list[Turn]:
    """Return a copy of `turn` for each segment, if all have spans in one dimension.

    Otherwise returns one copy, with all segments and no spans.
    """
    dimensions = {segment.dimension for segment in turn.segments}
    if len(dimensions) != 1 or any(segment.span is None for segment in turn.segments):
        return [replace(turn, segments=[replace(segment, span=None) for segment in turn.segments])]
    segments = sorted(turn.segments, key=lambda segment: segment.span or ())
    return [replace(turn, segments=[segment]) for segment in segments]


def _infer_label_automaton(
    type_ids: Ints, units: list[Turn], offsets: Ints, k: int
) -> tuple[Automaton, Ints]:
    """Return the k-testable automaton of the labels, and the unit type that each arc starts, or -1.

    `offsets` groups `units` by dialogue. García and Vidal (1990), "Inference of k-testable
    languages in the strict sense and application to syntactic pattern recognition".
    """
    steps = [
        [(type_id, rank) for rank in range(len(unit.segments) or 1)]
        for type_id, unit in zip(type_ids.tolist(), units, strict=True)
    ]
    model = KTestable.infer((chain(*steps[a:b]) for a, b in pairwise(offsets.tolist())), k)
    symbol_types = [-1] * FIRST_SYMBOL + [-1 if rank else i for i, rank in model.table.symbols]
    return model.automaton, collect_ints(symbol_types)[model.automaton.symbols]


def _build_transducer(
    tokens: Ints, offsets: Ints, type_ids: Ints, symbol_count: int
) -> tuple[Automaton, Ints]:
    """Return the MGTI automaton projected onto its tokens, and the start state of each unit type.

    An extended symbol pairs a token with its unit's type. Each unit is prefixed with UNKNOWN,
    whose arc identifies the start state. The last start state is a dummy, for the type id -1.
    """
    tokens = np.insert(tokens, offsets[:-1], UNKNOWN)
    offsets = offsets + np.arange(len(offsets), dtype=np.int32)
    pairs = type_ids[compute_group_ids(offsets)].astype(np.int64) * symbol_count + tokens
    extended_symbols, extended_ids = np.unique(pairs, return_inverse=True)
    counts = NgramCounts(WORD_NGRAM_ORDER)
    counts.add_sequences(FIRST_SYMBOL + extended_ids.astype(np.int32), offsets)
    extended = counts.build_automaton(FIRST_SYMBOL + len(extended_symbols), None)
    symbols = collect_ints([END, UNKNOWN, *(extended_symbols % symbol_count)])[extended.symbols]
    is_token = symbols != UNKNOWN
    projected = replace(
        extended,
        symbol_count=symbol_count,
        offsets=compute_offsets(is_token)[extended.offsets],
        symbols=symbols[is_token],
        targets=extended.targets[is_token],
        log_probs=extended.log_probs[is_token],
    )
    return projected, np.pad(extended.targets[~is_token], (0, 1))


def _encode_tokens(
    mentions: MentionTable, roles: list[str], units_by_turn: list[list[Turn]]
) -> tuple[Ints, Ints]:
    """Return the transducer tokens of the units, and their offsets. A mention is one token."""
    tokens = mentions.tokens
    ids_by_role = {role: index for index, role in enumerate(roles, len(tokens.spellings))}
    placeholder_ids = collect_ints(
        ids_by_role[m.role] for m in chain.from_iterable(mentions.by_turn)
    )
    _, starts, stops = mentions.compute_token_ranges()
    word_ids, is_output = tokens.spelling_ids.copy(), ~mentions.compute_token_mask()
    word_ids[starts[starts < stops]] = placeholder_ids[starts < stops]
    is_output[starts[starts < stops]] = True
    is_same_turn = tokens.text_ids == np.roll(tokens.text_ids, 1)
    has_space = is_same_turn & (tokens.starts > np.roll(tokens.ends, 1))
    symbols = (FIRST_SYMBOL + 2 * word_ids + has_space)[is_output].astype(np.int32)

    spans = [
        [(unit.segments and unit.segments[0].span) or (0, len(unit.text)) for unit in units]
        for units in units_by_turn
    ]
    starts, stops = (compute_offsets(is_output)[i] for i in find_token_ranges(tokens, spans)[1:])
    return symbols[expand_ranges(starts, stops)[1]], compute_offsets(stops - starts)

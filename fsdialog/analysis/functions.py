"""Multifunctionality: the number of functions per turn, per segment and per discourse marker.

Bunt (2011), "Multifunctionality in Dialogue".
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from fsdialog.batch.dimensions import DimensionBatch
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.reporting.tables import Report, ReportTable
from fsdialog.schemes import Scheme
from fsdialog.schemes.entailment import Function, find_implied_functions
from fsdialog.text.tokens import tokenise_texts

MAX_MARKER_COUNT = 15
MAX_MARKER_WORDS = 2  # For automatically detected markers.
MAX_DISPLAYED_FUNCTIONS = 4


class CountingStrategy(Struct):
    """Mean function counts, cumulative over this strategy and all earlier ones."""

    name: str
    per_turn: float
    per_segment: float


class DiscourseMarker(Struct):
    words: str
    occurrences: int  # The number of segments that start with it.
    multifunctionality: float  # The mean number of dimensions in which it has a function.
    functions: dict[str, dict[str, int]]  # Counts by dimension and act, most frequent first.

    def format_functions(self) -> Iterator[str]:
        for dimension, counts in self.functions.items():
            items = [f"{act} {count:,}" for act, count in counts.items()][:MAX_DISPLAYED_FUNCTIONS]
            yield f"{dimension}: {', '.join(items)}{', ...' * (len(counts) > len(items))}"


class FunctionsReport(Report, kw_only=True):
    scheme: str
    turns: int
    functional_segments: int
    labels: int
    model_labels: int
    strategies: list[CountingStrategy]
    markers: list[DiscourseMarker]

    def build_sections(self) -> list[ReportTable | str]:
        strategy_rows = [
            (s.name, f"{s.per_turn:.2f}", f"{s.per_segment:.2f}") for s in self.strategies
        ]
        marker_rows = [
            (
                m.words,
                "\n".join(m.format_functions()),
                f"{m.occurrences:,}",
                f"{m.multifunctionality:.1f}",
            )
            for m in self.markers
        ]
        return [
            f"{self.labels:,} labels ({self.model_labels / self.labels:.0%} predicted) on "
            f"{self.functional_segments:,} functional segments, which start in {self.turns:,} "
            f"turns. Scheme: {self.scheme}.",
            ReportTable(
                "Functions at once", ("Counting", "Per turn", "Per segment"), strategy_rows
            ),
            ReportTable(
                "Discourse markers", ("Marker", "Functions", "Times", "At once"), marker_rows, 2
            ),
        ]


class _FunctionalSegment(NamedTuple):
    """A set of words, with the functions of all the segments that cover exactly those words."""

    first_word: int
    last_word: int
    word_count: int
    functions: list[Function]


def count_functions(
    dialogues: Sequence[Dialogue], scheme: Scheme, markers: Sequence[str]
) -> FunctionsReport:
    batch = DimensionBatch(dialogues)
    segments = _merge_dimensions(batch)
    if not segments:
        raise InputError(
            'the corpus has no labelled words in any dimension; set "dimension" on its segments'
        )
    turn_count = len(np.unique(batch.turn_ids[[segment.first_word for segment in segments]]))
    labelled = [s for cover in batch.dimensions.values() for s in cover.segments if s.act]
    return FunctionsReport(
        scheme=scheme.name,
        turns=turn_count,
        functional_segments=len(segments),
        labels=len(labelled),
        model_labels=sum([segment.is_predicted for segment in labelled]),
        strategies=[
            CountingStrategy(name, total / turn_count, total / len(segments))
            for name, total in _count_by_strategy(batch, segments, scheme)
        ],
        markers=_find_markers(batch, segments, markers),
    )


def _merge_dimensions(batch: DimensionBatch) -> list[_FunctionalSegment]:
    """Return the labelled segments of `batch` in text order, merging those with equal words."""
    functions_by_bounds: defaultdict[tuple[int, ...], list[Function]] = defaultdict(list)
    for dimension, cover in batch.dimensions.items():
        # For each segment: the start and stop word index of each of its runs, concatenated.
        bounds_by_segment: defaultdict[int, list[int]] = defaultdict(list)
        starts, stops = batch.find_runs(cover.segment_ids)
        for index, *run in np.transpose([cover.segment_ids[starts], starts, stops]).tolist():
            bounds_by_segment[index] += run
        for index, bounds in bounds_by_segment.items():
            if index >= 0 and (act := cover.segments[index].act):
                functions_by_bounds[tuple(bounds)].append((dimension, act))
    return [
        _FunctionalSegment(
            bounds[0], bounds[-1] - 1, sum(bounds[1::2]) - sum(bounds[::2]), functions
        )
        for bounds, functions in sorted(functions_by_bounds.items())
    ]


def _count_by_strategy(
    batch: DimensionBatch, segments: list[_FunctionalSegment], scheme: Scheme
) -> Iterator[tuple[str, int]]:
    """Yield (strategy name, function count of `segments`) for each strategy of `scheme`."""
    total = sum(len(segment.functions) for segment in segments)
    yield "as annotated", total

    # A turn has a default turn-management function unless its boundary segment has one annotated.
    default_count = 0
    for name, group, words, is_turn_start in (
        ("+ turn taking", "turnInitial", [s.first_word for s in segments], True),
        ("+ turn releasing", "turnFinal", [s.last_word for s in segments], False),
    ):
        if group in scheme.hierarchy:
            acts = scheme.expand_groups([group])
            ordered_words = sorted(words, reverse=is_turn_start)
            boundary_words = dict(
                zip(batch.turn_ids[ordered_words].tolist(), ordered_words, strict=True)
            )
            annotated_words = {
                word
                for word, segment in zip(words, segments, strict=True)
                if any(act in acts for _, act in segment.functions)
            }
            default_count += len(set(boundary_words.values()) - annotated_words)
            yield name, total + default_count

    find_implied = cache(partial(find_implied_functions, scheme))
    set_counts = Counter([frozenset(segment.functions) for segment in segments])
    names = "+ entailed in other dimensions", "+ inherited functions", "+ entailed in the dimension"
    for level, name in enumerate(names, 1):
        total = sum(
            count * len(functions.union(*(s for f in functions for s in find_implied(f)[:level])))
            for functions, count in set_counts.items()
        )
        yield name, total + default_count


def _find_markers(
    batch: DimensionBatch, segments: list[_FunctionalSegment], requested: Sequence[str]
) -> list[DiscourseMarker]:
    """Count the `requested` markers, or else the n-grams that most often form or start segments."""
    vocabulary = np.array(batch.tokens.words, object)
    words = tuple(vocabulary[batch.tokens.word_ids[batch.word_tokens]].tolist())

    def get_prefix(segment: _FunctionalSegment, length: int) -> tuple[str, ...]:
        return words[segment.first_word : segment.first_word + min(length, segment.word_count)]

    if requested:
        tokens = tokenise_texts(requested)
        word_ids = np.split(np.where(tokens.is_word, tokens.word_ids, -1), tokens.offsets[1:-1])
        ngrams = [tuple(tokens.words[word_id] for word_id in ids[ids >= 0]) for ids in word_ids]
    else:
        short_segments = [s for s in segments if s.last_word - s.first_word < MAX_MARKER_WORDS]
        counts = Counter([get_prefix(segment, MAX_MARKER_WORDS) for segment in short_segments])
        lengths = range(1, MAX_MARKER_WORDS + 1)
        prefix_counts = Counter(
            [get_prefix(s, n) for s in segments for n in lengths if n < s.word_count]
        )
        ranked = sorted(
            counts, key=lambda ngram: (-counts[ngram] * (1 + prefix_counts[ngram]), ngram)
        )
        ngrams = [n for n in ranked if counts[n] > 1 and len({*n}) == len(n)][:MAX_MARKER_COUNT]

    starts: dict[tuple[str, ...], set[int]] = {ngram: set() for ngram in ngrams if ngram}
    for length in set(map(len, starts)):
        for segment in segments:
            starts.get(get_prefix(segment, length), set()).add(segment.first_word)
    markers = [_summarise_marker(batch, " ".join(ngram), sorted(starts[ngram])) for ngram in starts]
    return sorted(markers, key=lambda marker: -marker.occurrences)


def _summarise_marker(batch: DimensionBatch, text: str, word_indices: list[int]) -> DiscourseMarker:
    functions = {}
    for dimension, cover in batch.dimensions.items():
        acts = [cover.segments[i].act for i in cover.segment_ids[word_indices].tolist() if i >= 0]
        if counts := Counter(filter(None, acts)):
            functions[dimension] = dict(counts.most_common())
    total = sum(sum(act_counts.values()) for act_counts in functions.values())
    return DiscourseMarker(text, len(word_indices), total / max(len(word_indices), 1), functions)

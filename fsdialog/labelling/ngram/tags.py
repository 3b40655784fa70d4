"""The tags of the n-gram labellers. A tag is a speaker's role with one label or a set of labels."""

from bisect import bisect_left, bisect_right
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import (
    Ints,
    collect_ints,
    compute_offsets,
    expand_ranges,
    fill_ranges,
    find_indices,
)
from fsdialog.automata import FIRST_SYMBOL
from fsdialog.batch.arcs import SPANLESS, Arcs
from fsdialog.batch.hashing import FeatureIndex, combine_hashes
from fsdialog.batch.tokens import TokenBatch
from fsdialog.batch.units import Units
from fsdialog.caching import cached_property
from fsdialog.corpus import Label
from fsdialog.errors import InputError
from fsdialog.modelfile import ModelComponent, require


class Tag(NamedTuple):
    role: int
    labels: tuple[Label, ...]


class TagSet(ModelComponent):
    """The sorted `tags`, in which each role and each (role, act) has a contiguous id range.

    `whole_turns` is set if most training labels were spanless. A turn is then one segment, whose
    tag has all the turn's labels.
    """

    tags: tuple[Tag, ...]
    whole_turns: bool

    def __post_init__(self) -> None:
        require(
            self.tags and all(t.labels for t in self.tags),
            f"tags has {len(self.tags)} entries, expected at least 1, each with non-empty labels",
        )
        require(
            list(self.tags) == sorted(self.tags),
            "TagSet.tags is unsorted, expected ascending (role, labels) order",
        )

    def __len__(self) -> int:
        return len(self.tags)

    @classmethod
    def fit(cls, units: Units, unit_roles: Ints) -> tuple[TagSet, Ints, Ints, Ints]:
        """Return the tag set of `units`, and each tagged span's start, stop and tag id."""
        whole_turns = len(units.batch.spanless_segments) > int(units.batch.has_act.sum())
        starts, stops, tags = _find_tagged_spans(units, unit_roles, whole_turns)
        if not tags:
            raise InputError(
                "the corpus has no labelled span with words, which n-gram methods require; "
                "add spans to the labels, or use --method crf"
            )
        tag_ids = {tag: index for index, tag in enumerate(sorted(set(tags)))}
        tag_set = cls(tags=tuple(tag_ids), whole_turns=whole_turns)
        return tag_set, starts, stops, collect_ints(map(tag_ids.__getitem__, tags))

    def encode_speaker_changes(self, units: Units, unit_roles: Ints) -> Ints:
        """Return the speaker-change symbol at each of `units`, or -1 if there is no change."""
        return np.where(units.new_speakers[:-1], FIRST_SYMBOL + len(self) + unit_roles, -1)

    def find_allowed_ranges(self, units: Units, unit_roles: Ints) -> tuple[Ints, Ints]:
        """Return the start and stop of the range of allowed tag ids for each of `units`."""
        starts, stops, tags = _find_tagged_spans(units, unit_roles, self.whole_turns)
        span_ids = fill_ranges(len(units), starts, stops, np.arange(len(tags), dtype=np.int32))
        role_tags = [Tag(role, ()) for role in range(unit_roles.max() + 1)]
        ranges = np.array([*map(cache(self._find_nearest_range), tags + role_tags)], np.int32)
        rows = np.where(span_ids >= 0, span_ids, len(tags) + unit_roles)
        return ranges[rows, 0], ranges[rows, 1]

    def _find_nearest_range(self, tag: Tag) -> tuple[int, int]:
        """Return the id range of `tag`, backing off to its (role, act), its role, then all tags."""
        for key in (
            lambda tag: tag,
            lambda tag: (tag.role, [label.act for label in tag.labels[:1]]),
            lambda tag: tag.role,
        ):
            start = bisect_left(self.tags, key(tag), key=key)
            stop = bisect_right(self.tags, key(tag), key=key)
            if start < stop:
                return start, stop
        return 0, len(self.tags)

    @cached_property
    def labels(self) -> list[Label]:
        return sorted({label for tag in self.tags for label in tag.labels})

    def convert_arcs(self, arcs: Arcs, lattice: Arcs, batch: TokenBatch) -> tuple[Arcs, Ints]:
        """Return `arcs` with indices into `labels` for tag ids, and their source arc indices.

        A label's probability is the sum over the tags in `lattice` that contain it on that span. A
        label set becomes spanless if it covers its turn, and otherwise its most probable label.
        """
        lattice, _ = self._expand_labels(lattice)
        arcs, source_ids = self._expand_labels(arcs)
        lattice_keys, keys = (combine_hashes(a.start, a.stop, a.label) for a in (lattice, arcs))
        index, rows = FeatureIndex.from_keys(lattice_keys)
        arcs = arcs._replace(
            probability=np.bincount(rows, lattice.probability)[index.look_up_rows(keys)]
        )
        if not self.whole_turns:
            return arcs, source_ids

        offsets = batch.tokens.offsets
        is_whole = (arcs.start == offsets[arcs.turn]) & (arcs.stop == offsets[arcs.turn + 1])
        is_whole &= batch.segment_ids[arcs.start] < 0
        arcs.start[is_whole] = arcs.stop[is_whole] = SPANLESS
        order = np.lexsort((-arcs.probability, source_ids))
        selected = np.union1d(find_indices(is_whole), order[np.diff(source_ids, prepend=-1) > 0])
        return arcs.take(selected), source_ids[selected]

    def _expand_labels(self, arcs: Arcs) -> tuple[Arcs, Ints]:
        label_ids, offsets = self._label_table
        source_ids, indices = expand_ranges(offsets[arcs.label], offsets[arcs.label + 1])
        return arcs.take(source_ids)._replace(label=label_ids[indices]), source_ids

    @cached_property
    def _label_table(self) -> tuple[Ints, Ints]:
        """The label ids of all tags, concatenated, and each tag's offset in them."""
        ids = {label: index for index, label in enumerate(self.labels)}
        sets = [tag.labels for tag in self.tags]
        return collect_ints(map(ids.__getitem__, chain(*sets))), compute_offsets([*map(len, sets)])


def _find_tagged_spans(
    units: Units, unit_roles: Ints, whole_turns: bool
) -> tuple[Ints, Ints, list[Tag]]:
    """Return the unit range and the tag of each labelled span, in order.

    A turn with only spanless labels is one span, if it has one label or `whole_turns` is set.
    """
    batch, offsets = units.batch, units.batch.tokens.offsets
    get_labels = cache(
        lambda act, frames, cases: (Label.from_names(act, frames, cases),) if act else ()
    )
    sets: list[tuple[Label, ...]] = [
        get_labels(s.act, s.frames, s.cases) for s in batch.given_segments
    ]
    turns = collect_ints(
        batch.spanless_segments.keys() - batch.tokens.text_ids[batch.given_starts].tolist()
    )
    for turn in turns.tolist():
        labels = {segment.label for segment in batch.spanless_segments[turn] if segment.label}
        sets.append(tuple(sorted(labels)) if whole_turns or len(labels) == 1 else ())
    starts = units.find_unit_indices(np.append(batch.given_starts, offsets[turns]))
    stops = units.find_unit_indices(np.append(batch.given_stops, offsets[turns + 1]))
    order = find_indices((starts < stops) & (collect_ints(map(len, sets)) > 0))
    order = order[np.argsort(starts[order])]
    roles, label_sets = unit_roles[starts[order]].tolist(), [sets[i] for i in order.tolist()]
    return starts[order], stops[order], [*map(cache(Tag), roles, label_sets, strict=True)]

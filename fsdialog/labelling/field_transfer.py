"""Transferring user fields from replaced segments to the predictions that replace them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from fsdialog.corpus import Segment, Turn
from fsdialog.formats.tables.columns import SOURCE_ROW

MERGED = "merged_segments"  # A prediction's list of the user fields of further replaced segments.
REPLACED = "replaced"  # A turn's list of the user fields of segments and values with no successor.
_USER_FIELDS = ("id", "links", "qualifiers", "more_spans", "extra")

UserFields = dict[str, Any]


def has_user_fields(turn: Turn) -> bool:
    """Return whether any segment or value of `turn` has a user field."""
    return any(map(_has_segment_fields, turn.segments)) or any(value.extra for value in turn.values)


def transfer_turn_fields(new: Turn, old: Turn, constrained: Turn) -> Turn:
    """Return `new` with the user fields of the segments and values of `old` that it replaces.

    `constrained` is `old` with only the annotation that labelling preserved.
    """
    values, extra, unmatched = [*new.values], new.extra or {}, []
    dimensionless = [segment for segment in new.segments if segment.dimension is None]
    if not _select_successors(transfer_segment_fields(dimensionless, old, constrained)):
        unmatched = [
            _build_record(s) for s in _select_replaced(old, constrained) if _has_segment_fields(s)
        ]
    # A table row that has no segment left is unlabelled text, so its cells become turn fields.
    if unmatched and not new.segments and SOURCE_ROW in unmatched[0].keys() - extra.keys():
        extra = {name: cell for name, cell in unmatched.pop(0).items() if name != "span"} | extra
    retained_ids = set(map(id, constrained.values))
    value_indices = {
        (v.case, v.span): index for index, v in enumerate(values) if id(v) not in retained_ids
    }
    for value in old.values:
        if value.extra and id(value) not in retained_ids:
            if (index := value_indices.pop((value.case, value.span), None)) is None:
                unmatched.append({"case": value.case, "span": value.span, **value.extra})
            else:
                values[index] = replace(values[index], extra=value.extra)
    return replace(new, values=values, extra=_append_records(extra, REPLACED, unmatched) or None)


def transfer_segment_fields(segments: list[Segment], old: Turn, constrained: Turn) -> list[Segment]:
    """Copy the user fields of each replaced segment to the prediction that overlaps it most.

    The replaced segments are those of `old` that are not in `constrained`. The predictions in
    `segments` are modified in place, and `segments` is returned.
    """
    replaced, successors = _select_replaced(old, constrained), _select_successors(segments)
    sources = list(filter(_has_segment_fields, replaced))
    if not (sources and successors):
        return segments

    find_successor, find_source = (
        _make_overlap_finder(group, len(old.text)) for group in (successors, replaced)
    )
    for source in sources:
        successor, _ = find_successor(source)
        if not _has_segment_fields(successor):
            for name, value in _get_user_fields(source).items():
                setattr(successor, name, value)
        elif _get_user_fields(source) != _get_user_fields(successor):
            successor.extra = _append_records(
                successor.extra or {}, MERGED, [_build_record(source)]
            )
    for successor in successors:
        if successor.extra is None:
            source, overlap = find_source(successor)
            if source.extra and overlap > 0:
                successor.extra = {
                    name: x for name, x in source.extra.items() if name != MERGED
                } or None
    return segments


def _select_replaced(old: Turn, constrained: Turn) -> list[Segment]:
    retained_spans = {(s.dimension, s.span) for s in constrained.segments if s.span}
    retained_ids = set(map(id, constrained.segments))
    return [
        s
        for s in old.segments
        if (s.dimension, s.span) not in retained_spans and id(s) not in retained_ids
    ]


def _select_successors(segments: list[Segment]) -> list[Segment]:
    return [s for s in segments if s.is_predicted and not s.fixed_span]


def _build_record(segment: Segment) -> UserFields:
    fields = {"span": segment.span, **_get_user_fields(segment)}
    extra = fields.pop("extra") or {}
    return {name: value for name, value in fields.items() if value not in (None, ())} | extra


def _append_records(extra: UserFields, name: str, records: list[UserFields]) -> UserFields:
    """Return `extra` with `records` appended to `extra[name]`, which may be a table cell's text."""
    if not records:
        return extra
    earlier = extra.get(name) or []
    return {**extra, name: [*(earlier if isinstance(earlier, list) else [earlier]), *records]}


def _make_overlap_finder(
    segments: list[Segment], text_length: int
) -> Callable[[Segment], tuple[Segment, int]]:
    """Return a function from a segment to the most overlapping of `segments` and the overlap.

    A gap is a negative overlap. Ties go to the most similar label, and then to the earliest. For a
    segment with no span, the most similar label comes first.
    """
    turn_span = 0, text_length
    ordered = sorted(segments, key=lambda segment: (segment.span or turn_span)[0])
    starts, ends = zip(*(segment.span or turn_span for segment in ordered), strict=True)
    max_ends = list(accumulate(ends, max))

    def find_closest(other: Segment) -> tuple[Segment, int]:
        start, end = other.span or turn_span
        low, high = max(bisect_left(max_ends, start) - 1, 0), bisect_right(starts, end) + 1

        def compute_rank(i: int) -> tuple[int, int, int, int]:
            similarity = (ordered[i].act == other.act) + (ordered[i].label == other.label)
            overlap = min(end, ends[i]) - max(start, starts[i])
            return 0 if other.span else similarity, overlap, similarity, -i

        _, overlap, _, negated_index = max(map(compute_rank, range(low, min(high, len(ordered)))))
        return ordered[-negated_index], overlap

    return find_closest


def _get_user_fields(segment: Segment) -> UserFields:
    return {name: getattr(segment, name) for name in _USER_FIELDS}


def _has_segment_fields(s: Segment) -> bool:
    return bool(s.extra or s.id is not None or s.links or s.qualifiers or s.more_spans)

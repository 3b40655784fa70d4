from hypothesis import given
from hypothesis import strategies as st

from fsdialog import Segment, Turn
from fsdialog.labelling.field_transfer import transfer_segment_fields

TEXT_LENGTH = 20
boundary_lists = st.lists(st.integers(0, TEXT_LENGTH), min_size=2, max_size=12).map(sorted)


@given(
    boundary_lists, st.tuples(st.integers(0, TEXT_LENGTH), st.integers(0, TEXT_LENGTH)).map(sorted)
)
def test_fields_transfer_to_the_prediction_with_maximum_overlap(cuts, span):
    spans = [(a, b) for a, b in zip(cuts[::2], cuts[1::2], strict=False) if a < b] or [(0, 1)]
    predictions = [Segment(other, "new", source="model") for other in spans]
    old = Turn("u", "x" * TEXT_LENGTH, [Segment(tuple(span), "old", id="s1")])
    [successor] = [
        s for s in transfer_segment_fields(predictions, old, Turn("u", old.text)) if s.id == "s1"
    ]
    assert successor.span == max(
        spans, key=lambda other: min(other[1], span[1]) - max(other[0], span[0])
    )


def test_spanless_segment_transfers_fields_to_the_same_act():
    old = Turn("u", "x" * TEXT_LENGTH, [Segment(None, "b", extra={"note": 1}), Segment(None, "a")])
    predictions = [Segment((0, 15), "a", source="model"), Segment((16, 20), "b", source="model")]
    assert [s.extra for s in transfer_segment_fields(predictions, old, Turn("u", old.text))] == [
        None,
        {"note": 1},
    ]


def test_merged_segments_field_preserves_table_cell_text():
    cell = '[{"note":"b"}]'
    segments = [Segment((0, 1), "a", extra={"merged_segments": cell}), Segment((1, 2), "a", id=7)]
    prediction = Segment((0, 2), "a", source="model")
    transfer_segment_fields([prediction], Turn("u", "xx", segments), Turn("u", "xx"))
    assert prediction.extra == {"merged_segments": [cell, {"span": (1, 2), "id": 7}]}

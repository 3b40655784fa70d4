"""Tests that the bundled rail corpus is well formed and satisfies its scheme."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

RAIL = Path(__file__).resolve().parents[1] / "corpora" / "rail"

BARE_ACTS = {"Opening", "Closing", "Undefined", "Not_understood", "Waiting", "Consult"}
ACTS = BARE_ACTS | {"Acceptance", "Rejection", "Question", "Confirmation", "Answer"}
FRAMES_AND_CASES = {
    "Arrival_time",
    "Departure_time",
    "Destination",
    "Fare",
    "Origin",
    "Service",
    "Stop_at",
    "Train_type",
    "Trip_type",
}
FRAMES = FRAMES_AND_CASES | {
    "Arrival_day",
    "Departure_day",
    "Return_arrival_time",
    "Return_departure_time",
    "Trip_time",
}
CASES = FRAMES_AND_CASES | {
    "Day",
    "Day_type",
    "Destination_station",
    "Number_trains",
    "Order_number",
    "Origin_station",
    "Trip_duration",
}


def read_records(name):
    lines = (RAIL / name).read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


TRAIN = read_records("train.jsonl")
DIALOGUES = TRAIN + read_records("unseen.jsonl")


def list_turns(dialogues=DIALOGUES):
    return [turn for dialogue in dialogues for turn in dialogue["turns"]]


def list_segments(dialogues=DIALOGUES):
    return [segment for turn in list_turns(dialogues) for segment in turn["segments"]]


def test_speakers_are_system_and_user():
    assert {turn["speaker"] for turn in list_turns()} == {"system", "user"}


@pytest.mark.parametrize("field", ["segments", "values"])
def test_spans_are_word_aligned_in_range_and_disjoint(field):
    for turn in list_turns():
        text = turn["text"]
        previous_end = 0
        for start, end in sorted(item["span"] for item in turn[field]):
            assert previous_end <= start < end <= len(text), text
            assert text[start:end] == text[start:end].strip(), text
            assert not text[start - 1 : start].isalnum(), text
            assert not text[end : end + 1].isalnum(), text
            previous_end = end


def test_segments_cover_the_text():
    for turn in list_turns():
        pieces = [turn["text"][slice(*segment["span"])] for segment in turn["segments"]]
        assert " ".join(pieces) == turn["text"]


def test_value_cases_match_their_segment_cases():
    for turn in list_turns():
        contained_count = 0
        for segment in turn["segments"]:
            start, end = segment["span"]
            contained_cases = [
                value["case"]
                for value in turn["values"]
                if start <= value["span"][0] and value["span"][1] <= end
            ]
            assert set(contained_cases) == set(segment.get("cases", [])), turn["text"]
            contained_count += len(contained_cases)
        assert contained_count == len(turn["values"]), turn["text"]


def test_labels_use_only_scheme_names():
    for segment in list_segments():
        assert segment["act"] in ACTS
        assert set(segment.get("frames", [])) <= FRAMES
        assert set(segment.get("cases", [])) <= CASES


def test_every_name_occurs_at_least_three_times_in_training():
    training = list_segments(TRAIN)
    acts = Counter(segment["act"] for segment in training)
    frames = Counter(frame for segment in training for frame in segment.get("frames", []))
    cases = Counter(case for segment in training for case in segment.get("cases", []))
    for counts, names in [(acts, ACTS), (frames, FRAMES), (cases, CASES)]:
        assert {name for name in names if counts[name] < 3} == set()


def test_label_levels_satisfy_the_act_rules():
    for turn in list_turns():
        for segment in turn["segments"]:
            act, text = segment["act"], turn["text"]
            if act in BARE_ACTS:
                assert not segment.get("frames"), text
            elif act != "Rejection":  # What a rejection refers to may be unclear.
                assert segment.get("frames"), text
            if act in BARE_ACTS or act == "Rejection":
                assert not segment.get("cases"), text
            if act == "Confirmation":
                assert segment.get("cases"), text


def test_undefined_segments_are_whole_turns():
    for turn in list_turns():
        acts = [segment["act"] for segment in turn["segments"]]
        assert "Undefined" not in acts or len(acts) == 1, turn["text"]


def test_acceptances_and_rejections_use_the_confirmed_frames():
    for dialogue in DIALOGUES:
        for previous_turn, turn in pairwise(dialogue["turns"]):
            confirmations = [s for s in previous_turn["segments"] if s["act"] == "Confirmation"]
            frames = {frame for segment in confirmations for frame in segment["frames"]}
            for segment in turn["segments"]:
                if segment["act"] == "Acceptance":
                    assert set(segment["frames"]) == frames, turn["text"]
                elif segment["act"] == "Rejection":
                    assert confirmations, turn["text"]
                    assert set(segment.get("frames", [])) <= frames, turn["text"]


def test_few_questions_fill_their_queried_frame():
    questions = [segment for segment in list_segments() if segment["act"] == "Question"]
    self_answering = [q for q in questions if set(q["frames"]) & set(q.get("cases", []))]
    assert len(self_answering) < len(questions) / 5


def test_dialogues_are_unique():
    ids = {dialogue["id"] for dialogue in DIALOGUES}
    texts = {tuple(turn["text"] for turn in dialogue["turns"]) for dialogue in DIALOGUES}
    assert len(ids) == len(texts) == len(DIALOGUES)

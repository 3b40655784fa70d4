"""Tests of the review server's HTTP API, with saving and retraining invoked explicitly."""

import json
import os
from contextlib import closing

import pytest

import fsdialog
from fsdialog.corpus import Turn
from fsdialog.corpus.views import hide_labels
from fsdialog.errors import InputError
from fsdialog.review.app import create_app
from fsdialog.review.assistant import Assistant
from fsdialog.review.queue import ReviewQueue
from fsdialog.review.session import Session
from fsdialog.review.store import Store, resolve_working_file
from fsdialog.review.worker import BackgroundWorker
from fsdialog.schemes import load_scheme

ORIGIN = "http://127.0.0.1:8000"
TOKEN = "token"
CALLS = {"a": ["Hello there.", "Yes.", "To York?", "Yes."], "b": ["Goodbye."]}


class Review:
    def __init__(self, path, model=None, scheme=None):
        self.path = path
        self.session = Session(Store(path), Assistant(model, threads=1))
        self.session.predict_labels(retrain=False)
        self.worker = BackgroundWorker(self.session)
        self.client = create_app(self.worker, scheme, 8000, TOKEN).test_client()

    def post_request(self, name, **body):
        return self.client.post(f"/{TOKEN}/api/{name}", json=body, base_url=ORIGIN)

    def get_focus(self, turn=None):
        focus = self.post_request("look", turn=turn).json["focus"]
        return focus | next(t for t in focus["turns"] if t["number"] == focus["number"])

    def change_segments(self, turn, segments, version=None):
        version = version or self.get_focus(turn)["version"]
        return self.post_request("change", turn=turn, version=version, segments=segments)

    def label_turn(self, turn, act):
        response = self.change_segments(
            turn, [{"span": [0, len(self.get_focus(turn)["text"])], "act": act}]
        )
        assert response.status_code == 200
        return response.json["edit"]

    def sync_file(self):
        self.worker.sync()  # After an external change, the first call only reloads.
        self.worker.sync()
        return read_acts(self.path)

    def restart_server(self):
        """Close the store without saving, as after SIGKILL, and return a new `Review`."""
        self.session.store.close()
        return Review(self.path)


def read_turns(path):
    return [turn for dialogue in fsdialog.read(path) for turn in dialogue.turns]


def read_acts(path):
    return [" ".join(s.act or "?" for s in t.segments if not s.source) for t in read_turns(path)]


def make_prediction(span, act, confidence, **fields):
    return {"span": span, "act": act, "source": "model", "confidence": confidence, **fields}


def test_edit_is_fsynced_before_the_response_and_survives_sigkill(write_corpus, monkeypatch):
    review, synced = Review(write_corpus(CALLS)), []
    journal = review.session.store.journal.path
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: synced.append(journal.read_text()))
        review.label_turn(1, "Accept")
    assert "Accept" in synced[0]
    assert read_acts(review.path) == [""] * 5
    assert review.restart_server().sync_file() == ["", "Accept", "", "", ""]


def test_edit_is_rejected_if_the_journal_is_unwritable(write_corpus):
    review = Review(write_corpus(CALLS))
    journal = review.session.store.journal.path
    journal.unlink()
    journal.mkdir()
    response = review.change_segments(1, [{"span": [0, 4], "act": "Accept"}])
    assert "cannot be written" in response.json["error"]
    assert review.get_focus(1)["open"]


def test_truncated_journal_entry_does_not_corrupt_others(write_corpus):
    review = Review(write_corpus(CALLS))
    review.label_turn(0, "Greet")
    with review.session.store.journal.path.open("ab") as journal:
        journal.write(b'\n{"type":"edit","dialogue":"\xc3')
    review = review.restart_server()
    review.label_turn(4, "Close")
    assert review.restart_server().sync_file() == ["Greet", "", "", "", "Close"]


def test_undo_and_redo_are_saved_after_a_restart(write_corpus):
    review = Review(write_corpus({"a": [("Yes.", "Accept")]}))
    edit = review.label_turn(0, "Answer")
    assert review.sync_file() == ["Answer"]
    undone = review.post_request("undo", edit=edit).json["edit"]
    review = review.restart_server()
    assert review.sync_file() == ["Accept"]
    assert review.post_request("undo", edit=edit).status_code == 400
    review.post_request("undo", edit=undone)
    assert review.sync_file() == ["Answer"]


def test_edit_with_a_stale_version_is_rejected(write_corpus):
    review = Review(write_corpus(CALLS))
    stale_version = review.get_focus(1)["version"]
    review.label_turn(1, "Accept")
    assert (
        review.change_segments(1, [{"span": [0, 4], "act": "Answer"}], stale_version).status_code
        == 409
    )
    assert review.sync_file()[1] == "Accept"


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_second_server_reports_the_address_of_the_first(write_corpus, tmp_path):
    review = Review(write_corpus(CALLS))
    review.session.store.address = ORIGIN
    (tmp_path / "link.jsonl").symlink_to(review.path)
    with pytest.raises(fsdialog.InputError, match=f"already being reviewed at {ORIGIN}"):
        Store(tmp_path / "link.jsonl")


@pytest.mark.parametrize("was_saved", [False, True])
@pytest.mark.parametrize(
    ("external_corpus", "expected"),
    [
        ({"new": [("Hi.", "Greet")], **CALLS}, ["Greet", "", "", "", "Accept", ""]),
        ({"b": CALLS["b"], "renamed": CALLS["a"]}, ["", "", "", "", "Accept"]),
        ({"a": ["Hi.", "Oh.", *CALLS["a"]]}, ["", "", "", "", "", "Accept"]),
        ({"a": [("Hullo.", "Greet"), *CALLS["a"][1:]]}, ["Greet", "", "", "Accept"]),
    ],
)
def test_external_change_is_merged_with_an_edit(write_corpus, was_saved, external_corpus, expected):
    review = Review(write_corpus(CALLS))
    review.label_turn(3, "Accept")
    if was_saved:
        review.sync_file()
    write_corpus(external_corpus)
    assert review.sync_file() == expected


def test_concurrent_external_change_is_not_overwritten(write_corpus):
    review = Review(write_corpus(CALLS))
    review.label_turn(0, "Greet")
    write_corpus({**CALLS, "c": [("Hm.", "Think")]})
    review.session.save()
    assert review.sync_file() == ["Greet", "", "", "", "", "Think"]


def test_conflicting_turn_is_queued_first_with_both_labels(write_corpus):
    review = Review(write_corpus(CALLS))
    review.label_turn(4, "Close")
    write_corpus({**CALLS, "b": [("Goodbye.", "Leave")]})
    assert review.sync_file()[4] == "Leave"
    review.label_turn(1, "Accept")
    review.sync_file()
    review = review.restart_server()
    focus = review.get_focus()
    assert (focus["number"], focus["contested"]) == (4, True)
    assert focus["alternatives"][0]["segments"][0]["act"] == "Close"
    review.label_turn(4, "Leave")
    assert review.restart_server().get_focus()["number"] == 0


def test_later_external_correction_is_preserved(write_corpus):
    review = Review(write_corpus(CALLS))
    review.label_turn(4, "Close")
    review.sync_file()
    write_corpus({**CALLS, "b": [("Goodbye.", "Leave")]})
    assert review.restart_server().sync_file()[4] == "Leave"


def test_orphaned_edit_is_reported_and_preserved(write_corpus):
    review = Review(write_corpus(CALLS))
    review.label_turn(4, "Close")
    write_corpus({**CALLS, "b": ["Good buy."]})
    assert review.sync_file()[4] == ""
    assert review.post_request("look").json["status"]["homeless"] == ["b, turn 1: Goodbye. → Close"]
    write_corpus(CALLS)
    assert review.sync_file()[4] == "Close"


def test_invalid_file_is_not_overwritten_until_it_is_repaired(write_corpus):
    review = Review(write_corpus(CALLS))
    review.path.write_text('{"id": "half')
    review.label_turn(0, "Greet")
    review.worker.sync()
    review.worker.stop()
    assert review.path.read_text() == '{"id": "half'
    assert "line 1" in review.post_request("look").json["status"]["fileProblem"]
    write_corpus(CALLS)
    assert review.sync_file()[0] == "Greet"


def test_duplicate_dialogues_are_edited_separately(write_corpus):
    path = write_corpus({"a": ["Yes."]})
    path.write_text(path.read_text() * 3)
    review = Review(path)
    review.label_turn(1, "Accept")
    assert review.restart_server().sync_file() == ["", "Accept", ""]


def test_correcting_one_segment_preserves_the_other_prediction(write_corpus):
    predictions = [make_prediction([0, 3], "Accept", 0.4), make_prediction([4, 11], "Answer", 0.9)]
    review = Review(write_corpus({"a": [{"text": "No, Friday.", "segments": predictions}]}))
    review.change_segments(
        0, [{"span": [0, 3], "act": "Reject"}, review.get_focus(0)["segments"][1]]
    )
    review.sync_file()
    first, second = read_turns(review.path)[0].segments
    assert (first.act, first.source, first.confidence) == ("Reject", None, None)
    assert (second.source, second.confidence, second.fixed_span) == ("model", 0.9, False)
    assert review.post_request("look").json["status"]["left"] == 1


def test_merging_preserves_user_fields_and_other_dimensions(write_corpus):
    gesture = {"span": [0, 3], "act": "Nod", "dimension": "gesture"}
    segments = [
        make_prediction([0, 3], "A", 0.5, id=1, note="x"),
        make_prediction([4, 11], "B", 0.5, note="y"),
        gesture,
    ]
    turn = {"text": "No, Friday.", "segments": segments, "mood": "calm"}
    review = Review(write_corpus({"a": [turn]}))
    review.label_turn(0, "Answer")
    review.sync_file()
    merged = {"span": [0, 11], "act": "Answer", "id": 1, "note": "x"}
    merged["merged_segments"] = [{"span": [4, 11], "note": "y"}]
    written = json.loads(review.path.read_text())["turns"][0]
    assert (written["segments"], written["mood"]) == ([merged, gesture], "calm")


@pytest.mark.parametrize(
    "segments",
    [
        [{"span": [0, 99], "act": "A"}],
        [{"span": [0, 3], "act": "A"}, {"span": [2, 4], "act": "B"}],
        [{"span": [0, 4], "act": " "}],
        [{"span": "all"}],
        [],
    ],
)
def test_invalid_edit_is_rejected(write_corpus, segments):
    review = Review(write_corpus(CALLS))
    assert review.change_segments(1, segments).status_code == 400
    assert not review.session.store.journal.edits


@pytest.mark.parametrize(
    "headers",
    [{"Host": "other.test:8000"}, {"Origin": "http://other.test"}, {"Origin": "null"}],
)
def test_foreign_host_and_origin_headers_are_rejected(write_corpus, headers):
    client = Review(write_corpus(CALLS)).client
    assert client.get(f"/{TOKEN}/", base_url=ORIGIN, headers=headers).status_code == 403
    assert (
        client.post(f"/{TOKEN}/api/look", json={}, base_url=ORIGIN, headers=headers).status_code
        == 403
    )
    assert client.post(f"/{TOKEN}/api/look", data="{}", base_url=ORIGIN).status_code == 415


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl.gz"])
def test_other_formats_are_corrected_in_place_with_a_backup(write_corpus, tmp_path, extension):
    path = tmp_path / f"sheet.{extension}"
    predicted_turn = {"text": "Bye.", "segments": [make_prediction([0, 4], "Close", 0.5)]}
    fsdialog.write(fsdialog.read(write_corpus({1: ["No, Friday.", predicted_turn]})), path)
    original, review = path.read_bytes(), Review(resolve_working_file([path], None, {}))
    review.change_segments(
        0, [{"span": [0, 3], "act": "Reject", "cases": ["Day"]}, {"span": [4, 11]}]
    )
    assert review.sync_file() == ["Reject ?", ""]
    review = review.restart_server()
    assert not review.session.displaced_edits and review.session.is_saved
    review.label_turn(1, "Close")
    assert review.sync_file() == ["Reject ?", "Close"]
    assert [file.read_bytes() for file in review.session.store.directory.glob("*.bak")] == [
        original
    ]


def test_transcript_review_requires_and_resumes_output_file(tmp_path):
    transcript, output = tmp_path / "call.txt", tmp_path / "out.jsonl"
    transcript.write_text("A: Hello.\nB: Yes.\n")
    with pytest.raises(fsdialog.InputError, match=r"-o reviewed\.jsonl"):
        resolve_working_file([transcript], None, {})
    with closing(Store(output)) as store:
        store.initialise_from(list(fsdialog.read(transcript)))
    review = Review(output)
    review.label_turn(0, "Greet")
    review.sync_file()
    review.session.store.initialise_from(list(fsdialog.read(transcript)))
    assert read_acts(output) == ["Greet", ""]
    with pytest.raises(fsdialog.InputError, match="another corpus"):
        review.session.store.initialise_from([fsdialog.Dialogue("x", [Turn("A", "Other words.")])])


def test_queue_ranks_by_error_probability_and_defers_duplicates_and_skips():
    def make_turn(text, confidence):
        source = None if confidence is None else "model"
        return Turn("A", text, [fsdialog.Segment((0, 1), "Act", (), (), source, confidence)])

    queue = ReviewQueue(
        [
            make_turn("a", 0.9),
            make_turn("b", 0.2),
            make_turn("b", 0.2),
            make_turn("c", 0.5),
            make_turn("d", None),
        ]
    )
    assert queue.list_least_confident(9) == [1, 3, 2, 0]
    assert queue.list_least_confident(2, skipped=[1]) == [3, 2]
    assert queue.list_in_file_order(3, after=2) == [3, 0, 1]


def test_scheme_provides_names_descriptions_and_violations(write_corpus):
    scheme = load_scheme("basurde")
    review = Review(write_corpus({"a": [("Hm.", "Mumble")]}), scheme=scheme)
    names = dict(review.post_request("look").json["names"]["act"])
    assert names == {"Mumble": "Not in the scheme", **scheme.acts}
    assert "no act 'Mumble'" in review.post_request("look").json["breaches"][0]


def test_retraining_on_one_correction_preserves_initial_predictions(rail, tmp_path):
    gold, path = list(fsdialog.read(rail / "train.jsonl")), tmp_path / "raw.jsonl"
    fsdialog.write(map(hide_labels, gold[20:32]), path)
    review = Review(path, fsdialog.train(gold[:20], threads=1))

    def list_displayed_turns():
        return [
            [s.act for s in review.session.get_displayed_turn(n).segments] for n in range(1, 100)
        ]

    before = list_displayed_turns()
    review.label_turn(0, "Opening")
    review.session.predict_labels(retrain=True)
    assert sum(old == new for old, new in zip(before, list_displayed_turns(), strict=True)) > 80
    review.sync_file()
    assert sum(len(turn.segments) for turn in read_turns(path)) == 1


def test_prediction_does_not_reopen_a_reviewed_turn(write_corpus):
    partly_labelled_turn = {"text": "Yes. ...", "segments": [{"span": [0, 4], "act": "Accept"}]}
    review = Review(write_corpus({"a": [partly_labelled_turn, ("Bye.", "Close"), "Yes."]}))
    review.session.predict_labels(retrain=True)
    assert review.session.queue.list_least_confident(9) == [2]


def test_spanless_corpus_gets_spanless_predictions(write_corpus):
    labelled_turns = [{"text": text, "segments": [{"act": text}]} for text in ("Yes", "No")]
    review = Review(write_corpus({"a": labelled_turns, "b": ["Yes", "No"]}))
    review.session.predict_labels(retrain=True)
    assert [(s["span"], s["guess"]) for s in review.get_focus(2)["segments"]] == [(None, True)]


def test_irrelevant_reading_options_allow_in_place_review(tmp_path):
    source_path, converted_path = tmp_path / "theirs.csv", tmp_path / "ours.csv"
    source_path.write_text("Ref,speaker,text\n1,U,No.\n2,U,Yes.\n")
    options = {"columns": {"dialogue": "Ref"}}
    fsdialog.convert(source_path, converted_path, **options)
    assert resolve_working_file([converted_path], None, options) == converted_path
    with pytest.raises(InputError, match="needs options"):
        resolve_working_file([source_path], None, options)


def test_search_ignores_case_and_accents(write_corpus):
    review = Review(write_corpus({"a": ["El lunes.", "El Miércoles."]}))
    for query in "miercoles", "MIÉRCOLES":
        assert [
            m["number"] for m in review.post_request("search", query=query).json["matches"]
        ] == [1]


@pytest.mark.parametrize("prefix", ["", "/wrong", "/toke", "/tokené", "/wrong/token"])
def test_requests_without_token_are_rejected(write_corpus, prefix):
    client = Review(write_corpus(CALLS)).client
    assert client.get(f"/{TOKEN}/api/status", base_url=ORIGIN).status_code == 200
    for path in "/", "/main.js", "/api/status":
        assert client.get(prefix + path, base_url=ORIGIN).status_code == 403
    assert client.post(f"{prefix}/api/look", json={}, base_url=ORIGIN).status_code == 403


def test_retraining_never_passes_a_prediction_as_a_manual_label(rail, monkeypatch):
    dialogues = list(fsdialog.read(rail / "train.jsonl"))
    model, training_data = fsdialog.train(dialogues[:6]), []
    monkeypatch.setattr(
        "fsdialog.review.assistant.train", lambda corpus, **_: training_data.extend(corpus) or model
    )
    Assistant(model, threads=1).retrain([dialogues[6], hide_labels(dialogues[7])])
    segments = [segment for turn in training_data[1].turns for segment in turn.segments]
    assert any(s.is_gold for s in segments) and not any(s.is_manual for s in segments)


def test_confidence_cap_does_not_rank_certain_turns_above_uncertain_duplicates():
    def make_turn(text, confidence):
        return Turn("A", text, [fsdialog.Segment((0, 1), "X", (), (), "model", confidence)])

    turns = [make_turn("certain", 0.95), *(make_turn("yes", 0.8) for _ in range(9))]
    assert ReviewQueue(turns).list_least_confident(10)[-1] == 0

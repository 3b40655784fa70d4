import csv
import tarfile

import pytest
from corpus_strategies import corpora, turns
from functional_examples import EXAMPLES, TABLE_4, describe_segments, generate_annotations
from hypothesis import Phase, assume, given, settings
from msgspec.structs import replace

import fsdialog
from fsdialog import InputError


def round_trip_dialogue(dialogue, path):
    fsdialog.write([dialogue], path)
    [restored] = fsdialog.read(path)
    return restored


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("diaml")


@pytest.fixture(scope="module")
def dialogbank(shared, directory):
    with tarfile.open(shared("corpora/dialogbank.tar.xz")) as archive:
        archive.extractall(directory / "bank", filter="data")
    return {path.name: path for path in (directory / "bank").rglob("*.*")}


@pytest.mark.parametrize("extension", ["diaml", "jsonl", "csv", "xlsx"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.id)
def test_published_examples_round_trip_in_each_format(example, extension, tmp_path):
    assert describe_segments(
        round_trip_dialogue(example, tmp_path / f"a.{extension}")
    ) == describe_segments(example)


@given(generate_annotations())
def test_discontinuous_spans_round_trip_without_extension_fields(directory, annotated):
    assert round_trip_dialogue(annotated, directory / "a.diaml") == annotated
    assert (directory / "a.diaml").read_text().count("fsdialog:fields") == 1  # The dialogue's id.


@settings(phases=[Phase.generate])
@given(corpora(turns()))
def test_diaml_preserves_all_segment_fields(directory, corpus):
    dialogue = corpus[0]
    assume("\\x01" not in repr(dialogue))
    restored = round_trip_dialogue(dialogue, directory / "b.diaml")
    for turn, other in zip(dialogue.turns, restored.turns, strict=True):
        empty_lists = {"segments": [], "words": [], "values": [], "alternatives": []}
        assert replace(turn, **empty_lists) == replace(other, **empty_lists)
        assert sorted(map(repr, turn.segments)) == sorted(map(repr, other.segments))
    assert (restored.id, restored.extra) == (dialogue.id, dialogue.extra)


def test_dialogbank_xml_loads_and_round_trips(dialogbank, tmp_path):
    dialogues = list(fsdialog.read([p for name, p in dialogbank.items() if name.endswith("diaml")]))
    assert sum(len(turn.segments) for d in dialogues for turn in d.turns) == 551
    for dialogue in dialogues:
        assert round_trip_dialogue(dialogue, tmp_path / "a.diaml") == dialogue
        assert round_trip_dialogue(dialogue, tmp_path / "a.jsonl") == dialogue


def test_dialogbank_sheets_match_its_xml(dialogbank):
    def read_acts(name):
        [dialogue] = fsdialog.read(dialogbank[name])
        return sorted(
            (d, act, words.replace("'", "")) for d, act, words in describe_segments(dialogue)
        )

    xml = read_acts("q1ec6_corrected.diaml")
    assert read_acts("q1ec6_DiAML-MultiTab.xlsx") == read_acts("q1ec6_DiAML-TabSW.xlsx") == xml
    for dialogue in fsdialog.read([p for name, p in dialogbank.items() if name.endswith("xlsx")]):
        assert all(segment.span for turn in dialogue.turns for segment in turn.segments)


TRACKS = """<TEI xmlns="http://www.tei-c.org/ns/1.0">
<particDescr xml:id="p1">guide</particDescr><particDescr xml:id="p2"/>
<timeline unit="ms"><when xml:id="t0" absolute="00:00:00"/>
<when xml:id="t1" interval="1000" since="#t0"/><when xml:id="t2" interval="1000" since="#t1"/>
<when xml:id="t3" interval="3000" since="#t0"/></timeline>
<u who="#p1"><w xml:id="w1" start="#t0" end="#t1">turn</w>
<w xml:id="w2" start="#t1" end="#t2">SIL</w>
<w xml:id="w3" start="#t2" end="#t3">left</w></u>
<u who="p2" xml:id="u2"><w start="#t1" end="#t2">yes</w></u>
<spanGrp xml:id="g1"><span from="#w1" to="#w3"/></spanGrp>
<fs xml:id="fs1"><f name="verbalComponent" fVal="#g1"/></fs>
<diaml xmlns="http://www.iso.org/diaml">
<dialogueAct xml:id="da1" target="#fs1" sender="#p1" addresse="#p2" dimension="task"
 communicativeFunction="instruct" certainty="uncertain"/>
<dialogueAct xml:id="da2" target="#u2" sender="#p2" dimension="socialObligationManagement"
 feedbackDependence="#w1" functionalDependenceTo="#da1"/>
<rhetoricalLink dact="#da2" rhetoAntecedent="#da1" rhetoRel="cause"/></diaml></TEI>"""


def test_speakers_tracks_are_interleaved_by_time(tmp_path):
    (tmp_path / "a.diaml").write_text(TRACKS)
    [dialogue] = fsdialog.read(tmp_path / "a.diaml")
    utterances = [(turn.speaker, turn.text, turn.start) for turn in dialogue.turns]
    assert utterances == [("guide", "turn", 0), ("p2", "yes", 1), ("guide", "left", 2)]
    [first], [second], [] = (turn.segments for turn in dialogue.turns)
    assert (first.span, first.more_spans) == ((0, 4), ((2, 0, 4),))
    assert (first.qualifiers, first.extra) == ({"certainty": "uncertain"}, {"addressee": "p2"})
    assert (second.act, second.dimension) == (None, "socialObligationsManagement")
    assert second.links == [
        {"type": "functional", "to": "da1"},
        {"type": "feedback", "spans": [[0, 0, 4]]},
        {"type": "rhetorical", "to": "da1", "relation": "cause"},
    ]
    assert round_trip_dialogue(dialogue, tmp_path / "b.diaml") == dialogue


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('target="#fs1"', 'target="#gone"', r"line \d+: the act's target '#gone' has no words"),
        ('interval="3000"', 'interval="soon"', "line 5: the interval 'soon' is not a number"),
        ('1000" since="#t0"', '1000" since="#t2"', "cyclic reference"),
        (TRACKS, "<diaml/>", "has no <u> element"),
    ],
)
def test_invalid_xml_error_names_the_cause(old, new, message, tmp_path):
    (tmp_path / "a.diaml").write_text(TRACKS.replace(old, new))
    with pytest.raises(InputError, match=message):
        list(fsdialog.read(tmp_path / "a.diaml"))


TABSW = """A title
Markables\tDa-ID\tDialogue acts\tSender\tAddressee\tFS text\tTurn transcription
fs1\tda1\tTa:inform [uncertain]\tA\tB\tit is near the bank\t{F Uh, } it is, {F uh, } near --
fs2\tda2; da3\tTiM:stalling;TuM:turnKeep\tA\tB\tuh\t
fs3\tda4\tAutoF:autoPositive (Fe: da1)\tB\tA\tmhm\tMhm. /
\t\t\tA\tB\t\t-- the bank. /
fs4\tda5\tTa:inform {Cause:Reason da1, da 4}\tA\tB\tso we\t{C So } we /
fs5\tda6\tTiM:stalling\tA\tB\tum\t{F um } walk theirs.
"""


def test_sheet_segments_align_to_their_turns(tmp_path):
    (tmp_path / "a.tsv").write_text(TABSW)
    [dialogue] = fsdialog.read(tmp_path / "a.tsv")
    assert [turn.text for turn in dialogue.turns][:2] == ["Uh, it is, uh, near", "Mhm."]
    by_id = {s.id: s for turn in dialogue.turns for s in turn.segments}
    assert (by_id["da1"].span, by_id["da1"].more_spans) == ((4, 10), ((0, 15, 19), (2, 0, 9)))
    assert by_id["da1"].qualifiers == {"certainty": "uncertain"}
    assert by_id["da2"].span == by_id["da3"].span == (11, 14)
    assert by_id["da4"].links == [{"type": "feedback", "to": "da1"}]
    assert [link["to"] for link in by_id["da5"].links] == ["da1", "da4"]


def test_sheet_segment_may_start_in_the_previous_row(tmp_path):
    (tmp_path / "a.tsv").write_text(TABSW + "fs6\tda7\tTa:suggest\tA\tB\twalk their now\tnow\n")
    [dialogue] = fsdialog.read(tmp_path / "a.tsv")
    assert ("task", "inform", "So we") in describe_segments(dialogue)
    assert ("task", "suggest", "walk theirs. now") in describe_segments(dialogue)


def test_bio_table_matches_the_published_example(tmp_path):
    fsdialog.write([TABLE_4], tmp_path / "a.bio")
    with (tmp_path / "a.bio").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))

    def join_column(name):
        return " ".join(row[name] for row in rows)

    assert join_column("speaker") == "B B B B B B B D B B"
    assert join_column("token") == "it has to look you know cool mmhmm and gimmicky"
    assert join_column("task") == "B I I I O O I O I E"
    assert join_column("autoFeedback") == "O O O O O O O BE O O"
    assert join_column("alloFeedback") == "O O O O B E O O O O"
    assert join_column("turnManagement") == "O O O O O O O O BE O"
    assert rows[6]["task:act"] == "inform"


SWITCHBOARD = """conversation_no,transcript_index,act_tag,caller,text
1,0,sd,A,"{F Uh, } [ we had, + {F um, } we have ] a dog <laughter> --"
1,1,b,B,{F Oh. } /
1,2,x,B,<Noise>.
1,3,+,A,"-- [ and, + ] at home. /"
"""


def test_conversation_without_markup_is_unlabelled(tmp_path):
    (tmp_path / "a.utt.csv").write_text(SWITCHBOARD.replace("{F ", "{"))
    [dialogue] = fsdialog.read(tmp_path / "a.utt.csv", format="swda-dimensions")
    assert dialogue.turns and not describe_segments(dialogue)


def test_dimension_column_is_read_if_builtin_or_mapped(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text("speaker,text,Dim,act\nA,uh,time,stalling\nA,go left,task,instruct\n")
    [dialogue] = fsdialog.read(table, columns={"dimension": "Dim"})
    assert describe_segments(dialogue) == [
        ("task", "instruct", "go left"),
        ("time", "stalling", "uh"),
    ]
    fsdialog.write([dialogue], table)
    table.write_text(table.read_text().replace(",time,", ",turn,"))
    assert ("turn", "stalling", "uh") in describe_segments(*fsdialog.read(table))


def test_switchboard_markup_maps_to_dimensions(tmp_path):
    (tmp_path / "a.utt.csv").write_text(SWITCHBOARD)
    [dialogue] = fsdialog.read(tmp_path / "a.utt.csv", format="swda-dimensions")
    assert dialogue.turns[0].text == "Uh, we had, um, we have a dog"
    assert describe_segments(dialogue) == [
        ("autoFeedback", "autoPositive", "Oh."),
        ("ownCommunicationManagement", "retraction", "and,"),
        ("ownCommunicationManagement", "selfCorrection", "we had, we have"),
        ("task", "inform", "we have a dog at home."),
        ("timeManagement", "stalling", "Uh,"),
        ("timeManagement", "stalling", "um,"),
        ("turnManagement", "turnKeep", "um,"),
        ("turnManagement", "turnTake", "Uh,"),
    ]
    assert {s.source for turn in dialogue.turns for s in turn.segments} == {"rule"}


def test_chained_time_intervals_accumulate(tmp_path):
    steps = "".join(f'<when xml:id="t{n + 1}" interval="500" since="#t{n}"/>' for n in range(4))
    timeline = f'<timeline unit="ms"><when xml:id="t0" absolute="00:00:00"/>{steps}</timeline>'
    utterances = '<u who="A" start="#t3" end="#t4">Hi</u><u who="A" start="#t0" end="#t2">Bye</u>'
    (tmp_path / "a.diaml").write_text(f"<TEI>{timeline}{utterances}</TEI>")
    [dialogue] = fsdialog.read(tmp_path / "a.diaml")
    assert [(turn.start, turn.end) for turn in dialogue.turns] == [(1.5, 2), (0, 1)]

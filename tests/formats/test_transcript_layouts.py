"""Tests of speaker and layout detection in synthetic transcripts, subtitles and Word files."""

import time

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError
from fsdialog.formats import read, write
from fsdialog.formats.transcripts.plain_text import find_speakers

TURNS = [("Ana Ruiz", "Is it open?"), ("Bo", "Yes."), ("Ana Ruiz", "Good."), ("Bo", "Come in.")]
LINES = [f"{name}: {text}" for name, text in TURNS]


def read_turns(path):
    [dialogue] = read(path)
    return [(turn.speaker, turn.text) for turn in dialogue.turns]


def format_cues(payloads, extension="vtt"):
    header, separator = ("WEBVTT\n\n", ".") if extension == "vtt" else ("", ",")
    times = [f"00:{n // 60:02}:{n % 60:02}{separator}000" for n in range(len(payloads) + 1)]
    cues = (f"{n + 1}\n{times[n]} --> {times[n + 1]}\n{text}\n" for n, text in enumerate(payloads))
    return header + "\n".join(cues)


@pytest.fixture(params=["txt", "vtt", "srt", "docx"])
def save_lines(request, tmp_path):
    """Return a function that saves each of `lines` as a text line, a cue or a paragraph."""

    def save_lines(lines):
        path = tmp_path / f"a.{request.param}"
        if request.param == "docx":
            document = docx.Document()
            for line in lines:
                document.add_paragraph(line)
            document.save(path)
        else:
            text = "\n".join(lines) if request.param == "txt" else format_cues(lines, request.param)
            path.write_text(text, encoding="utf-8")
        return path

    return save_lines


DISPLAY_NAMES = [
    "Vale, Cy (they/them)",
    "Cy - she/her",
    "cy",
    "cy from the depot",
    "Front desk",
    "Cy's iPhone (2)",
    "+1 555-010-0199",
    "1555****199",
    "Call-in User_1",
    "Prof. Cy van der Vale, PhD",
    "(Host) Cy",
    "🌻 Cy",
    "cy@example.org",
    "Cy | Q&A",
    'Cy "Red" Vale',
    "王小明",
    "김 민수",
    "محمد عبد الله الحسن",
    "Иван Петров",
]


def test_display_name_that_occurs_once_is_a_speaker(save_lines):
    expected = TURNS + [(name, "Me too.") for name in DISPLAY_NAMES]
    assert read_turns(save_lines([f"{name}: {text}" for name, text in expected])) == expected


SENTENCES = [
    "Note: The door sticks.",
    "Remember: it shuts at five.",
    "Here's the thing: I lost the key.",
    "HERE'S THE THING: I LOST IT.",
    "Long story short: I lost it.",
    "Two options: Paris or Rome.",
    "The short answer: no.",
    "She said: Go away.",
    "Le problème est simple : Paul est parti.",
    "Mein Vorschlag: morgen.",
    "See https://example.org/a: it has a map.",
    "https://example.org",
    "Come at 10:30: the door is open.",
    "10:30 suits me.",
    "Great :) see you",
    "1. Flour: Two cups.",
    "Step 2: Mix it.",
    "we:ll maybe",
]


@pytest.mark.parametrize("sentence", SENTENCES)
def test_sentence_with_colon_continues_turn(save_lines, sentence):
    expected = [*TURNS[:3], ("Bo", f"Come in. {sentence}"), *TURNS]
    assert read_turns(save_lines([*LINES, sentence, *LINES])) == expected


def test_recurring_note_is_not_a_speaker(save_lines):
    turns = read_turns(save_lines([*LINES, "Note: Laughs.", *LINES, "Note: Sighs."]))
    assert {name for name, _ in turns} == {"Ana Ruiz", "Bo"}


@pytest.mark.parametrize("name", ["Library: Cy", "Cy is on mute", "Guess who?"])
def test_recurring_prefix_is_classified_as_speaker(save_lines, name):
    turns = read_turns(save_lines([*LINES, *[f"{name}: Me too.", "Bo: Yes."] * 3]))
    assert turns[4:] == [(name, "Me too."), ("Bo", "Yes.")] * 3


def test_meeting_that_names_every_cue_accepts_unusual_names(save_lines):
    rare_turns = [("Cy; Library", "Hi."), ("cy", "yeah"), ("Cy!", "Hi."), ("Dee", "and me")]
    lines = [f"{name}: {text}" for name, text in [*[("Phone 2", "Hi.")] * 3, *rare_turns]]
    turns = read_turns(save_lines([line for line in LINES for _ in range(10)] + lines))
    assert (turns[-5][0], turns[-4:]) == ("Phone 2", rare_turns)


def test_full_width_colon_separates_the_speaker(save_lines):
    turns = read_turns(save_lines(["医生：你好。", "我的意思是：早点来。", "患者：好。"]))
    assert turns == [("医生", "你好。我的意思是：早点来。"), ("患者", "好。")]


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES, "Budget: still open."],
        [*LINES, "Long story short: Tom lost it."],
        [*LINES, "More.", "And more.", "Yet more.", "Front desk: Hello."],
    ],
)
def test_ambiguous_prefix_is_rejected(save_lines, lines):
    with pytest.raises(InputError, match=r"line \d+: '.*' may be a speaker or the start of a"):
        read_turns(save_lines(lines))


@pytest.mark.parametrize(
    "template",
    [
        "{name}:\n{text}\n",
        "{name}\t{text}",
        "00:0{n}\t{name}\t{text}",
        "{name}\t00:0{n}\t{text}",
        "{name} - {text}",
        "- {name}: {text}",
        "[{name}] {text}",
        "[00:0{n}] <{name}> {text}",
        "{n}. {name}: {text}",
        "00{n}\t{name}:\t{text}",
        "{name} (00:0{n}):\n{text}\n",
        "{name}: (00:0{n})\n{text}\n",
        "{name} [00:00:0{n}]: {text}",
        "{name}: {text} #00:00:0{n}-4#",
        "{name}  0:0{n}\n{text}\n",
        "{name} 0:0{n}\n{text}\n",
        "{name} | 00:0{n}\n{text}\n",
        "00:00:0{n} {name}\n{text}",
        "[{name}] 10:01:0{n}\n{text}\n",
        "[10:0{n} AM] {name}\n{text}\n",
        "00:0{n}:00\n\n{name}: {text}",
        "0:00:0{n}.000,0:00:09.000\n{name}: {text}\n",
        "0:0:{n}.0 --> 0:0:9.120\n{name}\n{text}",
        "{name}\n00:00:0{n}\n{text}\n",
        "{name:>12}: {text}",
        "2024-03-14T18:0{n}:11Z {name}: {text}",
        "{name}, [14.03.2024 18:0{n}]\n{text}",
        "[00:0{n}.000 --> 00:09.000] [{name}]: {text}",
        "10:01:0{n}\t From  {name} : {text}",
        "10:01:0{n} From  {name}  to  Cy(Direct Message) : {text}",
        "10:01:0{n} From {name} to Everyone:\n\t{text}",
        "2024-03-14 10:01:0{n} From {name} To Everyone:\n\t{text}\n",
        "10:01:0{n} Von {name} an Alle:\n\t{text}",
        "3/14/24, 6:0{n}\u202fPM - {name}: {text}",
        "14/3/24, 6:0{n}\xa0p.\xa0m. - {name}: {text}",
        "14.03.24, 18:0{n} - {name}: {text}",
        "14/03/2024 à 18:0{n} - {name}\xa0: {text}",
        "14-03-2024 18:0{n} - {name}: {text}",
        "2024/3/14 下午6:0{n} - {name}: {text}",
        "2024. 3. 14. 오후 6:0{n} - {name}: {text}",
        "١٤\u200f/٣\u200f/٢٠٢٤، ٦:٠{n} م - {name}: {text}",
        "[14.3.2024 klo 18.0{n}.11] {name}: {text}",
        "\u200e[2024-03-14, 18:0{n}:11] \u202a{name}\u202c: {text}",
        "[14/03/2024, 18:0{n}:11] ~\u202f{name}: {text}",
        "[18:0{n}, 14/03/2024] {name}: {text}",
    ],
)
def test_layout_is_detected(saved, template):
    lines = [template.format(n=n, name=name, text=text) for n, (name, text) in enumerate(TURNS, 1)]
    assert read_turns(saved("a.txt", "\n".join(lines))) == TURNS
    assert find_speakers("\n".join(lines)) == [name for name, _ in TURNS]


@pytest.mark.parametrize("separator", [": ", ". ", ":\t", ".\t"])
def test_q_and_a_prefixes_are_speakers(saved, separator):
    expected = [("Q", "Where?"), ("A", "Here."), ("Q", "When?"), ("A", "Now.")]
    assert read_turns(saved("a.txt", "\n".join(map(separator.join, expected)))) == expected


@pytest.mark.parametrize(
    "header",
    [
        "Date: 3 May 2024\nLocation: Town hall",
        "Oral history\nInterviewer: Ana Ruiz\nInterviewee: Bo\nDate: 3 May 2024",
        "Date: 3 May 2024\nBo: Bo Lind\nRecorder model: H4",
        "Interviewer: Ana Ruiz\nInterviewee: Bo Lind",
        "Oral History: Session Two",
        "Päivä: 3.5.2024",
    ],
)
def test_header_block_becomes_title_and_is_reported(saved, caplog, header):
    path = saved("a.txt", "\n".join([header, "", *LINES]))
    assert (read_turns(path), next(read(path)).extra) == (TURNS, {"title": header})
    assert all(repr(line) in caplog.text for line in header.splitlines())


@pytest.mark.parametrize("header", [[], ["Date: 3 May 2024"]])
@pytest.mark.parametrize("reply", [("Bo", "Hello."), ("Respondent", "Hello")])
def test_opening_line_of_a_recurring_speaker_is_a_turn(saved, header, reply):
    expected = [("Interviewer", "Good Morning"), reply, ("Interviewer", "Shall we start?")]
    path = saved("a.txt", "\n".join([*header, *map(": ".join, expected)]))
    assert read_turns(path) == expected


def test_rare_keyword_speaker_round_trips(tmp_path):
    write(Dialogue("a", [Turn("Bo", "Hi"), Turn("Note", "Ok")]), tmp_path / "a.txt")
    assert read_turns(tmp_path / "a.txt") == [("Bo", "Hi"), ("Note", "Ok")]


@pytest.mark.parametrize("name", ["Subject", "Subject 2", "Name", "Second"])
@pytest.mark.parametrize("exchange_count", [2, 30])
def test_keyword_that_takes_turns_is_a_speaker(saved, name, exchange_count):
    expected = [("Interviewer", "And then?"), (name, "We moved.")] * exchange_count
    assert read_turns(saved("a.txt", "\n".join(map(": ".join, expected)))) == expected


def test_whatsapp_notices_are_reported_and_not_speech(saved, caplog):
    messages = [
        'Bo changed the subject to "Trip: May"',
        "Bo: <Media omitted>",
        "Bo: <Multimedia omitido>\nThe gate",
        "Ana: This message was deleted",
        "Ana: \u200eimage omitted",
        "Ana: List <This message was edited>\n# one\n---\nBo: two [00:01:02]",
    ]
    path = saved("a.txt", "".join(f"1/2/24, 18:02 - {message}\n" for message in messages))
    assert read_turns(path) == [("Bo", "The gate"), ("Ana", "List # one --- Bo: two [00:01:02]")]
    assert "notices are not read as speech (6 in all)" in caplog.text
    assert next(read(path)).turns[0].extra == {"timestamp": "1/2/24, 18:02"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 A: no\n2   ye:s\n3   U:m so\n4 B: oh\n5 ?: ah", "A=no ye:s U:m so|B=oh|?=ah"),
        (
            "[Al] Hi.\n[door slams] Oh.\n[Bo] Yes.\n[Al] Go.",
            "Al=Hi. [door slams] Oh.|Bo=Yes.|Al=Go.",
        ),
        ("A: Hi.\nA (laughing): No.\nA: So.\nA; Go.", "A=Hi.|A=(laughing) No.|A=So.|A=Go."),
        (
            "A: When?\nB: On\nMonday  10:30\nFriday  11:30",
            "A=When?|B=On Monday  10:30 Friday  11:30",
        ),
        ("Al  0:03\nHi.\n0:20\nYes.\nAl  0:31\nGo.", "Al=Hi.|unknown=Yes.|Al=Go."),
        ("Al: Hi.\nThe odd part: it broke.\nBo: Oh.", "Al=Hi. The odd part: it broke.|Bo=Oh."),
        ("A: Hi.\nB: Yes.\nA: So.\ncy: and me", "A=Hi.|B=Yes.|A=So.|cy=and me"),
        ("A: Hi.\nB:yes\nA: So.\nB:no", "A=Hi.|B=yes|A=So.|B=no"),
        (
            "A 0:03\nCome at 6:30\nor Friday 7:30\nok\nB 0:09\nOk",
            "A=Come at 6:30 or Friday 7:30 ok|B=Ok",
        ),
        ("— Hola.\n— Bien: gracias.", "unknown=Hola.|unknown=Bien: gracias."),
    ],
)
def test_irregular_prefixes_are_resolved(saved, content, expected):
    assert "|".join(map("=".join, read_turns(saved("a.txt", content)))) == expected


def test_numbered_list_in_a_turn_keeps_its_numbers(saved):
    turns = read_turns(saved("a.txt", "\n".join([*LINES, "1. Flour", "2. Eggs", "3. Milk"])))
    assert turns[-1] == ("Bo", "Come in. 1. Flour 2. Eggs 3. Milk")


def test_table_in_a_text_file_is_rejected(saved):
    with pytest.raises(InputError, match="--from tsv"):
        read_turns(saved("a.txt", "Ana\tReady?\tAsk\nBo\tYes.\tAnswer\nAna\tGo.\tOrder\n"))


def test_written_transcript_is_read_verbatim(tmp_path):
    names = ["Note", "Date", "[A]", "the thing", "- x", "1. A", "Vale, Cy (they/them)"]
    texts = [
        "[00:01:02] hi",
        "a: b",
        "",
        "<Media omitted>",
        "0:03",
        "** x",
        "Bo joined the meeting",
    ]
    turns = [Turn(name, text) for name in names for text in texts]
    turns[0].segments = [Segment((0, 10), "Greet", source="model", confidence=0.5)]
    write(Dialogue("a", turns), tmp_path / "a.txt")
    assert next(read(tmp_path / "a.txt")).turns == turns


def test_label_words_match_no_break_spaces(saved, outline):
    path = saved("a.txt", "A: on\xa0Friday or not\n    > Answer | on Friday\xa0or\n")
    assert outline(path)["a"][0][2] == [("on\xa0Friday or", "Answer")]


def test_webvtt_skips_metadata_blocks_and_tags(saved):
    content = (
        "WEBVTT - a title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:a\n\n"
        "NOTE Cy: not speech\nnor this\n\nintro/1-0\n00:01.000 --> 00:02.000 line:0\n"
        "<v.a Vale, Cy>1 &lt; 2 <inaudible>\nNOTE this</v>\n"
        "100:00:02.000-->100:00:03.000\n<v Bo><ruby>漢<rt>かん</rt></ruby>\n42\n\n"
        "00:03.000 --> 00:04.000\n\nNOTE\nthe end\n"
    )
    expected = [("Vale, Cy", "1 < 2 <inaudible> NOTE this"), ("Bo", "漢 42")]
    assert read_turns(saved("a.vtt", content)) == expected


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("<v Ana \t Ruiz>Hi.", [("Ana Ruiz", "Hi.")]),
        ("<v Bo>Hi.</v>\n- Who?", [("Bo", "Hi."), ("unknown", "Who?")]),
        ("<v Bo>Hi.<v>Who?", [("Bo", "Hi."), ("unknown", "Who?")]),
        ("<v Bo><ruby>漢<rt.small><i>かん</i></ruby>字", [("Bo", "漢字")]),
    ],
)
def test_webvtt_voice_and_ruby_spans_follow_the_specification(saved, payload, expected):
    assert read_turns(saved("a.vtt", format_cues([payload]))) == expected


def test_srt_text_after_an_empty_line_is_kept(saved):
    content = format_cues(['{\\an8}<font color="red">Ana: One</font>\n\ntwo', "A --> B"], "srt")
    assert read_turns(saved("a.srt", content)) == [("Ana", "One two A --> B")]
    assert read_turns(saved("b.srt", content.replace("\n\n", "\n"))) == [("Ana", "One two A --> B")]


@pytest.mark.parametrize("timing", ["00:00:01,000 -> 00:00:02,000", "00:00:01,000 -->", "Bo"])
def test_cue_without_valid_times_is_rejected(saved, timing):
    with pytest.raises(InputError, match=r"line [56]: .*times"):
        read_turns(saved("a.srt", format_cues(["One"], "srt") + f"\n2\n{timing}\nTwo\n"))


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        (["we", "we are", "we are here", "we are here now"], "we are here now"),
        (["a b", "a b\nno", "no\nno", "no\nc d"], "a b no no c d"),
        (["<u>go</u> on", "go <u>on</u>", "<u>no</u> no", "no <u>no</u>"], "go on no no"),
        (["No.", "No.", "No.", "No. Stop."], "No. No. No. No. Stop."),
        (["We saw", "Alien: Romulus", "on Friday."], "We saw Alien: Romulus on Friday."),
        (["[Music] la", "[Bell] ring", "so", "on"], "[Music] la [Bell] ring so on"),
    ],
)
def test_unnamed_captions_are_one_turn_without_rolling_repeats(saved, payloads, expected):
    assert read_turns(saved("a.vtt", format_cues(payloads))) == [("unknown", expected)]


def test_dash_changes_the_speaker(saved):
    payloads = ["Ana: It is", "-5 today.\n- Really?", "- Yes.\n>> Bo: Cold."]
    assert read_turns(saved("a.srt", format_cues(payloads, "srt"))) == [
        ("Ana", "It is -5 today."),
        ("unknown", "Really?"),
        ("unknown", "Yes."),
        ("Bo", "Cold."),
    ]


def save_word_table(path, rows):
    document = docx.Document()
    document.add_paragraph("Interview 4")
    table = document.add_table(len(rows), len(rows[0]))
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.save(path)
    return path


def test_word_table_with_header_keeps_codes(tmp_path, outline, caplog):
    path = save_word_table(tmp_path / "a.docx", [("Speaker", "Text", "Act"), ("Bo", "Hi", "Greet")])
    assert outline(path) == {"a": [("Bo", "Hi", [("Hi", "Greet")])]}
    assert "text outside the tables is not read" in caplog.text


@pytest.mark.parametrize("first_cell", ["", "{}", "00:0{}"])
def test_word_table_without_header_is_a_transcript(tmp_path, first_cell):
    rows = [(first_cell.format(n), *turn) for n, turn in enumerate(TURNS, 1)]
    assert read_turns(save_word_table(tmp_path / "a.docx", rows)) == TURNS


def test_word_accepts_tracked_changes_and_reads_list_labels(tmp_path):
    document = docx.Document()
    numbering = document.part.numbering_part.element
    for id, label in (90, "Q%1."), (91, "%1."):
        level = f'<w:lvl w:ilvl="0"><w:numFmt w:val="decimal"/><w:lvlText w:val="{label}"/></w:lvl>'
        for xml in (
            f'<w:abstractNum {nsdecls("w")} w:abstractNumId="{id}">{level}</w:abstractNum>',
            f'<w:num {nsdecls("w")} w:numId="{id}"><w:abstractNumId w:val="{id}"/></w:num>',
        ):
            numbering.append(parse_xml(xml))
    runs = {
        90: "<w:r><w:t>Which day?</w:t></w:r>",
        91: "<w:r><w:t>Bo: On</w:t><w:br/></w:r><w:del><w:r><w:delText>Monday</w:delText></w:r>"
        "</w:del><w:ins><w:r><w:t>Friday</w:t></w:r></w:ins>"
        "<w:hyperlink><w:r><w:t>.</w:t></w:r></w:hyperlink>",
    }
    for index, (id, xml) in enumerate(runs.items()):
        properties = f'<w:pPr><w:numPr><w:numId w:val="{id}"/></w:numPr></w:pPr>'
        paragraph = parse_xml(f"<w:p {nsdecls('w')}>{properties}{xml}</w:p>")
        document.element.body.insert(index, paragraph)
    document.save(tmp_path / "a.docx")
    assert read_turns(tmp_path / "a.docx") == [("Q", "Which day?"), ("Bo", "On Friday.")]


@pytest.mark.parametrize("part", ["comments", "footnotes", "text boxes", "headers", "footers"])
def test_unread_word_content_is_reported(tmp_path, caplog, part):
    document = docx.Document()
    paragraphs = [document.add_paragraph(line) for line in LINES]
    [run] = paragraphs[0].runs
    text = "<w:p><w:r><w:t>Cy: Aside.</w:t></w:r></w:p>"
    match part:
        case "comments":
            document.add_comment(run, "Aside.")
        case "footnotes":
            run.element.append(parse_xml(f'<w:footnoteReference {nsdecls("w")} w:id="1"/>'))
        case "text boxes":
            run.element.append(parse_xml(f"<w:txbxContent {nsdecls('w')}>{text}</w:txbxContent>"))
        case _:
            getattr(document.sections[0], part.removesuffix("s")).add_paragraph("Aside.")
    document.save(tmp_path / "a.docx")
    assert read_turns(tmp_path / "a.docx") == TURNS
    [message] = caplog.messages
    assert part in message and "not read" in message


def test_damaged_word_file_is_rejected(saved):
    with pytest.raises(InputError, match=r"a\.docx: is corrupt"):
        read_turns(saved("a.docx", "Ana: Hi"))


@pytest.mark.parametrize(
    "unit", [" ", "1", "1:", "<v ", "(", "a ", '"', "\t", "<b.", "<rt ", "{\\"]
)
def test_long_repetitive_line_takes_linear_time(save_lines, unit):
    path = save_lines([*LINES, f"so{unit * 20_000}on"])
    start = time.process_time()
    assert read_turns(path)[:3] == TURNS[:3]
    assert time.process_time() - start < 5

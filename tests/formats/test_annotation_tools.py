"""Tests that ELAN, Praat, CHAT and NXT files are parsed according to their specifications."""

import pytest

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError
from fsdialog.formats import read, write
from fsdialog.schemes import load_scheme


def read_turns(path, **options):
    [dialogue] = read(path, **options)
    return dialogue.turns


def summarise_turns(path, **options):
    return [(t.speaker, t.text, [s.act for s in t.segments]) for t in read_turns(path, **options)]


def format_grid(tiers):
    """Format `tiers` as a short TextGrid. (time, text) entries produce a point tier."""
    lines = [f'"ooTextFile"\n"TextGrid" 0 99 <exists> {len(tiers)} tiers']
    for name, entries in tiers.items():
        tier_class = "TextTier" if entries and len(entries[0]) == 2 else "IntervalTier"
        lines.append(f'"{tier_class}" "{name}" 0 99 {len(entries)}')
        lines += [f'{" ".join(map(str, times))} "{text}"' for *times, text in entries]
    return "\n".join(lines)


def format_eaf(slots, *tiers, footer=""):
    order = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{id}"' + ("/>" if ms is None else f' TIME_VALUE="{ms}"/>')
        for id, ms in slots.items()
    )
    body = f"<TIME_ORDER>{order}</TIME_ORDER>{''.join(tiers)}{footer}"
    return f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>"


def format_tier(name, *annotations, **attributes):
    attribute_text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f'<TIER TIER_ID="{name}" {attribute_text}>{"".join(annotations)}</TIER>'


def format_annotation(id, text, *slots, **attributes):
    tag = "ALIGNABLE_ANNOTATION" if slots else "REF_ANNOTATION"
    attributes |= {f"TIME_SLOT_REF{number}": slot for number, slot in enumerate(slots, 1)}
    attribute_text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
    return f'<ANNOTATION><{tag} ANNOTATION_ID="{id}" {attribute_text}>{value}</{tag}></ANNOTATION>'


QUOTED = '"say ""hi""! item [2]:\nxmin = 3"'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f'File type = "ooTextFile short"\n"TextGrid"\n-2 9 <exists> 1 ! 2 "x"\n"IntervalTier" "Zoë"'
        f" -2 9 1\n-1.5 5e-1 {QUOTED}",
        'File type = "ooTextFile"\nObject class = "TextGrid"\nxmin=-2\nxmax=9\ntiers? <exists>\n'
        'size = 1\nitem []:\nitem [1]:\nclass = "IntervalTier"\nname = "Zoë"\nxmin = -2\nxmax = 9\n'
        f"intervals: size = 1\nintervals [1]:\nxmin = -1.5\nxmax = .5\ntext = {QUOTED}\n",
        '"Praat chronological TextGrid text file"\n-2 9\n2\n"TextTier" "bell" -2 9\n'
        f'"IntervalTier" "Zoë" -2 9\n! Zoë:\n2 -1.5 0.5\n{QUOTED}\n1 0 "ding"',
    ],
)
def test_textgrid_parses_long_short_and_chronological_formats(tmp_path, text, encoding):
    (tmp_path / "a.TextGrid").write_text(text, encoding)
    expected = Turn("Zoë", 'say "hi"! item [2]:\nxmin = 3', start=-1.5, end=0.5)
    assert read_turns(tmp_path / "a.TextGrid") == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ooBinaryFile\x08TextGrid", "binary Praat file"),
        (format_grid({"A": [(0, 1, "hi")]})[:-4], "line 4.*found the end of the file"),
        (format_grid({"A": [(0, 1, 'a "b" c')]}), "line 4.*quotes inside a text are doubled"),
        (format_grid({"A": [(0, "1,5", "hi")]}), "expected a number, found '1,5'"),
        (format_grid({"A": [(0, 1, "")]}), "no transcribed speech"),
        (format_grid({"acts": [(0, 1, "Ask")]}), "no tier of speech among 'acts'"),
    ],
)
def test_invalid_or_empty_textgrid_is_rejected(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_turns(saved("a.TextGrid", text))


@pytest.mark.parametrize(
    ("label_tiers", "expected"),
    [
        ({"acts": [(1.9, 3.1, "X")]}, [[], ["X"], []]),
        ({"DA": [(1, 6, "X")]}, [["X"], [], []]),
        ({"act@A": [(2, 3, "X")]}, [["X"], [], []]),
        ({"da B": [(0, 8, "X")]}, [[], ["X"], []]),
        ({"acts": [(0, "X"), (2.5, "Y"), (8, "Z"), (9, "W")]}, [["X"], ["Y"], ["Z", "W"]]),
    ],
)
def test_labels_align_to_overlapping_turns(saved, label_tiers, expected):
    speech = {"A_speech": [(0, 8, "long"), (8, 9, "next")], "B_speech": [(2, 3, "mm")]}
    turns = summarise_turns(saved("a.TextGrid", format_grid(speech | label_tiers)))
    assert [acts for _, _, acts in turns] == expected


@pytest.mark.parametrize(("name", "start"), [("Ana da Silva", 0), ("Da Costa", 0), ("DA", 2)])
def test_speaker_name_with_da_is_speech(saved, name, start):
    path = saved("a.TextGrid", format_grid({"A": [(0, 2, "Hi")], name: [(start, 3, "Olá")]}))
    assert summarise_turns(path) == [("A", "Hi", []), (name, "Olá", [])]


def test_label_of_a_repeated_word_keeps_its_offset(saved):
    tiers = {"A words": [(0, 1, "yes"), (1, 2, "yes")], "acts": [(1, 2, "Accept")]}
    [turn] = read_turns(saved("a.TextGrid", format_grid(tiers)))
    assert turn.segments == [Segment((4, 7), "Accept")]


def test_unread_tiers_and_labels_are_reported(saved, caplog):
    tiers = {"A": [(0, 1, "Hi")], "bell": [(1, "ding")], "acts": [(5, 6, "Ask")]}
    read_turns(saved("a.TextGrid", format_grid(tiers)))
    assert "'bell' are not read" in caplog.text
    assert "'Ask' at 5.0 s" in caplog.text


@pytest.mark.parametrize("extension", ["eaf", "TextGrid"])
def test_overlapping_and_untimed_turns_move_no_other_turn(tmp_path, extension):
    times = [("A", 0, 5), ("A", 3, 7), ("B", 3.5, 4), ("C", None, None), ("B", 4.5, 6)]
    turns = [Turn(name, f'"{n}"', start=a, end=b) for n, (name, a, b) in enumerate(times)]
    write(Dialogue("a", turns), tmp_path / f"a.{extension}")
    actual = read_turns(tmp_path / f"a.{extension}")
    assert [turn.text for turn in actual] == [turn.text for turn in turns]
    assert [actual[index] for index in (1, 2, 4)] == [turns[index] for index in (1, 2, 4)]


def test_eaf_resolves_reference_chains_subdivisions_and_vocabulary(saved):
    text = format_eaf(
        {"u": None, "s": 0, "e": 4000, "b": 1000, "c": 2000},
        format_tier(
            "acts",
            format_annotation("a2", "Ask", ANNOTATION_REF="p2", PREVIOUS_ANNOTATION="a1"),
            format_annotation("a1", "Inform", ANNOTATION_REF="p2"),
            format_annotation("a0", "", ANNOTATION_REF="p1", CVE_REF="c1"),
            PARENT_REF="parts",
            LINGUISTIC_TYPE_REF="coded",
        ),
        format_tier(
            "parts",
            format_annotation("p2", "", "u", "e"),
            format_annotation("p1", "", "s", "u"),
            PARENT_REF="A",
        ),
        format_tier("A", format_annotation("t1", "Hi. Me. You?", "s", "e")),
        format_tier("B", format_annotation("t2", "mm", "b", "c")),
        footer='<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="coded" CONTROLLED_VOCABULARY_REF="v"/>'
        '<CONTROLLED_VOCABULARY CV_ID="v"><CV_ENTRY_ML CVE_ID="c1"><CVE_VALUE>Greet</CVE_VALUE>'
        "</CV_ENTRY_ML></CONTROLLED_VOCABULARY>",
    )
    expected = [("A", "Hi. Me. You?", ["Greet", "Inform", "Ask"]), ("B", "mm", [])]
    assert summarise_turns(saved("a.eaf", text)) == expected


def test_untimed_eaf_reads_speech_below_a_reference_tier(saved):
    text = format_eaf(
        dict.fromkeys("abcd"),
        format_tier(
            "ref@A", format_annotation("r2", "2", "c", "d"), format_annotation("r1", "1", "a", "b")
        ),
        format_tier(
            "tx@A",
            format_annotation("t2", "two", ANNOTATION_REF="r2"),
            format_annotation("t1", "one", ANNOTATION_REF="r1"),
            PARENT_REF="ref@A",
        ),
        format_tier("da@A", format_annotation("d", "X", ANNOTATION_REF="t2"), PARENT_REF="tx@A"),
    )
    assert summarise_turns(saved("a.eaf", text)) == [("A", "one", []), ("A", "two", ["X"])]


def test_eaf_reference_links_are_reported(saved, caplog):
    tier = format_tier("A", format_annotation("a", "Hi", "s", "e"))
    links = '<REF_LINK_SET><CROSS_REF_LINK REF1="a" REF2="a"/></REF_LINK_SET>'
    read_turns(saved("a.eaf", format_eaf({"s": 0, "e": 1}, tier, footer=links)))
    assert "reference links (REF_LINK_SET) are not read" in caplog.text


@pytest.mark.parametrize(
    ("tier", "message"),
    [
        ("", "no transcribed speech"),
        (format_tier("A", format_annotation("a", "", "s", "e")), "no transcribed speech"),
        (format_tier("A", PARENT_REF="A"), "cyclic PARENT_REF"),
    ],
)
def test_invalid_or_empty_eaf_is_rejected(saved, tier, message):
    with pytest.raises(InputError, match=message):
        read_turns(saved("a.eaf", format_eaf({"s": 0, "e": 1}, tier)))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("&-um &+fr <I want> [/] I want [=! cries] it .", "um fr I want I want it ."),
        ("<&=sighs ok> [>] &*MOT:mhm &{l=laughs so &}l=laughs ?", "ok so ?"),
        ("+< (be)cause 0is gonna [: going to] (.) go:: (1.5) +...", "cause gonna go +..."),
        ("<no way> [x 2] ⌈2 dog@c ⌉2 ↑hola@s:spa, ↫b-b↫boy!", "no way no way dog hola , boy !"),
        ("&=laughs .", ""),
        ("Tom‡ yeah≡ so∞ you know„ right ?", "Tom ‡ yeah so you know „ right ?"),
    ],
)
def test_chat_text_is_the_spoken_words(saved, markup, expected):
    assert read_turns(saved("a.cha", f"*CHI:\t{markup}\n"))[0].text == expected


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("$i:yq $x:djf", ["yq:djf:Nil"]),
        ("$x:djf $i:yq $i:st\n\t$x:nia $i:rp", ["yq:djf:Nil", "st:djf:Nil", "rp:nia:Nil"]),
        ("$i:yq\n@Comment:\tlater\n%spa:\t$RES", ["yq", "RES"]),
    ],
)
def test_chat_parses_prefixed_codes_and_time_bullets(saved, codes, expected):
    text = f"*CHI:\ta \x15100_200\x15\n\tb . \x15200_900\x15\n%spa:\t{codes}\n"
    [turn] = read_turns(saved("a.cha", text))
    assert [str(segment.label) for segment in turn.segments] == expected
    assert (turn.start, turn.end) == (0.1, 0.9)


@pytest.mark.parametrize("line", ["*MOT\tno colon .", "MOT:\tno asterisk .", "@Begin"])
def test_invalid_chat_line_is_rejected(saved, line):
    with pytest.raises(InputError, match="line 2"):
        read_turns(saved("a.cha", f"*CHI:\thi .\n{line}\n"))


def save_nxt(saved, act_tag, attribute, words):
    root = '<nite:root xmlns:nite="http://nite.sourceforge.net/">{}</nite:root>'
    saved("Terminals/m.A.terminals.xml", root.format(words))
    child = '<nite:child href="m.A.terminals.xml#id(1)..id(2)"/>'
    act = f'<{act_tag} nite:id="d" {attribute}="q">{child}</{act_tag}>'
    return saved("acts/m.A.acts.xml", root.format(act))


@pytest.mark.parametrize(
    "layout",
    [
        (
            "da",
            "niteType",
            '<word nite:id="1" nite:start="2" orth="So"/><punc nite:id="2">?</punc>',
        ),
        ("dialogueact", "type", '<w nite:id="1" starttime="2">So</w><w nite:id="2" c=".">?</w>'),
    ],
)
def test_nxt_reads_icsi_and_switchboard_layouts(saved, layout):
    [turn] = read_turns(save_nxt(saved, *layout), format="nxt")
    assert (turn.speaker, turn.text, turn.start, turn.segments[0].act) == ("A", "So?", 2, "q")


@pytest.mark.parametrize(("tag", "message"), [("x", "no act element"), ("da", "word element")])
def test_unknown_nxt_layout_is_rejected(saved, tag, message):
    with pytest.raises(InputError, match=message):
        read_turns(save_nxt(saved, tag, "type", '<y id="1"/><y id="2"/>'), format="nxt")


def test_iso_scheme_has_the_full_names_of_social_functions():
    functions = load_scheme("iso-24617-2").list_functions("socialObligationsManagement")
    for name in "Greeting", "SelfIntroduction", "Goodbye":
        assert {f"init{name}", f"initial{name}", f"return{name}"} <= functions

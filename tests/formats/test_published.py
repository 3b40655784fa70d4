"""Tests of the readers for published corpora, using small synthetic samples."""

import json

import pytest

from fsdialog.errors import InputError
from fsdialog.formats import read
from fsdialog.formats.published.swda import cluster_tag


@pytest.mark.parametrize(
    ("tag", "act"),
    [
        *[("sd^e", "sd"), ("qy^d", "qy^d"), ("qy^d^t", "qy"), ("nn^e", "ng"), ("^q^t", "^q")],
        *[("qr", "qy"), ("sv,sd", "sv"), ("co(^q)", "oo_co_cc"), ('"', 'fo_o_fw_"_by_bc')],
        *[("+@", "+"), ("%@", "%")],
    ],
)
def test_switchboard_tags_cluster_into_damsl_classes(tag, act):
    assert cluster_tag(tag) == act


def test_switchboard_strips_markup_and_joins_continuation_rows(saved, outline):
    path = saved(
        "sw/sw_1_9.utt.csv",
        "conversation_no,transcript_index,act_tag,caller,text\n"
        '9,0,sd^t,A,"{F Uh, } [ we, + we ] left --"\n9,1,b,B,# Uh-huh. # /\n'
        "9,2,+,A,-- at fi-  five <laughter>. / *[[check]]\n9,3,x,B,<Noise>.\n",
    )
    saved("sw/split.txt", "9")
    text = "Uh, we, we left at fi- five."
    assert outline(path.parent)["9"] == [
        ("A", text, [(text, "sd")]),
        ("B", "Uh-huh.", [("Uh-huh.", "b"), ("", "x")]),
    ]
    assert next(read(path)).turns[0].segments[0].extra["markup"].startswith("{F Uh, } [ we,")


def test_mrda_splits_units_and_aligns_word_times(saved, outline):
    saved("transcripts/M1.trans", "u2,gone,gone\nu1,so | we go ==,<a> so | {we} go ==\n")
    path = saved(
        "database/M1.dadb",
        "1,2,u1,A,0+1+<a>|1+1.2+so|XXXX+XXXX+{we}|1.5+2+go,fg|s^cs^rt.%--,c1,me1,,1a,,,,\n"
        "3,4,u2,B,,,c2,fe2,,,,,,\n",
    )
    assert outline(path)["M1"] == [
        ("me1", "so we go ==", [("so", "fg"), ("we go ==", "s:cs,rt:%--")]),
        ("fe2", "gone", [("gone", None)]),
    ]
    assert [word.start for word in next(read(path)).turns[0].words] == [1, None, 1.5]


def format_nite(body):
    return f'<nite:root xmlns:nite="http://nite.sourceforge.net/">{body}</nite:root>'


def test_nxt_resolves_words_labels_and_adjacency_pairs(saved, outline, tmp_path):
    saved(
        "ontologies/t.xml", format_nite('<t nite:id="q" name="el.inf"/><t nite:id="p" name="POS"/>')
    )
    saved(
        "words/M.A.words.xml",
        format_nite(
            '<w nite:id="a9" starttime="1" endtime="2">All</w><vocalsound nite:id="a5"/>'
            '<w nite:id="a2" starttime="2" endtime="3">set</w><w nite:id="a3" punc="true">?</w>'
        ),
    )
    saved("words/M.B.words.xml", format_nite('<w nite:id="b1" starttime="0.5" endtime="1">So</w>'))
    saved(
        "acts/M.A.dialog-act.xml",
        format_nite(
            '<dact nite:id="d1"><nite:pointer role="da-aspect" href="t.xml#id(q)"/>'
            '<nite:child href="M.A.words.xml#id(a9)..id(a3)"/></dact>'
        ),
    )
    unlabelled = '<dact nite:id="d2"><nite:child href="M.B.words.xml#id(b1)"/></dact><ims id="i"/>'
    saved("acts/M.B.dialog-act.xml", format_nite(unlabelled))
    roles = {"type": "t.xml#id(p)", "source": "x.xml#id(d2)", "target": "x.xml#id(d1)"}
    pointers = "".join(f'<nite:pointer role="{r}" href="{href}"/>' for r, href in roles.items())
    saved("acts/M.adjacency-pairs.xml", format_nite(f"<adjacency-pair>{pointers}</adjacency-pair>"))

    assert outline(tmp_path)["M"] == [
        ("B", "So", [("So", None)]),
        ("A", "All set?", [("All set?", "el.inf")]),
    ]
    turn = next(read(tmp_path)).turns[1]
    assert (turn.start, turn.end, turn.segments[0].links) == (1, 3, [{"type": "POS", "to": "d2"}])
    saved("words/M.B.words.xml", format_nite(""))
    with pytest.raises(InputError, match="matches no element"):
        list(read(tmp_path))


def test_sgd_actions_become_spanless_labels(saved, outline):
    def build_frame(*actions, **fields):
        return {"service": "Bus", "actions": [{"act": a, "slot": s} for a, s in actions], **fields}

    user_frame = build_frame(
        ("INFORM", "to"),
        ("INFORM", "day"),
        ("INFORM_INTENT", "intent"),
        state={"active_intent": "Find"},
        slots=[{"slot": "to", "start": 3, "exclusive_end": 7}],
    )
    turns = [
        {"speaker": "USER", "utterance": "To York", "frames": [user_frame]},
        {"speaker": "SYSTEM", "utterance": "From?", "frames": [build_frame(("REQUEST", "from"))]},
    ]
    path = saved("a.json", json.dumps([{"dialogue_id": "1_0", "services": [], "turns": turns}]))
    assert outline(path)["1_0"] == [
        ("USER", "To York", [(None, "INFORM:Find:day,to"), (None, "INFORM_INTENT:Find:Nil")]),
        ("SYSTEM", "From?", [(None, "REQUEST:Find:from")]),
    ]
    assert next(read(path)).turns[0].values[0].span == (3, 7)


def test_dstc2_uses_asr_hypothesis_only_without_label_file(saved, outline, tmp_path):
    system_output = {
        "transcript": "Where?",
        "dialog-acts": [{"act": "request", "slots": [["slot", "area"]]}],
    }
    user_input = {"live": {"asr-hyps": [{"asr-hyp": "best", "score": -0.5}]}, "start-time": 2}
    log = {"session-id": "s", "turns": [{"output": system_output, "input": user_input}]}
    saved("call/log.json", json.dumps(log, indent=1))
    assert outline(tmp_path)["s"][1] == ("user", "best", [])
    acts = [{"act": "inform", "slots": [["area", "west"]]}]
    annotations = {"turns": [{"transcription": "west", "semantics": {"json": acts}}]}
    saved("call/label.json", json.dumps(annotations))
    assert outline(tmp_path)["s"] == [
        ("system", "Where?", [(None, "request:Nil:area")]),
        ("user", "west", [(None, "inform:Nil:area")]),
    ]
    assert next(read(tmp_path)).turns[1].extra["asr-hyps"] == user_input["live"]["asr-hyps"]


def test_convokit_groups_and_sorts_utterances(saved, tmp_path):
    utterances = [
        {"id": "2", "conversation_id": "c", "speaker": "b", "text": "Hi", "timestamp": 9},
        {"id": "3", "root": "d", "user": "a", "text": "Old", "timestamp": None},
        {"id": "1", "conversation_id": "c", "speaker": "a", "text": "Hello", "timestamp": 5},
    ]
    saved("utterances.jsonl", "\n".join(map(json.dumps, utterances)))
    saved("conversations.json", json.dumps({"c": {"meta": {"topic": "x"}, "vectors": []}}))
    first, second = read(tmp_path)
    assert [(t.speaker, t.text, t.extra["id"]) for t in first.turns] == [
        ("a", "Hello", "1"),
        ("b", "Hi", "2"),
    ]
    assert (first.extra, second.id) == ({"meta": {"topic": "x"}}, "d")

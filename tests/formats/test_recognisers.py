"""Tests that each speech recogniser's JSON layout parses to the expected turns."""

import json

import pytest

from fsdialog.errors import InputError
from fsdialog.formats import read

# Speaker, start, words. Each word lasts 0.5 s.
UTTERANCES = [(0, 0.0, ["Hello,", "Ann."]), (1, 2.0, ["Who", "is", "it?"]), (0, 5.0, ["Me."])]
TEXTS = [" ".join(words) for _, _, words in UTTERANCES]
FULL_TEXT = " ".join(TEXTS)


def make_words(make_word, speaker=None, start=None):
    return [
        make_word(word, utterance_start + index / 2, utterance_start + index / 2 + 0.5, speaker_id)
        for speaker_id, utterance_start, words in UTTERANCES
        for index, word in enumerate(words)
        if speaker in (None, speaker_id) and start in (None, utterance_start)
    ]


def make_chunks(make_chunk, order=(0, 1, 2)):
    utterances = [UTTERANCES[index] for index in order]
    return [
        make_chunk(" ".join(w), s, s + len(w) / 2, speaker_id) for speaker_id, s, w in utterances
    ]


def make_timed_item(text, start, end, speaker):
    return {"text": text, "start": start, "end": end, "speaker": speaker}


def make_assemblyai_item(text, start, end, speaker):
    return make_timed_item(text, int(start * 1000), int(end * 1000), "AB"[speaker])


def make_deepgram_word(text, start, end, speaker):
    fields = {"word": text.lower().strip(",.?"), "punctuated_word": text}
    return {**fields, "start": start, "end": end, "speaker": speaker}


def make_deepgram_channel(speaker, **fields):
    words = [word | {"speaker": None} | fields for word in make_words(make_deepgram_word, speaker)]
    transcript = " ".join(word["punctuated_word"] for word in words)
    return {"alternatives": [{"transcript": transcript, "words": words}]}


def make_aws_items(speaker=None):
    items = []
    for word in make_words(make_timed_item, speaker):
        text = word["text"].rstrip(",.?")
        times = {"start_time": str(word["start"]), "end_time": str(word["end"])}
        items.append({**times, "alternatives": [{"content": text, "confidence": "0.9"}]})
        if mark := word["text"].removeprefix(text):
            items.append({"type": "punctuation", "alternatives": [{"content": mark}]})
    return items


def make_aws_segment(text, start, end, speaker):
    times = {"start_time": str(start), "end_time": str(end)}
    return {**times, "transcript": text, "speaker_label": f"spk_{speaker}"}


def make_google_v1_word(text, start, end, speaker):
    start_time, end_time = ({"seconds": str(int(t)), "nanos": t % 1 * 1e9} for t in (start, end))
    return {"word": text, "start_time": start_time, "end_time": end_time, "speaker_tag": speaker}


def make_google_v2_word(text, start, end, speaker):
    word = {"word": text, "endOffset": f"{end}s", "speakerLabel": str(speaker)}
    return word | ({"startOffset": f"{start}s"} if start else {})


def make_google_result(words, **fields):
    transcript = " ".join(word["word"] for word in words)
    return {"alternatives": [{"transcript": transcript, "words": words}], **fields}


def make_azure_phrase(text, start, end, speaker):
    def make_word(word, word_start, word_end, _):
        times = {"offsetInTicks": word_start * 1e7, "durationInTicks": 5e6}
        return {"word": word.lower().strip(",.?"), **times}

    times = {"offsetInTicks": start * 1e7, "durationInTicks": (end - start) * 1e7}
    best = {"display": text, "words": make_words(make_word, start=start)}
    return {**times, "channel": speaker, "nBest": [best]}


def make_rev_monologue(text, start, end, speaker):
    elements = []
    for word in make_words(make_timed_item, start=start):
        value = word["text"].rstrip(",.?")
        elements.append(
            {"type": "text", "value": value, "ts": word["start"], "end_ts": word["end"]}
        )
        elements += [{"type": "punct", "value": c} for c in word["text"].removeprefix(value) + " "]
    return {"speaker": speaker, "elements": elements}


GOOGLE_V1 = {
    "results": [
        make_google_result([w | {"speaker_tag": 0} for w in make_words(make_google_v1_word)]),
        {"alternatives": [{}]},
        make_google_result(make_words(lambda *a: make_google_v1_word(*a[:3], a[3] + 1))),
    ]
}
GOOGLE_V2 = {
    "results": [make_google_result(make_words(make_google_v2_word, start=s)) for s in (0, 2, 5)]
}
LAYOUTS = {
    "openai diarised": ("0 1", {"segments": make_chunks(make_timed_item)}),
    "whisperx words": (
        "0 1",
        {
            "segments": [
                make_timed_item(FULL_TEXT, 0, 5.5, 1) | {"words": make_words(make_timed_item)}
            ]
        },
    ),
    "whisper.cpp": (
        "0 1",
        {
            "transcription": make_chunks(
                lambda t, s, e, speaker_id: (
                    {"text": t, "offsets": {"from": s * 1e3, "to": e * 1e3}}
                    | {"speaker": str(speaker_id)}
                )
            )
        },
    ),
    "transformers": (
        "0 1",
        {
            "speakers": make_chunks(
                lambda t, s, e, w: {"text": t, "timestamp": [s, e], "speaker": w}
            )
        },
    ),
    "assemblyai utterances": ("A B", {"utterances": make_chunks(make_assemblyai_item)}),
    "assemblyai words": (
        "A B",
        {"text": FULL_TEXT, "utterances": None, "words": make_words(make_assemblyai_item)},
    ),
    "bare words": ("0 1", make_words(make_deepgram_word)),
    "deepgram utterances": ("0 1", {"results": {"utterances": make_chunks(make_timed_item)}}),
    "deepgram channels": ("0 1", {"results": {"channels": [*map(make_deepgram_channel, (0, 1))]}}),
    "deepgram diarised channels": (
        "0-0 1-0",
        {
            "results": {
                "channels": [make_deepgram_channel(c, **{"speaker_id": 0}) for c in (0, 1)],
            }
        },
    ),
    "aws speaker segments": (
        "spk_0 spk_1",
        {
            "results": {
                "items": make_aws_items(),
                "speaker_labels": {"segments": make_chunks(make_aws_segment)},
            }
        },
    ),
    "aws audio segments": (
        "spk_0 spk_1",
        {
            "results": {
                "audio_segments": [c | {"items": [1]} for c in make_chunks(make_aws_segment)]
            }
        },
    ),
    "aws channels": (
        "ch_0 ch_1",
        {
            "results": {
                "items": make_aws_items(),
                "channel_labels": {
                    "channels": [
                        {"channel_label": f"ch_{c}", "items": make_aws_items(c)} for c in (0, 1)
                    ]
                },
            }
        },
    ),
    "google v1": ("1 2", GOOGLE_V1),
    "google operation": ("1 2", {"name": "7", "done": True, "response": GOOGLE_V1}),
    "google v2": ("0 1", GOOGLE_V2),
    "google batch": ("0 1", {"results": {"gs://b/a": {"inlineResult": {"transcript": GOOGLE_V2}}}}),
    "google channels": (
        "1 2",
        {
            "results": [
                make_google_result(
                    make_words(lambda *a: make_google_v1_word(*a[:3], 0), c), channelTag=c + 1
                )
                for c in (0, 1)
            ]
        },
    ),
    "azure batch": ("0 1", {"recognizedPhrases": make_chunks(make_azure_phrase, (0, 2, 1))}),
    "azure fast": (
        "0 1",
        {
            "phrases": make_chunks(
                lambda t, s, e, speaker_id: (
                    {"text": t, "speaker": speaker_id, "offsetMilliseconds": s * 1e3}
                    | {"durationMilliseconds": (e - s) * 1e3}
                )
            )
        },
    ),
    "rev": ("0 1", {"monologues": make_chunks(make_rev_monologue)}),
}


def read_turns(saved, document, indent=None):
    [dialogue] = read(saved("a.json", json.dumps(document, indent=indent)))
    return dialogue.turns


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_parses_to_speakers_texts_and_times(saved, name, indent):
    speakers, document = LAYOUTS[name]
    turns = read_turns(saved, document, indent)
    first, second = speakers.split()
    assert [(turn.speaker, turn.text, turn.start, turn.end) for turn in turns] == [
        (first, TEXTS[0], 0, 1),
        (second, TEXTS[1], 2, 3.5),
        (first, TEXTS[2], 5, 5.5),
    ]
    assert turns[1].words[0].span[0] == 0


def test_google_results_without_words_are_ordered_by_end_time(saved):
    results = [
        {"alternatives": [{"transcript": text}], "channelTag": tag, "resultEndTime": end}
        for text, tag, end in [("Hi", 1, "1s"), (" Bye", 1, "9s"), ("Yes", 2, "4s")]
    ]
    turns = read_turns(saved, {"results": results})
    assert [(t.speaker, t.text) for t in turns] == [("1", "Hi"), ("2", "Yes"), ("1", "Bye")]


def test_overlapping_channels_are_not_interleaved_word_by_word(saved):
    channels = [make_deepgram_channel(1), make_deepgram_channel(1)]
    turns = read_turns(saved, {"results": {"channels": channels}})
    assert [turn.text for turn in turns] == [TEXTS[1]] * 2


def test_openai_top_level_words_preserve_punctuation_and_times(saved):
    segments = make_chunks(lambda t, s, e, _: {"text": t, "start": s, "end": e})
    words = make_words(lambda t, s, e, _: {"word": t.strip(",.?"), "start": s, "end": e})
    for document in {"segments": segments}, {"text": FULL_TEXT}:
        [turn] = read_turns(saved, document | {"words": words})
        assert (turn.speaker, turn.text) == ("unknown", FULL_TEXT)
        assert [word.start for word in turn.words] == [0, 0.5, 2, 2.5, 3, 5]


def test_whisper_cpp_speaker_turn_next_starts_a_turn(saved):
    chunks = make_chunks(
        lambda t, s, e, _: {"text": t, "offsets": {"from": s * 1e3, "to": e * 1e3}}
    )
    for chunk, ends_turn in zip(chunks, [False, True, True], strict=True):
        chunk["speaker_turn_next"] = ends_turn
    turns = read_turns(saved, {"transcription": chunks})
    expected = [("unknown", " ".join(TEXTS[:2]), 0), ("unknown", TEXTS[2], 5)]
    assert [(turn.speaker, turn.text, turn.start) for turn in turns] == expected


def test_unspaced_script_is_joined_without_spaces(saved):
    words = [{"word": word, "start": 0.5, "end": 1.0} for word in ("今日", "は")]
    assert read_turns(saved, words)[0].text == "今日は"


def test_chunks_on_separate_lines_are_one_recording(saved, outline):
    chunks = make_chunks(lambda t, s, e, _: {"text": t, "start": s, "end": e})
    path = saved("a.jsonl", "\n".join(map(json.dumps, chunks)))
    assert outline(path) == {"a": [("unknown", FULL_TEXT, [])]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"text": "", "segments": []}, "its keys: 'text', 'segments'"),
        ({"results": {"transcripts": [{"transcript": ""}], "items": []}}, "but no text"),
        ({"results": [{"alternatives": [{}]}]}, "but no text"),
        ({"segments": [make_timed_item("Hi", "soon", 1, 0)]}, "does not follow"),
        ({"segments": [make_timed_item(["Hi"], 0, 1, 0)]}, "does not follow"),
    ],
)
def test_recording_without_readable_text_is_rejected(saved, document, message):
    with pytest.raises(InputError, match=message):
        read_turns(saved, document)

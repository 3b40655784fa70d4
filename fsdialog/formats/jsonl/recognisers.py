"""The JSON layouts of speech recognisers, each a list of chunks with text, timed words or both."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from fsdialog.formats.jsonl.chunks import (
    CHANNEL_PATHS,
    START_PATHS,
    WORD_LIST_PATHS,
    build_turns,
    read_times,
)
from fsdialog.formats.jsonl.paths import JsonObject, select_column, select_value, select_values

_TRANSCRIPT_KEYS = """segments word_segments words utterances chunks speakers transcription
    monologues phrases combinedPhrases recognizedPhrases combinedRecognizedPhrases results channels
    items transcripts audio_segments speaker_labels channel_labels""".split()  # noqa: SIM905
"""The keys that hold the transcript, which the turns replace."""
_CHUNK_KEYS = {"id", "start", "end", "timestamp", "text", "confidence"}


def _distribute_words(chunks: list[JsonObject], record: JsonObject) -> list[JsonObject]:
    """Move each top-level word of `record` into the item of `chunks` containing its midpoint."""
    words = select_values(record, "words")
    if not select_values(words, "start") or select_values(chunks, "words"):
        return chunks
    starts = [start or 0 for start, _ in read_times(chunks)]
    chunks = [{**chunk, "words": []} for chunk in chunks]
    words = msgspec.convert(words, list[JsonObject])
    for word, (start, end) in zip(words, read_times(words), strict=True):
        midpoint = ((start or 0) + (end or start or 0)) / 2
        chunks[max(bisect_right(starts, midpoint) - 1, 0)]["words"].append(word)
    return chunks


def _assign_aws_speakers(chunks: list[JsonObject], record: JsonObject) -> list[JsonObject]:
    """Set the speakers of the words in `chunks` from `speaker_labels.segments`, by start time."""
    labels = select_values(record, "results.speaker_labels.segments.items")
    labels = labels or select_values(record, "results.speaker_labels.segments")
    labels = msgspec.convert(labels, list[JsonObject])
    speakers = {
        start or 0: label.get("speaker_label")
        for label, (start, _) in zip(labels, read_times(labels), strict=True)
    }
    starts = sorted(speakers)
    words = [word for word in select_values(chunks, "items") if isinstance(word, dict)]
    for word, (start, _) in zip(words, read_times(words), strict=True):
        if starts and start is not None:
            index = max(bisect_right(starts, start) - 1, 0)
            word.setdefault("speaker_label", speakers[starts[index]])
    return chunks


def _add_channel_ids(chunks: list[JsonObject], record: JsonObject) -> list[JsonObject]:
    return [{"channel": index, **chunk} for index, chunk in enumerate(chunks)]


def _drop_repeated_results(chunks: list[JsonObject], record: JsonObject) -> list[JsonObject]:
    """Return Google's `chunks` without those that a diarised result repeats with speakers.

    Protocol Buffers omit a zero start time, and write 0 for an unset speaker or channel.
    """
    results: dict[str, list[JsonObject]] = {}
    for chunk, channel in zip(chunks, select_column(chunks, CHANNEL_PATHS), strict=True):
        words = msgspec.convert(select_values(chunk, "alternatives.0.words"), list[JsonObject])
        speakers = [tag or None for tag in select_column(words, "speaker_label speaker_tag")]
        words = [
            {"word": word.get("word"), "confidence": word.get("confidence") or None}
            | {"start": 0 if start is None and end else start, "end": end, "speaker": speaker}
            for word, (start, end), speaker in zip(words, read_times(words), speakers, strict=True)
        ]
        text = select_value(chunk, "alternatives.0.transcript")
        channel_results = results.setdefault(str(channel or ""), [])
        first_words = [
            (w["word"], w["start"]) for w in select_values(channel_results[:1], "words")[:1]
        ]
        if any(speakers) and (not text or first_words == [(words[0]["word"], words[0]["start"])]):
            results = results if channel else {"": channel_results}
            channel_results.clear()
            text = None
        end = None if words else select_value(chunk, "result_end_time result_end_offset")
        if text or words:
            channel_results.append(
                {"text": text, "words": words, "channel": channel or None, "end": end}
            )
    return [chunk for group in results.values() for chunk in group]


class RecogniserLayout(NamedTuple):
    """The `path` of a recogniser's chunks, whose inner keys are listed in `chunks.py`.

    `marker` is a path from the chunks that selects a value only in this layout. If
    `ticks_per_second` is None, seconds or milliseconds are inferred from the speech rate.
    """

    path: str
    marker: str
    ticks_per_second: int | None = 1
    prepare_chunks: Callable[[list[JsonObject], JsonObject], list[JsonObject]] | None = None


_LAYOUTS = (  # The first match decides.
    # Whisper, faster-whisper, WhisperX, whisper-timestamped, OpenAI
    RecogniserLayout("segments", "start", None, _distribute_words),
    # Podcasting 2.0
    RecogniserLayout("segments", "start_time"),
    # Whisper in Transformers, with and without diarisation
    RecogniserLayout("speakers", "timestamp"),
    RecogniserLayout("chunks", "timestamp"),
    # whisper.cpp
    RecogniserLayout("transcription", "offsets", 1000),
    # AssemblyAI; OpenAI with words only
    RecogniserLayout("utterances", "start", None),
    RecogniserLayout("", "words.start", None),
    # Deepgram
    RecogniserLayout("results.utterances", "start"),
    RecogniserLayout("results.channels", "alternatives", prepare_chunks=_add_channel_ids),
    # AWS Transcribe
    RecogniserLayout(
        "results.channel_labels.channels", "items", prepare_chunks=_assign_aws_speakers
    ),
    RecogniserLayout("results", "items.alternatives", prepare_chunks=_assign_aws_speakers),
    RecogniserLayout("results.audio_segments", "transcript"),
    RecogniserLayout("results.transcripts", "transcript"),
    # Google Speech-to-Text v1 and v2
    RecogniserLayout("results", "alternatives", prepare_chunks=_drop_repeated_results),
    # Azure batch and fast transcription
    RecogniserLayout("recognized_phrases", "n_best", 10_000_000),
    RecogniserLayout("phrases", "offset_milliseconds", 1000),
    # Rev AI
    RecogniserLayout("monologues", "elements"),
)


def find_layout(record: JsonObject) -> RecogniserLayout | None:
    for layout in _LAYOUTS:
        if select_values(record, f"{layout.path}.{layout.marker}"):
            return layout
    return None


def is_chunk(record: JsonObject) -> bool:
    """Return whether `record`, an item of a bare list, is a recogniser's chunk, not a table row."""
    if select_value(record, START_PATHS) is None or not record.keys() & {"text", "word"}:
        return False
    has_timed_words = select_values(select_value(record, WORD_LIST_PATHS), "start")
    return bool(has_timed_words or record.keys() & {"avg_logprob", "seek", "word"}) or (
        record.keys() <= _CHUNK_KEYS | {"words"}
    )


def translate_record(record: JsonObject, layout: RecogniserLayout) -> JsonObject:
    chunks = msgspec.convert(select_values(record, layout.path), list[JsonObject])
    if layout.prepare_chunks:
        chunks = layout.prepare_chunks(chunks, record)
    turns = build_turns(chunks, layout.ticks_per_second)
    return {**_drop_transcript(record), "turns": turns}


def _drop_transcript(fields: JsonObject) -> JsonObject:
    """Return `fields` without the transcript keys, including those nested under `results`."""
    metadata = {
        key: value
        for key, value in fields.items()
        if key != "text" and not (key in _TRANSCRIPT_KEYS and isinstance(value, list | dict))
    }
    results = fields.get("results")
    if isinstance(results, dict) and (nested_metadata := _drop_transcript(results)):
        metadata["results"] = nested_metadata
    return metadata

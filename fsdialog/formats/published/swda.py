"""The Switchboard Dialog Act corpus reader, which clusters tags into 42 SWBD-DAMSL classes.

Jurafsky, Shriberg and Biasca (1997), Switchboard SWBD-DAMSL Shallow-Discourse-Function Annotation
Coders Manual.
"""

import re
from collections.abc import Iterator
from functools import cache

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.formats.assembly import join_utterances, require_speech
from fsdialog.formats.source import Source
from fsdialog.formats.tables.delimited import parse_rows

_COLUMNS = ("conversation_no", "transcript_index", "act_tag", "caller", "text")
CONTINUATION_TAG, NON_SPEECH_TAG = "+", "x"
_COMPOUND_TAGS = {"qy^d": "qy^d", "qw^d": "qw^d", "b^m": "b^m", "nn^e": "ng", "ny^e": "na"}
_MERGED_TAGS = {"qr": "qy", "fe": "ba", "fx": "sv"} | {
    tag: group
    for group in ("oo_co_cc", "aap_am", "arp_nd", 'fo_o_fw_"_by_bc')
    for tag in group.split("_")
}

COMMENT_OR_SOUND = re.compile(r"\*\[\[.*?(?:\]\]|$)|<<.*?>>|<[^<>]*>")
_MARKUP = re.compile(
    rf"{COMMENT_OR_SOUND.pattern}"
    r"|\{[A-Z]\s|[][{}()#+/]"  # Fillers, repairs, uncertainty, overlap and unit ends.
    r"|(?<![\w-])-+(?!\w)|--+"  # An interrupted or continued unit.
)
_LOOSE_PUNCTUATION = re.compile(r"^[\s,.]+|\s+(?=[,.?!])|(?<=[,.?!])[\s,.]*[,.]")


def read_rows(source: Source) -> list[list[str]]:
    """Return the conversation id, index, tag, caller and marked-up text of each row of `source`."""
    numbered_rows = parse_rows(source, ",", is_quoted=True)
    _, header = next(numbered_rows, (0, []))
    if missing := [name for name in _COLUMNS if name not in header]:
        raise source.make_error(
            1, f"has no column {missing[0]}; for another table, pass --from csv"
        )
    column_indices, rows = [header.index(name) for name in _COLUMNS], []
    for line_number, row in numbered_rows:
        if len(row) <= max(column_indices):
            cause = f"has {len(row)} fields, expected {len(header)}"
            raise source.make_error(line_number, f"{cause}; copy the file again")
        rows.append([row[index] for index in column_indices])
    require_speech(rows, source, "it has a header and no rows")
    return rows


def read(source: Source) -> Iterator[Dialogue]:
    rows = read_rows(source)
    units: list[list[list[str]]] = []  # Each tagged row, with the rows that continue it.
    open_units: dict[str, list[list[str]]] = {}
    for row in rows:
        act, caller = cluster_tag(row[2]), row[3]
        if act == CONTINUATION_TAG and caller in open_units:
            open_units[caller].append(row)
            continue
        units.append([row])
        if act != NON_SPEECH_TAG or caller not in open_units:
            open_units[caller] = units[-1]
    yield source.build_dialogue(join_utterances(map(_build_utterance, units)), id=rows[-1][0])


def _build_utterance(rows: list[list[str]]) -> Turn:
    _, id, tag, caller, _ = rows[0]
    markup = " ".join([row[-1] for row in rows])
    text, extra = strip_markup(markup), {"act_tag": tag, "markup": markup}
    act = None if cluster_tag(tag) in ("", CONTINUATION_TAG) else cluster_tag(tag)
    return Turn(caller, text, [Segment((0, len(text)), act, id=id, extra=extra)])


@cache
def cluster_tag(tag: str) -> str:
    """Return the SWBD-DAMSL class of a raw `tag`."""
    main_tag = re.split("[,;]", tag)[0].strip()
    bare_tag = re.sub(r"(?<=.)\^.*|[()@*]", "", main_tag).strip()
    return _COMPOUND_TAGS.get(main_tag) or _MERGED_TAGS.get(bare_tag, bare_tag)


def strip_markup(markup: str) -> str:
    text = " ".join(_MARKUP.sub(" ", markup).split())
    return _LOOSE_PUNCTUATION.sub("", text) if re.search(r"\w", text) else ""

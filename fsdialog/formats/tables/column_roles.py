"""Column name aliases, and the assignment of a built-in role to each of a header's columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from fsdialog.errors import InputError

CODED_BY = "coded_by"
"""The key of --columns that selects one coder's codes."""
MODEL_COLUMNS = ("model_label", "model_confidence")
_ROLE_SYNONYMS = {"label": "act", "start": "turn_start", "end": "turn_end", "order": "row_order"}
_ROLE_SYNONYMS |= {"frame": "frames", "case": "cases", "id": "dialogue"}
_MIN_ROWS_PER_ID = 1.5

ColumnSamples = list[list[str]]
"""The first cells of each column."""


def _expand_id_names(nouns: str) -> str:
    """Return id column aliases for `nouns`, such as "Call ID" and "Numéro d'appel"."""
    suffixes = "id", "no", "nr", "num", "number", "nummer", "index", "idx"
    prefixes, particles = ("id", "n", "no", "num", "numero"), ("", "de", "d", "da", "do")
    return " ".join(
        "".join(words)
        for noun in nouns.split()
        for words in (*product([noun], suffixes), *product(prefixes, particles, [noun]))
    )


COLUMN_ALIASES = {  # As `normalise_column_name` returns them, most probable first.
    "dialogue": f"{_expand_id_names('dialogue dialog conversation conv convo')} dialogue dialog "
    f"conversation {_expand_id_names('call')} call {_expand_id_names('session')} session "
    f"{_expand_id_names('chat thread meeting interview transcript')} meeting interview "
    f"{_expand_id_names('dialogo conversacion conversa llamada chamada sesion entrevista')} "
    f"{_expand_id_names('appel gesprach gesprachs')} dialogo conversacion llamada entrevista "
    "gesprach gesprek sitzung seance sesion sessao диалог 对话 對話 対話 会話 "
    "fileid filename file id",
    "turn": f"turn {_expand_id_names('turn turno tour')} turno tour",
    "speaker": "speaker speakerid speakername speakerrole spk role participant who caller author "
    "sender talker interlocutor actor from hablante locutor locuteur sprecher spreker parlante "
    "falante говорящии спикер 说话人 說話者 話者 name",
    "text": "text utterance utterancetext segmenttext transcript transcription message content "
    "sentence utt words texto texte tekst testo enunciado enonce ausserung "
    "текст реплика 文本 発話",
    "act": "act dialogueact dialogact speechact da acttag datag actlabel dalabel label tag acts "
    "dialogueacts dialogacts labels intent code move acto acte etiqueta actodehabla "
    "actodedialogo actedelangage actededialogue sprechakt dialogakt 对话行为 対話行為",
    "dimension": "",
    "frames": "frames frame",
    "cases": "cases case slots slot",
    "turn_start": "turnstart starttime start begintime begin",
    "turn_end": "turnend endtime end",
    "coder": f"annotator coder rater {_expand_id_names('annotator coder rater')} annotatorname "
    "codername ratername coderinitials codedby annotatedby labeler labeller labelerid judge "
    "workerid anotador codificador annotateur codeur kodierer",
    "utterance_id": f"{_expand_id_names('utterance utt segment sentence unit line row message')} "
    "line row seq sequence order id no nr number #",
    "timestamp": "timestamp time",
}
AUXILIARY_ROLES = ("coder", "utterance_id", "timestamp")
"""Roles of user columns that help to read the rows. They are not part of `BuiltinCells`."""


def normalise_column_name(name: str) -> str:
    """Return the column `name` case-folded and without accents, spaces or punctuation."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).casefold())
    return letters or name.strip()


def get_role(key: str) -> str:
    return _ROLE_SYNONYMS.get(key.lower(), key.lower())


def resolve_requested_columns(
    requested_columns: Mapping[str, str], names: list[str], location: str
) -> dict[str, list[int]]:
    """Map each role in `requested_columns` to indices in `names`; [] marks an absent role."""
    explicit: dict[str, list[int]] = {}
    for key, value in requested_columns.items():
        if (role := get_role(key)) == CODED_BY:
            continue
        if role not in (*COLUMN_ALIASES, "row_order", *MODEL_COLUMNS):
            raise InputError(
                f"--columns {key}={value}: specify the built-in name first, as in text=Utterance; "
                "the built-in names are dialogue, turn, order, speaker, text, dimension, act, "
                "frames, cases, start, end, coder and utterance_id"
            )
        # A header cell may itself hold a line break.
        requested_names = [value] if value in names else value.split("\n")
        indices = [_find_column(name, names, location) for name in requested_names if name]
        explicit[role] = list(dict.fromkeys([*explicit.get(role, []), *indices]))
        if len(explicit[role]) > 1 and role not in ("act", "dialogue"):
            raise InputError(
                f"--columns names several columns for {key}; only act and dialogue take several"
            )
    return explicit


def _find_column(name: str, names: list[str], location: str) -> int:
    keys = list(map(normalise_column_name, names))
    if name not in names and normalise_column_name(name) not in keys:
        raise InputError(
            f"{location}: there is no column {name!r} among {quote_names(names)}; correct --columns"
        )
    return names.index(name) if name in names else keys.index(normalise_column_name(name))


def assign_roles(
    roles: Sequence[str],
    names: list[str],
    samples: ColumnSamples,
    explicit: Mapping[str, list[int]],
    is_exported: bool,
    location: str,
) -> dict[str, int]:
    """Return the column index of each role: from `explicit`, or else by COLUMN_ALIASES."""
    keys = list(map(normalise_column_name, names))
    columns = {role: indices[0] for role, indices in explicit.items() if indices}
    assigned_indices = {index for indices in explicit.values() for index in indices}
    for role in dict.fromkeys(("text", *roles, *(() if is_exported else AUXILIARY_ROLES))):
        alias_keys = [normalise_column_name(role)] if is_exported else []
        if "roworder" not in keys or role in ("dialogue", "speaker", "text", "act"):
            alias_keys += COLUMN_ALIASES.get(role, "").split()
        unassigned = {
            keys[i]: i for i in reversed(range(len(samples))) if i not in assigned_indices
        }
        for column in [
            unassigned[key] for key in alias_keys if key in unassigned and role not in explicit
        ]:
            if is_exported or _is_plausible(role, keys[column], samples, column, columns):
                if names.count(name := names[column]) > 1 and role not in AUXILIARY_ROLES:
                    raise InputError(f"{location}: two columns are named {name!r}; rename one")
                columns[role] = column
                assigned_indices.add(column)
                break
    return columns


def _is_plausible(
    role: str, key: str, samples: ColumnSamples, column: int, columns: Mapping[str, int]
) -> bool:
    """Return whether the `samples` of `column` are valid for `role`, if `key` is ambiguous."""
    filled_cells = list(filter(None, samples[column]))
    if role == "dialogue" and key in ("id", "file", "fileid", "filename"):
        # An id that has one utterance, even on a row for each coder, identifies the row.
        utterances = zip(samples[column], samples[columns.get("text", column)], strict=True)
        row_count = len({pair for pair in utterances if pair[0]}) + samples[column].count("")
        id_count = len(set(filled_cells))
        return row_count >= _MIN_ROWS_PER_ID * id_count if key == "id" else row_count > id_count
    # Numeric cells indicate video frames or support tickets.
    if (
        key in ("frame", "case")
        and filled_cells
        and all(re.fullmatch(r"(\w*[-#])?\d+", c) for c in filled_cells)
    ):
        return False
    return role not in ("frames", "cases") or "act" in columns


def quote_names(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:30]) for name in list(names)[:20] if name) or "the cells"

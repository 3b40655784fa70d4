"""Detection of the code columns of a coding sheet, such as `Teacher Tag` and `Student Tag`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.tables.cells import FILLERS, is_placeholder, parse_word_set

_CODE_WORDS = parse_word_set(
    "act acts da code codes coding label labels tag tags move moves behaviour behavior behaviours "
    "behaviors intent strategy strategies tactic codigo etiqueta acto acte kode"
)
_QUALIFIED_CODE_WORDS = {"talk", "category", "annotation", "annotations"}
"""Words that indicate a code column only after a role, as in `client_talk_type`."""
_ROLE_WORDS = parse_word_set(
    "therapist counsellor counselor clinician practitioner provider coach helper client patient "
    "doctor physician nurse teacher tutor instructor student students pupil learner tutee child "
    "parent mother adult caregiver interviewer interviewee respondent agent operator customer "
    "caller user system bot assistant buyer seller persuader persuadee er ee seeker supporter t s "
    "c p"
)
_ORDINAL_WORDS = parse_word_set("main primary secondary first second third additional")
_NEUTRAL_WORDS = parse_word_set(
    "type final gold consensus agreed manual human dialogue dialog speech discourse utterance "
    "behavioural behavioral negotiation mi misc miti rias damsl swda iso of the for de del"
)
_NON_CODE_WORDS = parse_word_set(
    "id zip post postal country area language error status source model predicted confidence "
    "score count time date by note notes comment comments speaker participant turn"
)
_MIN_IDENTIFIER_ROWS = 4


@dataclass(frozen=True)
class _CandidateColumn:
    """A possible code column. `codes` maps sample row indices to name keys, without fillers."""

    index: int
    words: list[str]
    roles: set[str]
    codes: dict[int, str]

    @property
    def stem(self) -> list[str]:
        """Return the words of the column name, excluding numbers and ordinals."""
        return [word for word in self.words if not (word.isdigit() or word in _ORDINAL_WORDS)]

    @property
    def has_unambiguous_name(self) -> bool:
        other_words = set(self.stem) - self.roles - _NEUTRAL_WORDS - _QUALIFIED_CODE_WORDS
        return other_words <= _CODE_WORDS and bool(other_words or self.roles)

    def is_companion_of(self, act: _CandidateColumn) -> bool:
        """Return whether this column holds secondary or other-role codes for the `act` column."""
        is_for_role = bool(self.roles and self.codes) and self.has_unambiguous_name
        return self.stem == act.stem or (is_for_role and self.codes.keys().isdisjoint(act.codes))


def split_words(name: str) -> list[str]:
    """Split the column `name` into lower-case words and numbers, without accents."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name[:100]) if not unicodedata.combining(c)
    )
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])|'s\b", " ", letters).lower())


def has_code_name(name: str) -> bool:
    """Return whether the column `name` matches the naming pattern of a code column."""
    words = set(split_words(name))
    return bool(words & (_CODE_WORDS | _QUALIFIED_CODE_WORDS)) and not words & _NON_CODE_WORDS


def is_column_for_speaker(column_name: str, speaker: str) -> bool:
    """Return whether `column_name` names `speaker`, as `Teacher Tag` names `T` and `Teacher 2`."""
    speaker_words = [word for word in split_words(speaker) if not word.isdigit()]
    words = [word for word in split_words(column_name) if word not in _CODE_WORDS][:2]
    roles = [word for word in words if word not in _ORDINAL_WORDS | _NEUTRAL_WORDS][:1]
    return any(role.startswith(word) for role in roles for word in speaker_words)


def find_sentinel_values(
    samples: Sequence[Sequence[str]], speakers: Sequence[tuple[str, str]]
) -> set[str]:
    """Return FILLERS, plus any sentinel such as `999` in the `samples` of other roles' columns."""
    rows = [
        {
            index: compute_name_key(cell)
            for index, cell in enumerate(row)
            if not is_placeholder(cell)
        }
        for row in zip(*samples, strict=True)
    ]
    counts = Counter(key for row in rows if len(row) > 1 for key in set(row.values()))
    for filler, count in counts.most_common(1):
        coded_columns = {
            (speaker, index)
            for (_, speaker), row in zip(speakers, rows, strict=True)
            for index, key in row.items()
            if key != filler
        }
        column_count = len({index for _, index in coded_columns})
        has_one_column_per_speaker = len(dict(coded_columns)) == len(coded_columns)
        if count == sum(map(bool, rows)) and column_count > 1 and has_one_column_per_speaker:
            return FILLERS | {filler}
    return FILLERS


def select_code_columns(
    names: Sequence[str],
    samples: Mapping[int, Sequence[str]],
    speakers: Sequence[tuple[str, str]],
    act_index: int | None,
) -> list[int]:
    """Return the indices of the code columns, or only `act_index` if they are ambiguous.

    `samples` has the first cells of each candidate column, and `speakers` the dialogue and the
    speaker of each sampled row. `act_index` is the column named by an alias of "act", if any.
    """
    role_words = _ROLE_WORDS.union(*(split_words(speaker) for _, speaker in set(speakers)))
    fillers = find_sentinel_values(list(samples.values()), speakers)
    columns = [_build_candidate(i, names[i], c, role_words, fillers) for i, c in samples.items()]
    if act_index is not None:
        [act] = [column for column in columns if column.index == act_index]
        selected = [act, *(c for c in columns if c is not act and c.is_companion_of(act))]
    else:
        selected = [column for column in columns if column.has_unambiguous_name]
        ambiguous = [
            column for column in columns if column.codes and not column.has_unambiguous_name
        ]
        coded_speakers = [{speakers[row][1] for row in c.codes} for c in selected + ambiguous]
        if len(coded_speakers) > 1 and all(
            a.isdisjoint(b) for a, b in combinations(coded_speakers, 2)
        ):
            selected += ambiguous
        if any(_is_identifier(column, speakers, len(selected) == 1) for column in selected):
            return []
    if all(_are_compatible(first, second) for first, second in combinations(selected, 2)):
        return [column.index for column in selected]
    return [] if act_index is None else [act_index]


def _build_candidate(
    index: int, name: str, cells: Sequence[str], role_words: set[str], fillers: set[str]
) -> _CandidateColumn:
    words = split_words(name)
    codes = {
        row: key
        for row, cell in enumerate(cells)
        if not is_placeholder(cell) and (key := compute_name_key(cell)) not in fillers
    }
    roles = {word for word in words if word in role_words and not word.isdigit()}
    return _CandidateColumn(index, words, roles, codes)


def _is_identifier(
    column: _CandidateColumn, speakers: Sequence[tuple[str, str]], is_only_column: bool
) -> bool:
    """Return whether `column` is constant for each of `speakers`, as a participant id is."""
    if not is_only_column and len(column.codes) < len(speakers):
        return False
    pairs = {(speakers[row], code) for row, code in column.codes.items()}
    is_constant = len(pairs) == len({speaker for speaker, _ in pairs})
    return is_constant and len(column.codes) >= max(_MIN_IDENTIFIER_ROWS, 2 * len(pairs))


def _are_compatible(first: _CandidateColumn, second: _CandidateColumn) -> bool:
    """Return whether `first` and `second` cover different rows, roles or code priorities.

    The columns of two coders, or of two schemes, are not compatible.
    """
    shared_rows = first.codes.keys() & second.codes.keys()
    if not shared_rows or (first.roles and second.roles and first.roles != second.roles):
        return True
    equal_count = sum(first.codes[row] == second.codes[row] for row in shared_rows)
    is_sparser = len(second.codes) < len(first.codes)
    return first.stem == second.stem and is_sparser and equal_count * 10 <= len(shared_rows)

"""Detection of automatic cell conversions by spreadsheets or pandas, which are not edits."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from fsdialog.corpus.model import NIL
from fsdialog.formats.spelling import compute_name_key
from fsdialog.formats.tables.cells import FILLERS, is_placeholder, parse_number
from fsdialog.formats.tables.codes import LabelCells
from fsdialog.formats.tables.columns import TableHeader

_AUTOCORRECTED = str.maketrans("‘’‚“”„«»–—−", "'''" + '"' * 5 + "---")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|ene|abr|ago|dic|mrz|mai|okt|dez)\w?\.?"
_CONVERTED = re.compile(
    r"(\d{4}-\d\d-|\d\d?/\d\d?/|\d\d[-.]\d\d[-.])\d{2,4}([ t].*)?"
    rf"|\d\d?[-/. ]+{_MONTH}([-/. ]+\d+)?|{_MONTH}[-/. ]+\d+|[34]\d{{4}}"
    r"|\d\d?:\d\d:\d\d.*|[\d.,]+ ?%|0[.,]\d+|-\d+|#[a-z/0]+[?!]?|err:\d+",
    re.IGNORECASE,
)
"""A date or its serial number, a time, a proportion, a debit or an error, as saved."""
_CONVERTIBLE = re.compile(
    rf"[-+=@].*|[-\d\s.,:/%$()]+(e[-+]?\d+)?|\d*\W?{_MONTH}\W?\d+|\d+\W?{_MONTH}", re.IGNORECASE
)
_MAX_CONVERTIBLE_LENGTH = 60
_MIN_RENAMED_ROWS = 5


def is_convertible(text: str) -> bool:
    """Return whether a spreadsheet may convert `text` to a number, a date or an error value."""
    if len(text) > _MAX_CONVERTIBLE_LENGTH or re.fullmatch(r"0|[1-9]\d{0,10}", text):
        return False
    return is_placeholder(text) or _CONVERTIBLE.fullmatch(text) is not None


def is_autoformatted(original: str, cell: str) -> bool:
    """Return whether `cell` can result from autoformatting or autocorrecting `original`."""
    if _normalise_name(original) == _normalise_name(cell):
        return True
    before, after = parse_number(original), parse_number(cell)
    if before is not None and after is not None:
        tolerance = 0.01 if "e" in cell.lower() else 1e-14
        return math.isclose(before, after, rel_tol=tolerance)
    # A person who types another code of the scheme, such as 1-3 for 1-2, keeps its pattern.
    return _mask_digits(original) != _mask_digits(cell) and any(
        _CONVERTED.fullmatch(a.strip()) and is_convertible(b)
        for a, b in ((cell, original), (original, cell))
    )


def is_corrected(cells: LabelCells, header: TableHeader) -> bool:
    """Return whether the label `cells` differ from `model_label`, ignoring autoformatting.

    A level whose column was deleted is not compared.
    """
    cell_label = f"{cells.act}:{cells.frames or NIL}:{cells.cases or NIL}"
    if is_autoformatted(
        cells.model_label, cell_label if cells.frames or cells.cases else cells.act
    ):
        return False
    if header.has_one_label_column:
        levels = dict(enumerate(cells.act.split(":", 2)))
    else:
        roles = enumerate(("act", "frames", "cases"))
        levels = {i: cells[i] for i, role in roles if role in header.builtin_columns}
    has_levels = cells.model_label.count(":") > max(levels[0].count(":"), 1)
    predicted = cells.model_label.rsplit(":", 2) if has_levels else [cells.model_label, "", ""]
    return any(
        not is_autoformatted(predicted[i], cell)
        and (i == 0 or _normalise_names(predicted[i]) != _normalise_names(cell))
        for i, cell in levels.items()
    )


def find_renamed_acts(counts: Mapping[LabelCells, int]) -> dict[str, str]:
    """Return {predicted act: new act} for each act that is replaced in all rows of `counts`."""
    replacements: defaultdict[str, Counter[str]] = defaultdict(Counter)
    act_counts: Counter[str] = Counter()
    for cells, count in counts.items():
        act_counts[cells.act] += count * bool(cells.model_label)
        replacements[cells.model_label.partition(":")[0]][cells.act] += count
    # If no prediction is unchanged, the whole scheme was recoded, including its rare acts.
    replacements.pop("", None)
    is_recoded = act_counts.total() >= _MIN_RENAMED_ROWS and all(
        len(acts) == 1 and acts.keys().isdisjoint(replacements) for acts in replacements.values()
    )
    return {
        predicted: new_act
        for predicted, acts in replacements.items()
        for new_act, count in acts.items()
        if (is_recoded or _MIN_RENAMED_ROWS <= count == acts.total() == act_counts[new_act])
        and new_act.partition(":")[0] not in replacements
        and not is_placeholder(new_act)
        and not is_autoformatted(predicted, new_act.partition(":")[0])
    }


def _mask_digits(text: str) -> str:
    return re.sub(r"\d+", "0", text.strip())


def _normalise_name(name: str) -> str:
    key = compute_name_key(name.translate(_AUTOCORRECTED)).lstrip("'")
    return "nan" if is_placeholder(key) and key.isalpha() else key


def _normalise_names(names: str) -> set[str]:
    keys = {_normalise_name(name).strip("[]'\"") for name in re.split("[,;]", names)}
    return {key for key in keys if not is_placeholder(key)} - FILLERS

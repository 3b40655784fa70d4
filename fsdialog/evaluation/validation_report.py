"""The report of `validate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from fsdialog.corpus import Span
from fsdialog.reporting.tables import Report, ReportTable, format_count, format_excerpt
from fsdialog.schemes.rules import Severity

# A message that occurs more than MAX_REPEATS times is printed only EXAMPLE_COUNT times.
MAX_REPEATS, EXAMPLE_COUNT = 20, 3
MAX_ISSUE_ROWS, MAX_SUSPECT_ROWS = 500, 50


class CorpusLocation(Struct, kw_only=True):
    """A location in a corpus. `turn` counts from 1, and `source_row` is the input table's row."""

    file: str | None
    dialogue: str | int
    turn: int | None = None
    span: Span | None = None
    text: str = ""
    source_row: int | None = None

    def format_cells(self) -> dict[str, str]:
        return {
            "Dialogue": str(self.dialogue),
            "Turn": str(self.turn or ""),
            "Source row": "" if self.source_row is None else str(self.source_row),
            "Text": format_excerpt(self.text),
        }


class ValidationIssue(CorpusLocation, kw_only=True):
    severity: Severity
    check: str
    message: str
    suggestion: str | None = None


class SuspectLabel(CorpusLocation, kw_only=True):
    """A manual `label` that differs from the out-of-fold prediction `suggestion`."""

    label: str
    suggestion: str
    confidence: float


class ValidationReport(Report, kw_only=True):
    """The errors and warnings of a corpus, listed in corpus order in `faults`.

    `broken_rules` and `unchecked_rules` map rule names to descriptions. `suspects` is sorted by
    descending confidence, and is None unless it was requested.
    """

    scheme: str | None
    dialogues: int
    labels: int
    model_labels: int
    errors: int
    warnings: int
    faults: list[ValidationIssue]
    broken_rules: dict[str, str]
    unchecked_rules: dict[str, str]
    suspects: list[SuspectLabel] | None = None

    def build_sections(self) -> Sequence[ReportTable | str]:
        rule_sets = {
            "Violated rules": self.broken_rules,
            "Rules that cannot be checked from labels alone": self.unchecked_rules,
        }
        totals = [format_count(self.errors, "error"), format_count(self.warnings, "warning")]
        if self.suspects is not None:
            totals.append(format_count(len(self.suspects), "suspect"))
        predicted = f" ({self.model_labels:,} predicted)" if self.model_labels else ""
        scheme = f"against {self.scheme}" if self.scheme else "with no scheme"
        return [
            *_list_issues(self.faults),
            *(_list_suspects(self.suspects) if self.suspects else ()),
            *(
                ReportTable(title, ["Rule", "Description"], [*rules.items()], 2)
                for title, rules in rule_sets.items()
                if any(rules.values())
            ),
            f"Checked {format_count(self.labels, 'label')}{predicted} in "
            f"{format_count(self.dialogues, 'dialogue')} {scheme}: {', '.join(totals)}.",
        ]


def _list_issues(issues: list[ValidationIssue]) -> Iterator[ReportTable]:
    totals = Counter([issue.message for issue in issues])
    occurrences: Counter[str] = Counter()
    printed = []
    for issue in sorted(issues, key=lambda issue: issue.severity):
        occurrences[issue.message] += 1
        if (total := totals[issue.message]) <= MAX_REPEATS:
            printed.append(issue)
        elif occurrences[issue.message] <= EXAMPLE_COUNT:
            printed.append(replace(issue, message=f"{issue.message} ({total:,} times)"))
    printed = printed[:MAX_ISSUE_ROWS]
    for (severity, file), group in groupby(printed, lambda issue: (issue.severity, issue.file)):
        title = f"{severity.capitalize()}s{f' in {file}' if file else ''}"
        yield _build_table(title, [i.format_cells() | {"Message": i.message} for i in group])
    if len(printed) < len(issues):
        checks = Counter([(issue.check, issue.severity) for issue in issues])
        rows = [[*check, f"{count:,}"] for check, count in checks.most_common()]
        title = f"{len(printed):,} issues are shown, and --json lists them all"
        yield ReportTable(title, ["Check", "Severity", "Count"], rows, 2)


def _list_suspects(suspects: list[SuspectLabel]) -> Iterator[ReportTable | str]:
    common_file = suspects[0].file if len({suspect.file for suspect in suspects}) == 1 else None
    rows = [
        {"File": "" if common_file else s.file or "", **s.format_cells(), "Label": s.label}
        | {"Prediction": s.suggestion, "Confidence": f"{s.confidence:.2f}"}
        for s in suspects[:MAX_SUSPECT_ROWS]
    ]
    yield _build_table(f"Suspect labels{f' in {common_file}' if common_file else ''}", rows)
    if len(rows) < len(suspects):
        yield f"These are the {len(rows)} most confident, and --json lists them all."


def _build_table(title: str, rows: list[dict[str, str]]) -> ReportTable:
    """Return a table of `rows`, omitting the columns that are empty in every row."""
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return ReportTable(title, header, [[row[name] for name in header] for row in rows], len(header))

"""Coverage and nesting statistics of the games in a corpus."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from fsdialog.analysis.games import Game, GameGrammar, GameMove, parse_simple_games
from fsdialog.batch.segments import SegmentRow, count_labels, format_prediction_notes
from fsdialog.reporting.tables import Report, ReportTable
from fsdialog.schemes import Scheme

_OUTCOME_DESCRIPTIONS = {
    "nested": "Answered after a game nested in it",
    "reopened": "Answered together with the asker's next question",
    "delayed": "Answered after an or-clause or other talk",
    "unanswered": "Not answered",
}


class GameTypeCounts(Struct, kw_only=True):
    openers: int  # Segments whose act can open this game type.
    games: int
    answered: int
    abandoned: int
    acknowledged: int
    or_clauses: int
    nested: int  # Games that have a parent.
    segments: int  # Segments in answered games.


class NestingCounts(Struct, kw_only=True):
    """The games of type `inner` whose parent has type `outer`."""

    outer: str
    inner: str
    games: int
    inner_probability: float  # P(parent has type `outer` | type `inner`).
    outer_probability: float  # P(some child has type `inner` | type `outer`).


class GamesReport(Report, kw_only=True):
    """Game statistics. `coverage` is the percentage of `kept` segments in an answered game."""

    scheme: str
    parser: str
    dialogues: int
    segments: int
    model_labels: int
    unknown_acts: int
    kept: int  # Labelled segments whose act is not in the scheme's `ignore`.
    covered: int
    coverage: float
    kinds: dict[str, GameTypeCounts]
    nesting: list[NestingCounts]
    left_over: dict[str, int] | None  # Outcomes of the questions that the simple parser misses.

    def build_sections(self) -> list[ReportTable | str]:
        header = ("Kind", "Openers", "Games", "Answered", "Abandoned", "Acknowledged")
        kinds = [
            (name, *(f"{getattr(counts, field):,}" for field in counts.__struct_fields__))
            for name, counts in self.kinds.items()
        ]
        sections: list[ReportTable | str] = [
            f"Scheme {self.scheme}, {self.parser} parser. Dialogues: {self.dialogues:,}. "
            f"Segments: {self.segments:,}, of which {self.kept:,} are kept.\n"
            f"Answered games cover {self.covered:,} of those ({self.coverage:.1f}%).",
            ReportTable("Games", (*header, "Or-clauses", "Nested", "Segments"), kinds),
        ]
        if self.nesting:
            rows = [
                (
                    n.outer,
                    n.inner,
                    f"{n.games:,}",
                    f"{n.inner_probability:.3f}",
                    f"{n.outer_probability:.3f}",
                )
                for n in self.nesting
            ]
            titles = ("Outer", "Inner", "Games", "P(inner is in outer)", "P(outer holds inner)")
            sections.append(ReportTable("Nesting", titles, rows, 2))
        if self.left_over and (total := sum(self.left_over.values())):
            outcomes = [
                (_OUTCOME_DESCRIPTIONS[k], f"{n:,}", f"{n / total:.1%}")
                for k, n in self.left_over.items()
            ]
            title = f"The {total:,} questions that the simple parser misses"
            sections.append(ReportTable(title, ("Outcome", "Questions", "Proportion"), outcomes))
        if self.unknown_acts:
            sections.append(
                f"Segments whose act is not in the scheme: {self.unknown_acts:,}. "
                "`fsdialog validate` lists them."
            )
        return sections + list(format_prediction_notes(self.model_labels, self.segments))


def summarise_games(
    lines: Sequence[Sequence[SegmentRow]],
    parses: Sequence[list[Game]],
    scheme: Scheme,
    *,
    simple: bool,
) -> GamesReport:
    """Build the report from the `lines` and the games (`parses`) of each dialogue."""
    rules, all_lines = GameGrammar(scheme), [line for group in lines for line in group]
    label_count, predicted_count = count_labels(all_lines)
    acts = Counter([line.act for line in all_lines])
    games = [game for parse in parses for game in parse]
    kinds = {
        game_type.name: _count_games(
            [game for game in games if game.game_type.name == game_type.name],
            sum(acts[act] for act in game_type.open),
        )
        for game_type in rules.types[: 1 if simple else None]
    }
    inner_counts = Counter(
        (game.parent.game_type.name, game.game_type.name) for game in games if game.parent
    )
    outer_counts = Counter(
        (game.game_type.name, k.name) for game in games for k in game.nested_types
    )
    kept = label_count - sum(acts[act] for act in rules.ignore)
    covered = sum(counts.segments for counts in kinds.values())
    outcomes = (
        Counter(
            outcome
            for dialogue_lines, parse in zip(lines, parses, strict=True)
            for outcome in classify_missed_questions(dialogue_lines, parse, rules).values()
        )
        if not simple
        else None
    )
    return GamesReport(
        scheme=scheme.name,
        parser="simple" if simple else "stack",
        dialogues=len(lines),
        segments=label_count,
        model_labels=predicted_count,
        unknown_acts=label_count - sum(acts[act] for act in scheme.acts),
        kept=kept,
        covered=covered,
        coverage=100 * covered / max(kept, 1),
        kinds=kinds,
        nesting=[
            NestingCounts(
                outer=outer,
                inner=inner,
                games=count,
                inner_probability=count / kinds[inner].games,
                outer_probability=outer_counts[outer, inner] / kinds[outer].games,
            )
            for (outer, inner), count in inner_counts.most_common()
        ],
        left_over=None
        if outcomes is None
        else {outcome: outcomes[outcome] for outcome in _OUTCOME_DESCRIPTIONS},
    )


def classify_missed_questions(
    lines: Sequence[SegmentRow], games: Sequence[Game], rules: GameGrammar
) -> dict[int, str]:
    """Map the line index of each question that the simple parser misses to its outcome."""
    parsed = {min(game.moves) for game in parse_simple_games(lines, rules)}
    outcomes = {
        index: "unanswered"
        for index, line in enumerate(lines)
        if line.act in rules.types[0].open and index not in parsed
    }
    for game in games:
        if game.answerer is not None:
            questions = game.find_lines(GameMove.OPEN, GameMove.REOPEN)
            for index in outcomes.keys() & questions:
                flat_outcome = "delayed" if index == questions[-1] else "reopened"
                outcomes[index] = "nested" if game.nested_types else flat_outcome
    return outcomes


def _count_games(games: list[Game], openers: int) -> GameTypeCounts:
    statuses = Counter(game.status for game in games)
    return GameTypeCounts(
        openers=openers,
        games=len(games),
        answered=statuses["answered"],
        abandoned=statuses["abandoned"],
        acknowledged=sum(GameMove.ACKNOWLEDGE in game.moves.values() for game in games),
        or_clauses=sum(GameMove.OR_CLAUSE in game.moves.values() for game in games),
        nested=sum(game.parent is not None for game in games),
        segments=sum(len(game.moves) for game in games if game.answerer is not None),
    )

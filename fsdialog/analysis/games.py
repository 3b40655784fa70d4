"""Parsers of one dialogue into the dialogue games of a scheme (docs/structure.md).

Carletta et al. (1997), "The Reliability of a Dialogue Structure Coding Scheme".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from fsdialog.batch.segments import SegmentRow
from fsdialog.errors import InputError
from fsdialog.schemes import Scheme

MAX_DEPTH = 8

# (indices of the lines that set a topic, index of a later line) -> whether it is on that topic.
TopicPredicate = Callable[[Sequence[int], int], bool]


class GameMove(StrEnum):
    """The role of a segment in its game."""

    OPEN = "open"
    REOPEN = "reopen"
    OR_CLAUSE = "or_clause"
    HOLD = "hold"
    ANSWER = "answer"
    ACKNOWLEDGE = "acknowledge"
    CLOSE = "close"


class GameType:
    """A game definition of a scheme, with its act groups expanded."""

    def __init__(self, name: str, scheme: Scheme) -> None:
        game = scheme.games.kinds[name]
        self.name = name
        self.open = scheme.expand_groups(game.open)
        self.answer = scheme.expand_groups(game.answer or scheme.acts)
        self.late_answer = scheme.expand_groups(game.late_answer)
        self.accepts_any_answer = not game.answer
        self.acknowledge = scheme.expand_groups(game.acknowledge)
        self.or_clause = scheme.expand_groups(game.or_clause)
        self.hold = scheme.expand_groups(game.hold)
        self.close = scheme.expand_groups(game.close)
        self.nests = scheme.games.kinds.keys() if game.nests is None else game.nests
        self.needs_answer = game.needs_answer


class GameGrammar:
    """The game types of a scheme. An act that several types list in `open` opens the first."""

    def __init__(self, scheme: Scheme) -> None:
        if not scheme.games.kinds:
            raise InputError(
                f"the scheme {scheme.name!r} has no games; add a [games.kinds.NAME] table "
                "with the keys `open` and `answer`"
            )
        self.types = [GameType(name, scheme) for name in scheme.games.kinds]
        self.types_by_opener = {
            act: game_type for game_type in reversed(self.types) for act in game_type.open
        }
        self.ignore = scheme.expand_groups(scheme.games.ignore)
        self.timeout = scheme.games.patience


@dataclass(eq=False, slots=True)
class Game:
    """One parsed game. In each dialogue, ids count from 1 in order of opening."""

    id: int
    game_type: GameType
    opener: str
    parent: Game | None = None
    moves: dict[int, GameMove] = field(default_factory=dict)  # By line index, ascending.
    answerer: str | None = None
    nested_types: set[GameType] = field(default_factory=set)

    @property
    def status(self) -> str:
        if self.answerer is not None:
            return "answered"
        return "abandoned" if self.game_type.needs_answer else "unanswered"

    def find_lines(self, *moves: GameMove) -> list[int]:
        """Return the indices of the lines that have one of `moves`."""
        return [index for index, move in self.moves.items() if move in moves]


def parse_simple_games(
    lines: Sequence[SegmentRow], rules: GameGrammar, is_on_topic: TopicPredicate | None = None
) -> list[Game]:
    """Parse `lines` into games of the first type in `rules`, without nesting.

    A game is a turn-final question and the next speaker's turn up to their first question.
    Marchesani (2014), "Automated Parsing of Dialogue Games in Open Ended Dialogue".
    """
    game_type, games = rules.types[0], list[Game]()
    game = None
    for index, line in enumerate(lines):
        if line.act in rules.ignore:
            continue
        if line.act in game_type.open:
            game = Game(len(games) + 1, game_type, line.speaker, moves={index: GameMove.OPEN})
        elif game is None or line.act is None or line.speaker == game.opener:
            game = None
        elif game.answerer is None:
            game.answerer, game.moves[index] = line.speaker, GameMove.ANSWER
            games.append(game)
        elif _continues_answer(game, line, index, is_on_topic):
            game.moves[index] = GameMove.ANSWER
        else:
            game = None
    return games


def parse_nested_games(
    lines: Sequence[SegmentRow], rules: GameGrammar, is_on_topic: TopicPredicate | None = None
) -> list[Game]:
    """Parse `lines` into nested games, with a stack of the open games.

    A line joins the innermost game in which it is a valid move, which pops the games above that
    one. Otherwise it opens a new game, if its act can.
    """
    parser = _StackParser(rules, is_on_topic)
    for index, line in enumerate(lines):
        if line.act not in rules.ignore:
            parser.consume_line(index, line)
    return parser.games


class _StackParser:
    def __init__(self, rules: GameGrammar, is_on_topic: TopicPredicate | None) -> None:
        self.rules, self.is_on_topic = rules, is_on_topic
        self.games: list[Game] = []
        self.stack: list[Game] = []
        self.unrelated_count = 0  # Lines so far that were in no game or only extended an answer.
        self.deadlines: dict[Game, int] = {}

    def consume_line(self, index: int, line: SegmentRow) -> None:
        if self.stack and self._answers_implicitly(self.stack[-1], index, line):
            self.stack.pop().answerer = line.speaker
        for game in reversed(self.stack):
            if move := self._classify_move(game, index, line):
                del self.stack[self.stack.index(game) + 1 :]
                return self._add_move(game, index, line, move)
        if game_type := self.rules.types_by_opener.get(line.act or ""):
            return self._open_game(game_type, index, line)
        self.unrelated_count += 1
        while self.stack and not self._stays_open(self.stack[-1], line):
            self.stack.pop()
        return None

    def _stays_open(self, game: Game, line: SegmentRow) -> bool:
        """Return whether `game` is pending, or is unanswered and `line` is by its opener."""
        return self._is_pending(game) or (game.answerer is None and line.speaker == game.opener)

    def _answers_implicitly(self, game: Game, index: int, line: SegmentRow) -> bool:
        """Return whether `line` answers a `game` that accepts any act, and also has another move.

        A repetition after "Pardon?" may answer the outer game or open a new one.
        """
        if (
            not (game.game_type.accepts_any_answer and self._is_pending(game))
            or line.speaker == game.opener
        ):
            return False
        outer = game.parent
        if outer and line.speaker == outer.opener and line.act in outer.game_type.open:
            return False
        return line.act in self.rules.types_by_opener or bool(
            outer and self._classify_move(outer, index, line)
        )

    def _classify_move(self, game: Game, index: int, line: SegmentRow) -> GameMove | None:
        game_type, act, is_opener = game.game_type, line.act, line.speaker == game.opener
        if game.answerer is not None:
            in_answer = next(reversed(game.moves.values())) is GameMove.ANSWER
            can_answer = (
                in_answer and act in game_type.answer and act not in self.rules.types_by_opener
            )
            if can_answer and _continues_answer(game, line, index, self.is_on_topic):
                return GameMove.ANSWER
            if is_opener and act in game_type.acknowledge:
                return GameMove.ACKNOWLEDGE
            return GameMove.CLOSE if act in game_type.close else None
        if act in game_type.late_answer and not is_opener:
            return GameMove.ANSWER
        if not self._is_pending(game):
            return None
        if act in game_type.or_clause:
            return GameMove.OR_CLAUSE
        if is_opener:
            has_only_repairs = all(inner.accepts_any_answer for inner in game.nested_types)
            return GameMove.REOPEN if act in game_type.open and has_only_repairs else None
        if act in game_type.hold:
            return GameMove.HOLD
        return GameMove.ANSWER if act in game_type.answer else None

    def _add_move(self, game: Game, index: int, line: SegmentRow, move: GameMove) -> None:
        game.moves[index] = move
        if move is GameMove.ANSWER:
            self.unrelated_count += game.answerer is not None
            game.answerer = line.speaker
        elif game.answerer is None:
            self.deadlines[game] = self.unrelated_count + self.rules.timeout

    def _open_game(self, game_type: GameType, index: int, line: SegmentRow) -> None:
        while self.stack and not self._can_nest(self.stack[-1], game_type, line.speaker):
            self.stack.pop()
        game = Game(
            len(self.games) + 1, game_type, line.speaker, self.stack[-1] if self.stack else None
        )
        if game.parent:
            game.parent.nested_types.add(game_type)
        self.games.append(game)
        self.stack.append(game)
        self._add_move(game, index, line, GameMove.OPEN)

    def _can_nest(self, game: Game, game_type: GameType, speaker: str) -> bool:
        """Return whether `game_type`, opened by `speaker`, can be nested in `game`.

        A game of the same type and speaker replaces `game` instead.
        """
        is_replacement = game.game_type is game_type and game.opener == speaker
        has_capacity = game_type.name in game.game_type.nests and len(self.stack) < MAX_DEPTH
        return self._is_pending(game) and has_capacity and not is_replacement

    def _is_pending(self, game: Game) -> bool:
        return game.answerer is None and self.unrelated_count <= self.deadlines[game]


def _continues_answer(
    game: Game, line: SegmentRow, index: int, is_on_topic: TopicPredicate | None
) -> bool:
    """Return whether `line` extends the answer of `game` and satisfies `is_on_topic`."""
    if line.speaker != game.answerer or is_on_topic is None:
        return line.speaker == game.answerer
    topic_indices = []
    for earlier_index, move in game.moves.items():
        topic_indices.append(earlier_index)
        if move is GameMove.ANSWER:
            break
    return is_on_topic(topic_indices, index)

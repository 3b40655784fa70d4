"""A corpus parsed into games, with its report, transcripts and annotated dialogues."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from fsdialog.analysis.games import Game, GameGrammar, parse_nested_games, parse_simple_games
from fsdialog.analysis.games_report import GamesReport, summarise_games
from fsdialog.arrays import compute_offsets
from fsdialog.batch.segments import SegmentBatch, SegmentRow, count_labels, replace_segments
from fsdialog.caching import cached_property
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.schemes import Scheme, list_builtin_schemes, load_scheme

GAMES_FIELD, GAME_FIELD, MOVE_FIELD = "dialogue_games", "dialogue_game", "dialogue_move"
STOP_WORD_PROPORTION = 0.7  # The most frequent stems, up to this proportion of tokens, are ignored.

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class ParsedGames:
    """The result of `fsdialog.games`. Iteration yields the dialogues, annotated with their games.

    Attributes
    ----------
    scheme : Scheme
        The scheme that was used.
    games : list of list of Game
        The games of each dialogue.
    report : GamesReport
        Counts, coverage and nesting statistics.
    """

    def __init__(
        self, dialogues: Iterable[Dialogue], scheme: Scheme | None, *, simple: bool, topics: bool
    ) -> None:
        self._dialogues, self._simple = list(dialogues), simple
        batch = SegmentBatch(self._dialogues)
        self.lines = batch.dialogue_rows
        self.scheme = _select_scheme(scheme, batch.rows)
        rules, parse = (
            GameGrammar(self.scheme),
            parse_simple_games if simple else parse_nested_games,
        )
        topic_words = _TopicWords(batch) if topics else None
        self.games = [
            parse(lines, rules, partial(topic_words.is_on_topic, offset) if topic_words else None)
            for offset, lines in zip(batch.offsets.tolist(), self.lines, strict=False)
        ]

    def __iter__(self) -> Iterator[Dialogue]:
        return map(_annotate_dialogue, self._dialogues, self.lines, self.games, strict=False)

    def __str__(self) -> str:
        return str(self.report)

    @cached_property
    def report(self) -> GamesReport:
        return summarise_games(self.lines, self.games, self.scheme, simple=self._simple)

    def transcripts(self, ids: str | Iterable[str | int] = ()) -> Iterator[str]:
        """Format dialogues as transcripts, indented by game.

        Parameters
        ----------
        ids : str or iterable of str or int, optional
            The ids of the dialogues to format. The default is all dialogues.

        Returns
        -------
        iterator of str
            One multi-line transcript per dialogue, in corpus order.
        """
        requested_ids = {ids} if isinstance(ids, str) else set(map(str, ids))
        if missing_ids := requested_ids - {str(dialogue.id) for dialogue in self._dialogues}:
            raise InputError(
                f"no dialogue has the id {min(missing_ids)!r}; "
                f"specify an id from the corpus, such as {str(self._dialogues[0].id)!r}"
            )
        for dialogue, lines, games in zip(self._dialogues, self.lines, self.games, strict=True):
            if not requested_ids or str(dialogue.id) in requested_ids:
                rows = [f"Dialogue {dialogue.id}", *_format_transcript(lines, games)]
                yield "".join(f"{_CONTROL_CHARACTERS.sub(' ', row).rstrip()}\n" for row in rows)


class _TopicWords:
    """The topic words of each line of `batch`: its word stems, excluding the most frequent."""

    def __init__(self, batch: SegmentBatch) -> None:
        is_word = batch.tokens.is_word
        stem_ids, line_indices = batch.stem_ids[is_word], batch.tokens.text_ids[is_word]
        frequencies = np.bincount(stem_ids)[stem_ids]
        # Stems of equal frequency are classified alike, so a small corpus keeps its rarest stems.
        cumulative_counts = np.cumsum(np.bincount(frequencies)[::-1])[::-1]
        is_topical = cumulative_counts[frequencies] > STOP_WORD_PROPORTION * len(stem_ids)
        lengths = np.bincount(line_indices[is_topical], minlength=len(batch.rows))
        self._stem_ids, self._offsets = stem_ids[is_topical], compute_offsets(lengths)

    def is_on_topic(self, offset: int, topic_indices: Sequence[int], index: int) -> bool:
        """Return whether line `index` has no topic word, or shares one with `topic_indices`.

        The indices are relative to `offset`, the batch index of the dialogue's first line.
        """
        stems = self._get_stems(offset + index)
        return not stems or any(stems & self._get_stems(offset + i) for i in topic_indices)

    def _get_stems(self, index: int) -> set[int]:
        return set(self._stem_ids[self._offsets[index] : self._offsets[index + 1]].tolist())


def _select_scheme(requested: Scheme | None, lines: list[SegmentRow]) -> Scheme:
    """Return `requested` or the best built-in scheme; it must define half the acts of `lines`."""
    label_count, _ = count_labels(lines)
    builtin_schemes = (
        scheme for scheme in map(load_scheme, list_builtin_schemes()) if scheme.games.kinds
    )
    choices = [requested] if requested else list(builtin_schemes)
    known_counts = [sum([line.act in scheme.acts for line in lines]) for scheme in choices]
    best = choices[known_counts.index(max(known_counts))]
    if 2 * max(known_counts) < label_count:
        act = next(line.act for line in lines if line.act and line.act not in best.acts)
        names = ", ".join(scheme.name for scheme in choices)
        raise InputError(
            f"most of the corpus's acts, such as {act!r}, are not in "
            f"{'the scheme' if requested else 'any built-in scheme with games'} ({names}); set "
            "--scheme to a file that has them, or rename them with `fsdialog transform --map`"
        )
    return best


def _annotate_dialogue(dialogue: Dialogue, lines: list[SegmentRow], games: list[Game]) -> Dialogue:
    """Return `dialogue` with `games` in its user fields, replacing any earlier games."""
    fields_by_line: dict[int, dict[str, Any]] = {
        index: {GAME_FIELD: game.id, MOVE_FIELD: move.value}
        for game in games
        for index, move in game.moves.items()
    }
    changed = {}
    for index, line in enumerate(lines):
        old = line.segment.extra or {}
        new = {
            k: v for k, v in old.items() if k not in (GAME_FIELD, MOVE_FIELD)
        } | fields_by_line.get(index, {})
        if new != old:
            changed[line.position] = replace(line.segment, extra=new or None)
    summaries = [
        {"id": game.id, "kind": game.game_type.name, "status": game.status}
        | ({"parent": game.parent.id} if game.parent else {})
        for game in games
    ]
    return replace(
        replace_segments(dialogue, changed), extra=(dialogue.extra or {}) | {GAMES_FIELD: summaries}
    )


def _format_transcript(lines: list[SegmentRow], games: list[Game]) -> Iterator[str]:
    """Yield transcript rows for `lines`, with a heading and an indent bar for each of `games`."""
    ends = {game: max(game.moves) for game in games}
    for game in reversed(games):
        if game.parent:
            ends[game.parent] = max(ends[game.parent], ends[game])
    starts = {min(game.moves): game for game in games}
    moves = {index: move for game in games for index, move in game.moves.items()}
    open_games: list[Game] = []
    for index, line in enumerate(lines):
        open_games = [game for game in open_games if ends[game] >= index]
        if new_game := starts.get(index):
            status = "" if new_game.answerer is not None else f", {new_game.status}"
            yield f"{'|  ' * len(open_games)}+- {new_game.id}: {new_game.game_type.name}{status}"
            open_games.append(new_game)
        tags = ", ".join(map(str, filter(None, (line.segment.label, moves.get(index)))))
        yield f"{'|  ' * len(open_games)}{line.turn.speaker}: {line.text}  {tags and f'[{tags}]'}"

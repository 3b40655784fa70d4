"""Simplification of the labels and turns of a corpus."""

import logging
from collections.abc import Iterable, Iterator, Mapping

from fsdialog.api.arguments import ensure_list
from fsdialog.corpus import Dialogue, transforms
from fsdialog.corpus.checks import check_dialogue
from fsdialog.corpus.model import NIL, parse_names
from fsdialog.errors import InputError
from fsdialog.files.guard import get_guard
from fsdialog.formats import Corpus, read
from fsdialog.formats.assembly import choose_separator
from fsdialog.schemes.names import suggest_name

log = logging.getLogger(__name__)


def transform(
    corpus: Corpus,
    *,
    drop: str | Iterable[str] = (),
    acts: Mapping[str, str] | None = None,
    frames: Mapping[str, str] | None = None,
    cases: Mapping[str, str] | None = None,
    join: bool = False,
    conflate: bool = False,
) -> Iterator[Dialogue]:
    """Drop, rename, join and conflate labels and turns, in that order.

    Parameters
    ----------
    corpus : path, Dialogue, DataFrame, or an iterable of paths or dialogues
        The dialogues, as for `read`.
    drop : str or iterable of str, optional
        The acts whose segments are removed, including their words.
    acts : mapping of str to str, optional
        The new name of each act.
    frames : mapping of str to str, optional
        The new name of each frame. "Nil" removes the frame.
    cases : mapping of str to str, optional
        The new name of each case. "Nil" removes the case.
    join : bool, default=False
        Whether to join a speaker's adjacent turns.
    conflate : bool, default=False
        Whether to merge each run of one act in a turn into one segment.

    Returns
    -------
    iterator of Dialogue
        The transformed dialogues, computed lazily.
    """
    dropped_acts, new_acts = set(ensure_list(drop)), dict(acts or {})
    for old, new in new_acts.items():
        if not new.strip():
            raise InputError(
                f"the act {old!r} is mapped to an empty name; specify a name, or use --drop"
            )
    new_frames, new_cases = (
        {old: new if parse_names(new) else NIL for old, new in (names or {}).items()}
        for names in (frames, cases)
    )

    def transform_dialogues() -> Iterator[Dialogue]:
        get_guard().loss_cause = "a transform cannot be undone"
        corpus_names: dict[str, set[str]] = {"act": set(), "frame": set(), "case": set()}
        for dialogue in read(corpus):
            _collect_names(dialogue, corpus_names)
            dialogue = transforms.remove_forecasts(dialogue)
            if dropped_acts:
                dialogue = transforms.drop_acts(dialogue, dropped_acts)
            if new_acts or new_frames or new_cases:
                dialogue = transforms.rename_labels(dialogue, new_acts, new_frames, new_cases)
            if join:
                dialogue = transforms.join_turns(dialogue, choose_separator)
                check_dialogue(dialogue, "after joining turns")
            yield transforms.conflate_runs(dialogue) if conflate else dialogue
        requested = {"act": dropped_acts | new_acts.keys(), "frame": new_frames, "case": new_cases}
        for level, names in corpus_names.items():
            for name in sorted(set(requested[level]) - names):
                log.warning("the corpus has no %s %r; %s", level, name, suggest_name(name, names))

    return transform_dialogues()


def _collect_names(dialogue: Dialogue, corpus_names: dict[str, set[str]]) -> None:
    segments = [segment for turn in dialogue.turns for segment in turn.segments]
    corpus_names["act"].update([s.act for s in segments if s.act])
    corpus_names["frame"].update([frame for s in segments for frame in s.frames])
    corpus_names["case"].update([case for s in segments for case in s.cases])
    corpus_names["case"].update([value.case for turn in dialogue.turns for value in turn.values])

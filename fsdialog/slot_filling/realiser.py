"""Template-based surface realisation of a dialogue manager's turns."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from fsdialog.arrays import collect_ints
from fsdialog.corpus import Dialogue, Label, Span, Turn
from fsdialog.errors import InputError
from fsdialog.slot_filling.anonymiser import collect_contact_keys
from fsdialog.slot_filling.assembly import (
    AnnotationTable,
    TurnPieces,
    assemble_turns,
    build_object_array,
)
from fsdialog.slot_filling.mentions import Mention, list_marked_mentions, normalise_value
from fsdialog.slot_filling.spans import split_text
from fsdialog.slot_filling.task_lexicon import TaskLexicon, get_last_word
from fsdialog.text.contacts import find_contacts

logger = logging.getLogger(__name__)


class SegmentPlan(NamedTuple):
    """A system segment to realise. `facts` are (case, value) pairs; `text` overrides templates."""

    act: str
    frames: tuple[str, ...] = ()
    facts: Sequence[tuple[str, str]] = ()
    text: str | None = None

    @property
    def cases(self) -> tuple[str, ...]:
        return tuple(case for case, _ in self.facts)

    @property
    def label(self) -> Label:
        return Label.from_names(self.act, self.frames, self.cases)


class SegmentTemplate(NamedTuple):
    """A delexicalised segment, whose fixed `texts` alternate with the gaps of `gap_cases`."""

    frames: tuple[str, ...]
    texts: tuple[str, ...]
    gap_cases: tuple[str, ...]
    is_turn_final: bool

    def match_gaps(self, plan: SegmentPlan) -> Iterator[tuple[str, str]]:
        """Yield the (case, value) pairs of `plan.facts` in the order of `gap_cases`."""
        facts = list(plan.facts)
        for gap_case in self.gap_cases:
            yield facts.pop([case for case, _ in facts].index(gap_case))


class TemplateRealiser:
    """Realises segments with templates from the turns of `speaker` in `dialogues`.

    A template of `confirmation_act` is explicit if it ends its turn, and otherwise implicit.
    """

    def __init__(
        self,
        dialogues: Iterable[Dialogue],
        speaker: str,
        lexicon: TaskLexicon,
        confirmation_act: str,
    ) -> None:
        self._speaker, self._lexicon, self._confirmation_act = speaker, lexicon, confirmation_act
        self._templates: dict[tuple[str, ...], Counter[SegmentTemplate]] = defaultdict(Counter)
        self._contexts: set[tuple[str, str, str]] = set()
        for act, template, values in _extract_templates(dialogues, speaker):
            self._templates[act, *sorted(template.gap_cases)][template] += 1
            for prefix, value in zip(template.texts, values, strict=False):
                cue = get_last_word(prefix)
                self._contexts |= {(act, cue, key) for key in self._extract_features(value)}
        if not self._templates:
            raise InputError(
                f"the speaker {speaker!r} has no labelled segment with a span for a template; "
                "add spans to its labels, or set Task(system=...) to the system's speaker name"
            )

    def has_template(self, plan: SegmentPlan, is_turn_final: bool) -> bool:
        """Return whether a template matches `plan` and `is_turn_final`."""
        return bool(self._find_templates(plan, is_turn_final))

    def realise_turn(self, plans: Sequence[SegmentPlan], random: Random) -> Turn:
        """Return a system turn with one segment for each of `plans`."""
        cases = tuple(case for plan in plans for case in plan.cases)
        pieces: list[tuple[str, int]] = []
        segment_bounds: list[int] = []
        for index, plan in enumerate(plans):
            template = self._select_template(plan, index == len(plans) - 1, random)
            start = len(pieces) + 1
            pieces += (" " if index else "", -1), (template.texts[0], -1)
            for (case, value), text in zip(
                template.match_gaps(plan), template.texts[1:], strict=True
            ):
                pieces += (value, cases.index(case)), (text, -1)
            segment_bounds += start, len(pieces)
        turn_pieces = TurnPieces(
            speaker_ids=collect_ints([0]),
            piece_offsets=collect_ints([0, len(pieces)]),
            texts=build_object_array([text for text, _ in pieces]),
            case_ids=collect_ints(case_id for _, case_id in pieces),
            segment_offsets=collect_ints([0, len(plans)]),
            label_ids=collect_ints(range(len(plans))),
            segment_bounds=collect_ints(segment_bounds).reshape(-1, 2),
        )
        labels = tuple((plan.label, None) for plan in plans)
        table = AnnotationTable(speakers=(self._speaker,), labels=labels, cases=cases)
        return next(assemble_turns(turn_pieces, table))

    def _find_templates(self, plan: SegmentPlan, is_turn_final: bool) -> dict[SegmentTemplate, int]:
        """Return the templates that match `plan`, with their corpus frequencies."""
        counts = self._templates.get((plan.act, *sorted(plan.cases)), Counter())
        if plan.act == self._confirmation_act:
            return {t: count for t, count in counts.items() if t.is_turn_final == is_turn_final}
        return {t: count for t, count in counts.items() if t.frames == plan.label.frames}

    def _select_template(
        self, plan: SegmentPlan, is_turn_final: bool, random: Random
    ) -> SegmentTemplate:
        """Sample by frequency among the templates whose gap contexts best match `plan.facts`."""
        if plan.text is not None:
            return SegmentTemplate(plan.frames, (plan.text,), (), is_turn_final)
        counts = self._find_templates(plan, is_turn_final)
        counts = counts or {_build_fallback_template(plan, is_turn_final): 1}
        features = {value: self._extract_features(value) for _, value in plan.facts}
        scores = {
            template: sum(
                (plan.act, get_last_word(prefix), feature) in self._contexts
                for prefix, (_, value) in zip(
                    template.texts, template.match_gaps(plan), strict=False
                )
                for feature in features[value]
            )
            for template in counts
        }
        max_score = max(scores.values())
        best = [template for template in counts if scores[template] == max_score]
        return random.choices(best, [counts[template] for template in best])[0]

    def _extract_features(self, value: str) -> list[str]:
        """Return the normalised `value` and the name of its category."""
        category = self._lexicon.find_category(value)
        return [normalise_value(value), f"<{category.name if category else ''}>"]


def _build_fallback_template(plan: SegmentPlan, is_turn_final: bool) -> SegmentTemplate:
    """Return a "case: value" list, for a `plan` that has no template in the corpus."""
    punctuation = "?" if is_turn_final else "."
    texts = [f"{', ' * bool(index)}{case}: " for index, case in enumerate(plan.cases)]
    texts.append(punctuation if plan.facts else ", ".join(plan.frames or [plan.act]) + punctuation)
    spaced_texts = tuple(text.replace("_", " ") for text in texts)
    return SegmentTemplate(plan.frames, spaced_texts, plan.cases, is_turn_final)


def _extract_templates(
    dialogues: Iterable[Dialogue], speaker: str
) -> Iterator[tuple[str, SegmentTemplate, list[str]]]:
    """Yield the act, template and values of each segment of `speaker` that marks all its cases.

    A segment is skipped if its fixed text has a phone number or an e-mail address. Repeating
    that would leak it, and replacing it would give the user a false one.
    """
    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    contact_keys = collect_contact_keys(turns)
    skipped_count = 0
    for turn in (turn for turn in turns if turn.speaker == speaker):
        mentions = list_marked_mentions(turn)
        contact_spans = _find_unmarked_contacts(turn, mentions, contact_keys)
        for segment in turn.segments:
            if segment.act is None or segment.span is None:
                continue
            start, end = segment.span
            gaps = [mention for mention in mentions if start <= mention.span[0] < end]
            boundaries = [start, *(offset for gap in gaps for offset in gap.span), end]
            gap_cases = tuple(gap.role for gap in gaps)
            if any(a < end and start < b for a, b in contact_spans):
                skipped_count += 1
            elif {*gap_cases} == {*segment.cases} and boundaries == sorted(boundaries):
                pieces, frames = split_text(turn.text, boundaries), tuple(sorted(segment.frames))
                is_turn_final = segment is turn.segments[-1]
                template = SegmentTemplate(frames, tuple(pieces[::2]), gap_cases, is_turn_final)
                yield segment.act, template, pieces[1::2]
    if skipped_count:
        logger.warning(
            "skipped %d templates of the speaker %r that contain a phone number or e-mail address; "
            "to use them, mark the contact in `values` and return it from the look-up function",
            skipped_count,
            speaker,
        )


def _find_unmarked_contacts(turn: Turn, mentions: list[Mention], keys: set[str]) -> list[Span]:
    """Return the spans of the contacts in `turn` that are not inside one of `mentions`."""
    return [
        (start, end)
        for start, end, *_ in find_contacts(turn.text, keys)
        if not any(mention.span[0] <= start and end <= mention.span[1] for mention in mentions)
    ]

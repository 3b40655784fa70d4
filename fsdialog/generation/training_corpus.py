"""Preprocessing of a generator's training data: selection, anonymisation and value mentions."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count, pairwise, starmap
from random import Random

from fsdialog.batch.dialogues import DialogueBatch
from fsdialog.corpus import Dialogue, Turn
from fsdialog.corpus.speakers import find_roles, normalise_speaker
from fsdialog.errors import InputError
from fsdialog.metrics.synthetic import CorpusProfile
from fsdialog.slot_filling.anonymiser import Anonymiser
from fsdialog.slot_filling.mentions import MentionTable
from fsdialog.state import Tracker
from fsdialog.text.categories import Categories

logger = logging.getLogger(__name__)

MIN_REQUEST_MARGIN = 0.5


class TrainingCorpus(DialogueBatch):
    """The labelled `dialogues`, with contacts replaced and unlabelled segments removed.

    Attributes
    ----------
    turn_ranges : list of range
        The turn indices of each dialogue.
    labels : list of tuple of Label
        The labels of each turn.
    given_cases : list of dict
        For each turn, the cases to which its labels give a value, each with the label's act.
    """

    def __init__(self, dialogues: Iterable[Dialogue], categories: Categories | None) -> None:
        dialogues = _normalise_speakers(_select_labelled_dialogues(list(dialogues)))
        anonymiser = Anonymiser([turn for d in dialogues for turn in d.turns], Random(0))
        contacts = []
        for dialogue in dialogues:
            for index, turn in enumerate(dialogue.turns):
                dialogue.turns[index], turn_contacts = anonymiser.anonymise_turn(turn)
                contacts.append(turn_contacts)
        if contact_count := sum(map(len, contacts)):
            logger.info(
                "replaced %d phone numbers and e-mail addresses with synthetic ones", contact_count
            )
        super().__init__(dialogues)
        self.turn_ranges = list(starmap(range, pairwise(self.dialogue_offsets.tolist())))
        self.labels = [tuple(filter(None, (s.label for s in t.segments))) for t in self.turns]
        self.has_values = any(turn.values for turn in self.turns)
        tracker = Tracker.learn(dialogues) if self.has_values else self._fit_tracker_by_adjacency()
        self.given_cases = [
            {case: x.act for x in labels if x.act not in tracker.request_acts for case in x.cases}
            for labels in self.labels
        ]
        self.profile = CorpusProfile.from_batch(self, tracker)
        categories = anonymiser.anonymise_categories(categories or Categories())
        self.mentions = MentionTable(self, categories, contacts)

    def _fit_tracker_by_adjacency(self) -> Tracker:
        """Infer request acts without `values`, from cases that recur in the next turn only."""
        margins: dict[str, float] = defaultdict(float)
        for turn_range in self.turn_ranges:
            turn_labels = self.labels[turn_range.start : turn_range.stop]
            cases = [{case for label in labels for case in label.cases} for labels in turn_labels]
            neighbours = [set(), *cases[:-1]], [*cases[1:], set()]
            for labels, before, after in zip(turn_labels, *neighbours, strict=True):
                for act, _, label_cases in labels:
                    margins[act] += sum(
                        (case in after) - (case in before) - MIN_REQUEST_MARGIN
                        for case in label_cases
                    )
        return Tracker(request_acts=tuple(sorted(act for act in margins if margins[act] > 0)))


def _select_labelled_dialogues(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Return the fully labelled `dialogues`, or all labelled ones if most are incomplete."""
    labelled = [d for d in dialogues if any(s.act for turn in d.turns for s in turn.segments)]
    if not labelled:
        raise InputError(
            f"none of the {len(dialogues):,} dialogues has a label, which a generator requires; "
            "label the corpus manually or with `fsdialog label`"
        )
    selected = [dialogue for dialogue in labelled if all(map(_is_labelled, dialogue.turns))]
    if 2 * len(selected) < len(labelled):
        logger.warning(
            "only %d of %d dialogues are fully labelled, so the output will have unlabelled turns",
            len(selected),
            len(labelled),
        )
        selected = labelled
    if skipped_count := len(dialogues) - len(selected):
        logger.info("skipped %d of %d dialogues with missing labels", skipped_count, len(dialogues))
    flags = [s.is_automatic for d in selected for turn in d.turns for s in turn.segments if s.act]
    if any(flags):
        logger.info(
            "%.1f%% of the labels are predicted or synthetic", 100 * sum(flags) / len(flags)
        )
    return selected


def _is_labelled(turn: Turn) -> bool:
    if turn.segments:
        return all(segment.act for segment in turn.segments)
    return not any(map(str.isalnum, turn.text))


def _normalise_speakers(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Return copies with roles in their most frequent spelling, and other speakers as A, B, ..."""
    roles = find_roles(dialogues)
    counts = Counter(turn.speaker for dialogue in dialogues for turn in dialogue.turns)
    spellings = {normalise_speaker(name): name for name, _ in reversed(counts.most_common())}
    renamed = []
    for dialogue in dialogues:
        names = {role: spellings[role] for role in roles}
        letters = (chr(ord("A") + n % 26) * (n // 26 + 1) for n in count())
        unused_names = (letter for letter in letters if normalise_speaker(letter) not in roles)
        turns = []
        for turn in dialogue.turns:
            if (key := normalise_speaker(turn.speaker)) not in names:
                names[key] = next(unused_names)
            segments = [segment for segment in turn.segments if segment.act]
            turns.append(Turn(names[key], turn.text, segments, turn.values))
        renamed.append(Dialogue(dialogue.id, turns))
    return renamed

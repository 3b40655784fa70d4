"""A whole-turn classifier of acts and queried frames, which is ensembled with the labeller.

The labeller is trained with the following turn as context, which a live conversation lacks. This
classifier uses only the turn's words and the system's last act, so their errors differ.
"""

from collections.abc import Sequence
from itertools import pairwise

from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.manager.feature_classifier import StringFeatureClassifier, tokenise_words
from fsdialog.manager.task import Task
from fsdialog.slot_filling.task_lexicon import TaskLexicon

STEM_LENGTH = 4
LEARNING_RATE = 0.3

NameSet = tuple[str, ...]  # Sorted, without duplicates.


def collect_acts(segments: Sequence[Segment]) -> NameSet:
    return tuple(sorted({segment.act for segment in segments if segment.act}))


def collect_frames(segments: Sequence[Segment], act: str) -> NameSet:
    return tuple(sorted({frame for s in segments if s.act == act for frame in s.frames}))


class TurnClassifier:
    def __init__(
        self, dialogues: Sequence[Dialogue], task: Task, lexicon: TaskLexicon, seed: int
    ) -> None:
        self._lexicon = lexicon
        examples = [
            (self._extract_features(prompt, turn.text), turn.segments)
            for dialogue in dialogues
            for prompt, turn in pairwise([Turn(task.system, ""), *dialogue.turns])
            if turn.speaker == task.user and collect_acts(turn.segments)
        ]
        features = [turn_features for turn_features, _ in examples]
        acts = [collect_acts(segments) for _, segments in examples]
        frames = [collect_frames(segments, task.acts.question) for _, segments in examples]
        self._classifiers = [
            StringFeatureClassifier(features, targets, LEARNING_RATE, seed)
            for targets in (acts, frames)
        ]

    def predict_probabilities(self, prompt: Turn, text: str) -> list[dict[NameSet, float]]:
        """Return the act set and queried frame set distributions for `text`, given `prompt`."""
        features = self._extract_features(prompt, text)
        return [classifier.predict_probabilities(features) for classifier in self._classifiers]

    def _extract_features(self, prompt: Turn, text: str) -> list[str]:
        """Return the features of `text`, with each category value delexicalised to one token."""
        for (start, end), category in reversed(self._lexicon.find_matches(text)):
            if category.cases:
                placeholder = "".join(filter(str.isalnum, category.cases[0]))
                text = f"{text[:start]} {placeholder}0 {text[end:]}"
        words, prompt_acts = tokenise_words(text), collect_acts(prompt.segments[-1:])
        return [
            "constant",
            f"after {prompt_acts}",
            f"{words} after {prompt_acts}",
            f"opens {words[:1]} after {prompt_acts}",
            f"all {words}",
            *(f"word {word}" for word in dict.fromkeys(words)),
            *(f"stem {word[:STEM_LENGTH]}" for word in words if len(word) >= STEM_LENGTH),
            *(f"pair {bigram}" for bigram in pairwise(("", *words, ""))),
        ]

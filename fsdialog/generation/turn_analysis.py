"""Turn signatures: the delexicalised content of each training turn.

Turns with equal signatures are interchangeable, so a signature must include everything that a
paraphrase or a splice could make inconsistent.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import accumulate, chain, compress, pairwise
from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Bools, compute_offsets
from fsdialog.corpus import Label
from fsdialog.generation.coreference import resolve_entities
from fsdialog.generation.mining import (
    BagOfWords,
    add_mined_mentions,
    find_topic_words,
    infer_numerals,
)
from fsdialog.generation.training_corpus import TrainingCorpus

MIN_SCRIPTED_PROPORTION = 0.5
MIN_SCRIPTED_COUNT = 3
MIN_NUMERIC_PROPORTION = 0.6
MIN_CONTENT_PROPORTION = 0.6
MAX_KEYWORD_PROPORTION = 0.25  # Of dialogues; in an unlabelled turn, rarer words are keywords.


class TurnSignature(NamedTuple):
    """The delexicalised content of a turn.

    Attributes
    ----------
    gaps : tuple
        For each mention, sorted by role: the role, and the history of the role and the entity.
    unmarked_values : tuple
        For each case that has no mention: the case, its value key, and its first speaker.
    keywords : frozenset of str
        The turn's numerals, topics and unmarked names.
    required_words : bytes
        Its word ids, if it has no label or its speaker is scripted. Otherwise empty.
    """

    speaker: str
    labels: tuple[Label, ...]
    gaps: tuple[Hashable, ...]
    unmarked_values: tuple[tuple[str, str, str | None], ...]
    keywords: frozenset[str]
    required_words: bytes

    @property
    def has_content(self) -> bool:
        return bool(self.gaps or self.keywords or any(label.cases for label in self.labels))


class TaskProgress(NamedTuple):
    """Task progress: current and past frames, and the current caseless (speaker, act) `steps`."""

    frames: tuple[str, ...] = ()
    past_frames: frozenset[str] = frozenset()
    steps: frozenset[tuple[str, str]] = frozenset()

    def apply_turn(self, signature: TurnSignature) -> TaskProgress:
        frames, past_frames, steps = self
        for label in signature.labels:
            if label.frames and label.frames != frames:
                frames, past_frames, steps = (
                    label.frames,
                    past_frames.union(label.frames),
                    frozenset(),
                )
            if label.frames and not label.cases:
                steps |= {(signature.speaker, label.act)}
        return TaskProgress(frames, past_frames, steps)


class TurnAnalysis:
    """The analysis of each turn of `corpus`. Adds mined names to `corpus.mentions`.

    Attributes
    ----------
    slots, signatures, progress : list
        For each turn: the slot of each mention, its signature, and the progress after it.
    unmarked_values : list of dict
        For each turn, a value key for each case that it gives without a mention.
    is_task_turn : Bools
        Whether the turn has content, or an act that usually has content.
    is_deciding : Bools
        True for one turn of each dialogue: its last task turn, or else its first turn.
    """

    def __init__(self, corpus: TrainingCorpus) -> None:
        add_mined_mentions(corpus)
        self.corpus, self.words = corpus, BagOfWords(corpus)
        self.numerals = infer_numerals(self.words)
        self.unmarked_values = self._identify_unmarked_values()
        is_value_word = self.words.find_value_words()
        self.slots = resolve_entities(corpus, self._find_fixed_values(is_value_word))
        keywords, required_words = self._find_keywords(is_value_word), self._find_required_words()

        self.signatures: list[TurnSignature] = []
        self.progress: list[TaskProgress] = []
        for turn_ids in corpus.turn_ranges:
            signatures = list(self._build_signatures(turn_ids, keywords, required_words))
            self.signatures += signatures
            self.progress += [
                *accumulate(signatures, TaskProgress.apply_turn, initial=TaskProgress())
            ][1:]

        self.is_task_turn = _find_task_turns(self.signatures)
        task_turn_ids = np.arange(len(corpus.turns)) * self.is_task_turn
        starts = corpus.dialogue_offsets[:-1]
        self.is_deciding = np.zeros(len(corpus.turns), bool)
        self.is_deciding[np.maximum(starts, np.maximum.reduceat(task_turn_ids, starts))] = True

    def _identify_unmarked_values(self) -> list[dict[str, str]]:
        """Return a key that identifies the value of each unmarked case of each turn.

        The key is the turn's numerals if the case is numeric, and otherwise its dialogue's id. It
        is empty for a case that only one speaker ever gives, unless the corpus has no `values`.
        """
        corpus, words, numerals = self.corpus, self.words, self.numerals
        is_number = np.array([word in numerals for word in words.tokens.words], bool)
        values: list[dict[str, str]] = [{} for _ in corpus.turns]
        speakers_by_case = defaultdict(set)
        for turn, cases in zip(corpus.turns, corpus.given_cases, strict=True):
            for case in cases:
                speakers_by_case[case].add(turn.speaker)
        for case, turn_ids in sorted(words.unmarked_turns.items()):
            numbers = ({numerals[w] for w in words.select_words(t, is_number)} for t in turn_ids)
            keys = [" ".join(sorted(turn_numbers)) for turn_numbers in numbers]
            speakers = [corpus.turns[turn_id].speaker for turn_id in turn_ids]
            totals, counts = Counter(speakers), Counter(compress(speakers, keys))
            is_numeric = all(counts[s] >= MIN_NUMERIC_PROPORTION * totals[s] for s in totals)
            must_agree = len(speakers_by_case[case]) > 1 or not corpus.has_values
            for turn_id, key in zip(turn_ids, keys, strict=True):
                value = key if is_numeric and key else f"#{corpus.turn_dialogues[turn_id]}"
                values[turn_id][case] = value if must_agree else ""
        return values

    def _find_fixed_values(self, is_value_word: Bools) -> list[set[str]]:
        """Return, for each dialogue, the keys of the values that also occur outside a mention."""
        mentions, tokens = self.corpus.mentions, self.words.tokens
        token_ranges = zip(*mentions.compute_token_ranges()[1:], strict=True)
        fixed_keys: list[set[str]] = []
        for turn_ids in self.corpus.turn_ranges:
            cases = {case for turn_id in turn_ids for case in self.unmarked_values[turn_id]}
            words = {word for t in turn_ids for word in self.words.select_words(t, is_value_word)}
            fixed_keys.append(set())
            for mention in chain.from_iterable(mentions.by_turn[t] for t in turn_ids):
                word_ids = tokens.word_ids[slice(*next(token_ranges))].tolist()
                if mention.case in cases or any(tokens.words[i] in words for i in word_ids):
                    fixed_keys[-1].add(mention.key)
        return fixed_keys

    def _find_keywords(self, is_value_word: Bools) -> list[frozenset[str]]:
        corpus, words = self.corpus, self.words
        is_keyword = find_topic_words(words) | words.is_numeral | is_value_word
        is_rare = words.document_frequencies <= MAX_KEYWORD_PROPORTION * len(corpus.dialogues)
        unlabelled_mask = is_keyword | is_rare
        return [
            frozenset(words.select_words(turn_id, is_keyword if labels else unlabelled_mask))
            | corpus.mentions.topics[turn_id]
            for turn_id, labels in enumerate(corpus.labels)
        ]

    def _find_required_words(self) -> list[bytes]:
        """Return the word ids of each turn whose labels may not determine its meaning, or b"".

        Those are the unlabelled turns, and all turns of a scripted speaker: one for whom
        MIN_SCRIPTED_PROPORTION of the words are in turns that recur MIN_SCRIPTED_COUNT times.
        """
        tokens, is_counted = self.words.tokens, self.words.is_counted
        word_ids, offsets = tokens.word_ids[is_counted], compute_offsets(is_counted)[tokens.offsets]
        phrases = [word_ids[start:stop].tobytes() for start, stop in pairwise(offsets.tolist())]
        pairs = list(zip((turn.speaker for turn in self.corpus.turns), phrases, strict=True))
        margins: dict[str, float] = defaultdict(float)
        for (speaker, phrase), count in Counter(pairs).items():
            is_scripted = count >= MIN_SCRIPTED_COUNT
            margins[speaker] += count * len(phrase) * (is_scripted - MIN_SCRIPTED_PROPORTION)
        return [
            phrase if margins[speaker] > 0 or not labels else b""
            for (speaker, phrase), labels in zip(pairs, self.corpus.labels, strict=True)
        ]

    def _build_signatures(
        self, turn_ids: range, keywords: list[frozenset[str]], required_words: list[bytes]
    ) -> Iterator[TurnSignature]:
        """Yield the signatures of one dialogue's turns."""
        origins: dict[str, tuple[str, str]] = {}  # By entity: its first role and speaker.
        first_speakers: dict[str, str] = {}  # By role.
        first_entities: dict[str, str] = {}  # By role.
        for turn_id in turn_ids:
            speaker, unmarked = self.corpus.turns[turn_id].speaker, self.unmarked_values[turn_id]
            gaps = []
            for mention in self.corpus.mentions.sort_by_role(turn_id):
                role, slot = mention.role, self.slots[turn_id][mention]
                is_replacement = first_entities.setdefault(role, slot.entity) != slot.entity
                history = origins.get(slot.entity), first_speakers.get(role), is_replacement
                gaps.append((role, *history, slot.fixed_key))
                origins.setdefault(slot.entity, (role, speaker))
                first_speakers.setdefault(role, speaker)
            yield TurnSignature(
                speaker,
                self.corpus.labels[turn_id],
                tuple(gaps),
                tuple((case, key, first_speakers.get(case)) for case, key in unmarked.items()),
                keywords[turn_id],
                required_words[turn_id],
            )
            first_speakers = dict.fromkeys(unmarked, speaker) | first_speakers


def _find_task_turns(signatures: list[TurnSignature]) -> Bools:
    """Return a mask of the `signatures` with content or with a content-bearing act.

    An act is content-bearing if at least MIN_CONTENT_PROPORTION of its turns have content.
    """
    acts = [{(s.speaker, label.act) for label in s.labels} for s in signatures]
    has_content = np.array([signature.has_content for signature in signatures])
    totals, counts = Counter(chain(*acts)), Counter(chain(*compress(acts, has_content)))
    task_acts = {act for act in counts if counts[act] >= MIN_CONTENT_PROPORTION * totals[act]}
    return has_content | [not task_acts.isdisjoint(turn_acts) for turn_acts in acts]

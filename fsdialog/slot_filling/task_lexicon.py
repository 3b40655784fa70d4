"""The lexicon of a dialogue manager's task: its categories, vocabulary, values and cue words."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from fsdialog.corpus import Dialogue, Span
from fsdialog.errors import InputError
from fsdialog.slot_filling.mentions import group_by_role, list_marked_mentions, normalise_value
from fsdialog.text.categories import Categories, Category
from fsdialog.text.tokens import tokenise_texts

MIN_CUE_COUNT = 3
MIN_CUE_PROPORTION = 0.85
LETTERS_PER_TYPO = 4
MIN_CORRECTABLE_LENGTH = 5
MAX_EDIT_DISTANCE = 2


def get_last_word(text: str) -> str:
    """Return the last whitespace-delimited word of `text`, normalised, with its punctuation."""
    return "".join(normalise_value(text).split()[-1:])


def _is_word(text: str) -> bool:
    """Return whether `text` is non-empty and has only letters and combining marks."""
    return bool(text) and all(unicodedata.category(c)[0] in "LM" for c in text)


class TaskLexicon:
    """The values of the speaker `user` in `dialogues`, and their preceding cue words.

    `cases` is the set of cases that have such a value. A cue is the last word of a `prefix`, which
    is the text of a turn before a value.
    """

    def __init__(self, dialogues: Sequence[Dialogue], user: str, categories: Categories) -> None:
        self._categories = categories
        names = [name for category in categories.categories for name in category.literal_entries]
        self._spellings = {normalise_value(name): name for name in names}
        self._name_words = sorted(tokenise_texts(names).words)
        turns = [turn for dialogue in dialogues for turn in dialogue.turns]
        self._vocabulary = {*tokenise_texts([turn.text for turn in turns]).words, *self._name_words}
        mentions = [
            (t.text, m) for t in turns if t.speaker == user for m in list_marked_mentions(t)
        ]
        if not mentions:
            raise InputError(
                f"the speaker {user!r} has no `values` in the corpus; mark the span of each value, "
                "or set Task(user=...) to the user's speaker name"
            )
        self._cue_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text, mention in mentions:
            self._cue_counts[get_last_word(text[: mention.span[0]])][mention.role] += 1
        groups = group_by_role(mention for _, mention in mentions)
        self._values_by_case = {case: {m.key for m in group} for case, group in groups.items()}
        self.cases = set(groups)

    def find_matches(self, text: str) -> list[tuple[Span, Category]]:
        """Return the character span and the category of each category match in `text`."""
        tokens = tokenise_texts([text])
        starts, stops, category_ids = self._categories.find_matches(tokens)
        spans = zip(tokens.starts[starts].tolist(), tokens.ends[stops - 1].tolist(), strict=True)
        categories = map(self._categories.categories.__getitem__, category_ids.tolist())
        return list(zip(spans, categories, strict=True))

    def find_category(self, value: str) -> Category | None:
        """Return the category that matches the whole of `value`, or None."""
        return dict(self.find_matches(value)).get((0, len(value)))

    def get_spelling(self, value: str) -> str:
        """Return the spelling of `value` in the categories, or `value` if they do not list it."""
        return self._spellings.get(normalise_value(value), value)

    def select_cued_case(self, prefix: str, cases: Sequence[str]) -> str | None:
        """Return the case in `cases` that the last word of `prefix` predicts, or None.

        That case must account for at least MIN_CUE_PROPORTION of the cue's occurrences with
        `cases`.
        """
        counts = self._get_cue_counts(prefix)
        min_count = max(MIN_CUE_COUNT, MIN_CUE_PROPORTION * sum(counts[case] for case in cases))
        return next((case for case in cases if counts[case] >= min_count), None)

    def list_cued_cases(self, prefix: str, category: Category) -> list[str]:
        """Return the cases with values of `category` that follow the cue, most frequent first.

        Returns [] if together they have less than MIN_CUE_PROPORTION of the cue's uses.
        """
        counts = self._get_cue_counts(prefix)
        cases = [
            case for case, _ in counts.most_common() if self.has_category_value(category, case)
        ]
        min_count = max(MIN_CUE_COUNT, MIN_CUE_PROPORTION * counts.total())
        return cases if sum(counts[case] for case in cases) >= min_count else []

    def _get_cue_counts(self, prefix: str) -> Counter[str]:
        cue = get_last_word(prefix)
        return self._cue_counts.get(cue, Counter()) if _is_word(cue) else Counter()

    def has_category_value(self, category: Category, case: str) -> bool:
        """Return whether a user value of `case` in the corpus matches `category`."""
        return any(
            self.find_category(value) is category for value in self._values_by_case.get(case, ())
        )

    def has_cue(self, prefix: str, case: str) -> bool:
        """Return whether `case` follows the cue of `prefix` at least MIN_CUE_COUNT times."""
        return self._cue_counts.get(get_last_word(prefix), Counter())[case] >= MIN_CUE_COUNT

    def compute_coverage(self, text: str) -> float:
        """Return the proportion of the words of `text` that are in the vocabulary, or 0 if none."""
        tokens = tokenise_texts([text])
        is_known = np.array([word in self._vocabulary for word in tokens.words], bool)
        word_ids = tokens.word_ids[tokens.is_word]
        return int(is_known[word_ids].sum()) / max(len(word_ids), 1)

    def correct_typo(self, word: str) -> str | None:
        """Return the category word that corrects the out-of-vocabulary `word`, or None.

        Damerau (1964), "A technique for computer detection and correction of spelling errors".
        """
        if not _is_word(word) or len(word) < MIN_CORRECTABLE_LENGTH or word in self._vocabulary:
            return None
        max_distance = min(MAX_EDIT_DISTANCE, len(word) // LETTERS_PER_TYPO)
        candidates = [name for name in self._name_words if name[0] == word[0]]
        match = process.extractOne(word, candidates, scorer=OSA.distance, score_cutoff=max_distance)
        return match[0] if match else None

"""Unsupervised detection of values and topic words from co-occurrence between speakers.

The values of a case with no marked span are the words that correlate with the words of its next
mention by another speaker. Topic words are those whose use by the two sides of a dialogue is
correlated, after controlling for the labels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np

from fsdialog.arrays import Array, Bools, Doubles, Ints, find_indices
from fsdialog.batch.dialogues import assign_ids
from fsdialog.corpus import Span
from fsdialog.generation.training_corpus import TrainingCorpus

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MIN_TURN_PAIRS = 8
MIN_JOINT_COUNT = 3
MIN_CORRELATION = 0.45
MIN_Z_SCORE = 4.0
MIN_SPECIFICITY = 0.85
MIN_ECHO_RATE = 0.7
MIN_NAME_PROPORTION = 0.1
MAX_VALUE_WORD_RATE = 0.75  # Occurrences per dialogue.
MIN_TOPIC_CORRELATION = 0.35
BLOCK_DIALOGUE_COUNT = 256


class BagOfWords:
    """The words of each turn of `corpus`, excluding those inside mentions.

    Attributes
    ----------
    is_counted : Bools
        Whether each token is such a word.
    matrix : csr_array
        Binary occurrence matrix of shape [turn, word].
    is_numeral, document_frequencies : Array
        For each word: whether it starts with a digit, and the number of dialogues that have it.
    unmarked_turns : dict of str to list of int
        For each case, the turns whose labels give it a value that has no mention.
    """

    def __init__(self, corpus: TrainingCorpus) -> None:
        self.corpus, self.tokens = corpus, corpus.mentions.tokens
        self.is_counted: Bools = self.tokens.is_word & ~corpus.mentions.compute_token_mask()
        indices = self.tokens.text_ids[self.is_counted], self.tokens.word_ids[self.is_counted]
        shape = len(corpus.turns), len(self.tokens.words)
        self.matrix = _build_count_matrix(indices, shape).sign()
        self.is_numeral = np.array([word[:1].isdigit() for word in self.tokens.words], bool)
        dialogue_counts = _encode_one_hot(corpus.turn_dialogues).T @ self.matrix
        self.document_frequencies = dialogue_counts.sign().sum(axis=0)
        self.unmarked_turns: dict[str, list[int]] = defaultdict(list)
        for turn_id, mentions in enumerate(corpus.mentions.by_turn):
            for case in sorted(corpus.given_cases[turn_id].keys() - {m.case for m in mentions}):
                self.unmarked_turns[case].append(turn_id)

    def select_words(self, turn_id: int, word_mask: Bools) -> tuple[str, ...]:
        """Return the words of the turn `turn_id` for which `word_mask` is true."""
        ids = self.matrix.indices[self.matrix.indptr[turn_id] : self.matrix.indptr[turn_id + 1]]
        return tuple(self.tokens.words[word_id] for word_id in ids[word_mask[ids]].tolist())

    def find_value_words(self) -> Bools:
        """Return a mask of the words that occur predominantly inside mentions.

        Elsewhere they are probably unmarked values. Frequent words, such as articles, are excluded.
        """
        word_ids, size = self.tokens.word_ids, len(self.tokens.words)
        totals = np.bincount(word_ids, minlength=size)
        outside_counts = np.bincount(word_ids[self.is_counted], minlength=size)
        is_frequent = totals > MAX_VALUE_WORD_RATE * len(self.corpus.dialogues)
        return (outside_counts <= (1 - MIN_SPECIFICITY) * totals) & ~is_frequent


def add_mined_mentions(corpus: TrainingCorpus) -> None:
    """Add to `corpus.mentions` the unmarked names that are echoed verbatim and specific to a case.

    Numeric cases are skipped, because other words inflect to agree with a number.
    """
    words = BagOfWords(corpus)
    for case, turn_ids in words.unmarked_turns.items():
        is_echoed, is_correlated = np.zeros((2, len(words.tokens.words)), bool)
        for turns, replies in _iterate_turn_pairs(words, turn_ids):
            joint, marginals = (turns * replies).sum(0), (turns.sum(0), replies.sum(0))
            is_echoed |= joint >= np.maximum(
                MIN_JOINT_COUNT, MIN_ECHO_RATE * np.maximum(*marginals)
            )
            is_correlated |= _is_correlated(joint, *marginals, turns.shape[0])
        if not is_correlated.any() or (is_correlated & words.is_numeral).any():
            continue
        has_case = np.array([any(case in x.cases for x in labels) for labels in corpus.labels])
        in_dialogues = np.isin(corpus.turn_dialogues, corpus.turn_dialogues[turn_ids])
        case_counts, totals = (
            words.matrix[find_indices(m)].sum(0) for m in (has_case, in_dialogues)
        )
        is_name_word = is_echoed & (case_counts >= MIN_SPECIFICITY * totals)
        if not (is_name_word & is_correlated).any():
            continue
        phrases = list(_find_phrases(words, turn_ids, is_name_word))
        counts = Counter(word_ids for _, _, word_ids in phrases)
        for turn_id, span, word_ids in phrases:
            is_frequent = counts[word_ids] >= MIN_NAME_PROPORTION * len(phrases)
            if is_frequent or is_correlated[list(word_ids)].any():
                corpus.mentions.add_mention(turn_id, span, case, case)


def infer_numerals(words: BagOfWords) -> dict[str, str]:
    """Map each numeral in `words` to itself, and each number word to its echoed numeral."""
    vocabulary = words.tokens.words
    numerals = {vocabulary[i]: vocabulary[i] for i in find_indices(words.is_numeral)}
    for turn_ids in words.unmarked_turns.values():
        for turns, replies in _iterate_turn_pairs(words, turn_ids):
            joint = (turns.T @ replies).tocoo()
            word_counts, reply_counts = turns.sum(0)[joint.row], replies.sum(0)[joint.col]
            is_echo = _is_correlated(joint.data, word_counts, reply_counts, turns.shape[0])
            is_echo &= words.is_numeral[joint.col] & (joint.data >= MIN_ECHO_RATE * word_counts)
            for word_id, numeral_id in zip(joint.row[is_echo], joint.col[is_echo], strict=True):
                numerals.setdefault(vocabulary[word_id], vocabulary[numeral_id])
    return numerals


def find_topic_words(words: BagOfWords) -> Bools:
    """Return a mask of the words with a high partial correlation between a dialogue's two sides.

    One side is the first speaker. The residual of a word is its occurrence on a side minus its
    probability under that side's labels.
    """
    corpus = words.corpus
    speakers = np.array([turn.speaker for turn in corpus.turns])
    is_first_speaker = speakers == speakers[corpus.dialogue_offsets[corpus.turn_dialogues]]
    side_ids = 2 * corpus.turn_dialogues + is_first_speaker
    sides = _encode_one_hot(side_ids, 2 * len(corpus.dialogues)).T.tocsr()
    observed = (sides @ words.matrix).sign()
    word_ids = find_indices((observed[::2] * observed[1::2]).sum(axis=0))
    observed = observed[:, word_ids]

    classes = _encode_one_hot(assign_ids(zip(speakers.tolist(), corpus.labels, strict=True))[1])
    # Adding 1 to the denominator stops a label that occurs once from explaining all its words.
    word_probs = (classes / (classes.sum(axis=0) + 1)).T @ words.matrix[:, word_ids]
    log_absence_probs = (-word_probs).log1p()
    sums = np.zeros((5, len(word_ids)))
    for start in range(0, observed.shape[0], 2 * BLOCK_DIALOGUE_COUNT):
        block = slice(start, start + 2 * BLOCK_DIALOGUE_COUNT)
        expected = -np.expm1((sides[block] @ classes @ log_absence_probs).toarray())
        residuals = observed[block].toarray() - expected
        x, y = residuals[::2], residuals[1::2]
        sums += [term.sum(0) for term in (x, y, x * y, x * x, y * y)]
    x, y, *moments = sums / len(corpus.dialogues)
    covariance, x_variance, y_variance = moments - np.array([x * y, x * x, y * y])
    threshold = MIN_TOPIC_CORRELATION * np.sqrt(np.abs(x_variance * y_variance)) + 1e-9
    return np.isin(np.arange(len(words.tokens.words)), word_ids[covariance > threshold])


def _iterate_turn_pairs(
    words: BagOfWords, turn_ids: list[int]
) -> Iterator[tuple[csr_array, csr_array]]:
    """Yield the word matrices of consecutive `turn_ids`, for each ordered pair of speakers."""
    corpus = words.corpus
    pairs_by_speakers = defaultdict(list)
    for turn_id, reply_id in pairwise(turn_ids):
        speakers = corpus.turns[turn_id].speaker, corpus.turns[reply_id].speaker
        is_same_dialogue = corpus.turn_dialogues[turn_id] == corpus.turn_dialogues[reply_id]
        if is_same_dialogue and speakers[0] != speakers[1]:
            pairs_by_speakers[speakers].append((turn_id, reply_id))
    for pairs in map(np.array, pairs_by_speakers.values()):
        if len(pairs) >= MIN_TURN_PAIRS:
            yield words.matrix[pairs[:, 0]], words.matrix[pairs[:, 1]]


def _find_phrases(
    words: BagOfWords, turn_ids: list[int], word_mask: Bools
) -> Iterator[tuple[int, Span, tuple[int, ...]]]:
    """Yield the turn index, span and word ids of each maximal run of words in `word_mask`."""
    tokens = words.tokens
    token_mask = word_mask[tokens.word_ids] & words.is_counted
    for turn_id in turn_ids:
        token_range = range(*tokens.offsets[turn_id : turn_id + 2])
        runs = (list(run) for is_in, run in groupby(token_range, token_mask.__getitem__) if is_in)
        for token_ids in runs:
            span = int(tokens.starts[token_ids[0]]), int(tokens.ends[token_ids[-1]])
            yield turn_id, span, tuple(tokens.word_ids[token_ids].tolist())


def _is_correlated(joint: Doubles, x_counts: Doubles, y_counts: Doubles, total: int) -> Bools:
    """Return whether the phi coefficient of two binary variables is high and significant.

    Gale and Church (1991), "Identifying word correspondences in parallel texts".
    """
    denominator = np.sqrt(x_counts * (total - x_counts) * y_counts * (total - y_counts))
    min_phi = max(MIN_CORRELATION, MIN_Z_SCORE / np.sqrt(total))
    return (joint >= MIN_JOINT_COUNT) & (
        total * joint - x_counts * y_counts > min_phi * denominator
    )


def _encode_one_hot(group_ids: Ints, group_count: int | None = None) -> csr_array:
    """Return the indicator matrix of `group_ids`, of shape [item, group]."""
    shape = len(group_ids), group_count or int(group_ids.max()) + 1
    return _build_count_matrix((np.arange(len(group_ids)), group_ids), shape)


def _build_count_matrix(indices: tuple[Array, Array], shape: tuple[int, int]) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(indices[0]), np.float32), indices), shape)

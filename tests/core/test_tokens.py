import unicodedata
from itertools import chain

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from fsdialog.streaming.words import tokenise_word
from fsdialog.text.tokens import tokenise_texts


def list_words(text):
    tokens = tokenise_texts([text])
    return [tokens.words[word] for word in tokens.word_ids]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I’ve got £12.50, uh-huh...", "i've got £ 12.50 , uh-huh . . ."),
        ("¿Sale a las 11:15?", "¿ sale a las 11:15 ?"),
        ("yes,no - 'quoted'", "yes , no - ' quoted '"),
        ("我要去北京。", "我 要 去 北 京 。"),
        ("東京まで２枚", "東 京 ま で 2 枚"),
        ("ｶﾞｲﾄﾞ", "ガ イ ド"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("Straße STRASSE", "strasse strasse"),
        ("so\u00adft\u200bspace\u00a0here", "soft space here"),
        ("ok👍🏽", "ok 👍🏽"),
    ],
)
def test_tokeniser_splits_words_and_punctuation(text, expected):
    assert list_words(text) == expected.split()


@pytest.mark.parametrize(
    "text", ["Él llegó a Cádiz", "안녕하세요 여러분", "がんばって", "Việt Nam"]
)
@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKD"])
def test_case_and_unicode_form_are_folded(text, form):
    assert list_words(unicodedata.normalize(form, text).upper()) == list_words(text)


@given(st.lists(st.text(max_size=30), max_size=5))
def test_offsets_index_the_original_texts(texts):
    tokens = tokenise_texts(texts)
    for index, text in enumerate(texts):
        previous_end = 0
        for token in range(tokens.offsets[index], tokens.offsets[index + 1]):
            start, end = tokens.starts[token], tokens.ends[token]
            assert previous_end <= start < end
            assert not any(character.isalnum() for character in text[previous_end:start])
            assert text[start:end] == tokens.spellings[tokens.spelling_ids[token]]
            previous_end = end


def test_cut_splits_a_word():
    tokens = tokenise_texts(["no", "don't"], (np.array([1], np.int32), np.array([2], np.int32)))
    assert tokens.spellings == ["no", "do", "n't"]


CLUSTER_CHARACTERS = (
    "a1#.-'👍🏽👩💻❤🏴🇪🇸\u200d\u200c\ufe0f\u20e3\u0301\U000e0067\u06dd١"
    "कष\u094d\u093f\u1100\u1161\u11a8가นำ\u0e49ក\u17d2က\u1039ｶﾞ京"
)


@given(st.lists(st.text(CLUSTER_CHARACTERS, min_size=1, max_size=12), min_size=1, max_size=3))
def test_batch_and_stream_tokens_are_whole_grapheme_clusters(texts):
    tokens = tokenise_texts(texts)
    for index, text in enumerate(texts):
        indices = range(*tokens.offsets[index : index + 2])
        spans = [(tokens.starts[token], tokens.ends[token]) for token in indices]
        assert spans == [token[:2] for token in tokenise_word(text)]
        assert set(chain(*spans)) <= {0, *(m.end() for m in regex.finditer(r"\X", text))}
        spellings = [tokens.spellings[tokens.spelling_ids[token]] for token in indices]
        assert spellings == [text[start:end] for start, end in spans]


def test_adjacent_emoji_sequences_are_separate_tokens():
    sequences = ["🇪🇸", "🇫🇷", "👩🏽\u200d💻", "❤\ufe0f", "#\ufe0f\u20e3"]
    assert tokenise_texts(["🇪", "".join(sequences)]).spellings == ["🇪", *sequences]


def test_cut_splits_a_grapheme_cluster():
    tokens = tokenise_texts(["🇪🇸"], (np.array([0], np.int32), np.array([1], np.int32)))
    assert tokens.spellings == ["🇪", "🇸"]

"""Tests of the mgti, ngt and hmm labellers against brute-force enumeration and pynini."""

import math
from collections import Counter
from itertools import groupby, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import fsdialog
from fsdialog import Dialogue, InputError, Label, Segment, Turn
from fsdialog.api.export import export, to_pynini
from fsdialog.automata import END, FIRST_SYMBOL
from fsdialog.automata.arpa import read_arpa
from fsdialog.corpus.views import hide_labels
from fsdialog.labelling.ngram import labeller as ngram_labeller
from fsdialog.labelling.ngram import ngt
from fsdialog.text.categories import Categories

methods = pytest.mark.parametrize("method", ["mgti", "ngt", "hmm"])


def build_turn(speaker, *pieces):
    """Return a turn of `pieces`, each `words` (no segment), `words=` or `words=label`."""
    text, segments = "", []
    for piece in pieces:
        words, given, label = piece.partition("=")
        if given:
            named = Label.parse(label) if label else ()
            segments.append(Segment((len(text), len(text) + len(words)), *named))
        text += f"{words} "
    return Turn(speaker, text.strip(), segments)


def label_turns(model, *turns, **options):
    [dialogue] = fsdialog.label(model, [Dialogue("d", list(turns))], **options)
    return dialogue.turns


def format_segments(turn):
    return [f"{turn.text[slice(*s.span)]}={s.label}" for s in turn.segments]


DIALOGUES = [
    Dialogue(
        index,
        [
            build_turn("system", "hello there=Opening", "where to=Question:Trip:Destination"),
            build_turn("user", f"to {town}=Answer:Trip:Destination"),
            build_turn("system", f"to {town} then=Confirmation:Trip:Destination"),
            build_turn("user", "yes=Acceptance", "thanks a lot=Closing"),
        ],
    )
    for index, town in enumerate(["leeds", "york", "hull", "new york", "bath", "leeds"])
]


def generate_phrases(letters):
    return st.lists(st.sampled_from(letters), min_size=1, max_size=3).map(" ".join)


labelled = st.builds("{}={}".format, generate_phrases("abc"), st.sampled_from("XYZ"))
turns = st.builds(
    lambda s, ps: build_turn(s, *ps), st.sampled_from("AB"), st.lists(labelled, min_size=1)
)
corpora = st.lists(st.lists(turns, min_size=1, max_size=4), min_size=1, max_size=3).map(
    lambda lists: [Dialogue(index, turns) for index, turns in enumerate(lists)]
)


def compute_log_weight(model, segments):
    """Return the reference log weight of the path `segments`, each (speaker, words, tag)."""
    word_ids = {word: n for n, word in enumerate(model.vocabulary.words, 1)}
    total, state = 0.0, model.words.start
    for _, words, tag in segments:
        if model.method == "hmm":
            state = model.starts[tag]
            for symbol in [*(FIRST_SYMBOL + word_ids.get(word, 0) for word in words), END]:
                state, log_prob = model.words.step(state, symbol)
                state = model.roots[tag] if state <= model.roots.max() else state
                total += log_prob
            continue
        for word, expected_tag in zip(words, [-1] * (len(words) - 1) + [tag], strict=True):
            symbol_ids = range(*model.word_offsets[word_ids.get(word, 0) :][:2])
            symbols = [symbol for symbol in symbol_ids if model.symbol_tags[symbol] == expected_tag]
            state, log_prob = model.words.step(
                state, FIRST_SYMBOL + [*symbols, expected_tag + 1][0]
            )
            total += log_prob + (0 if symbols else model.rare_log_prob)
    if model.method == "mgti":
        return total
    acts, state = 0.0, model.acts.start
    for speaker, group in groupby(segments, lambda segment: segment[0]):
        for symbol in [
            len(model.tags) + get_role_id(model, speaker),
            *(tag for _, _, tag in group),
        ]:
            state, log_prob = model.acts.step(state, FIRST_SYMBOL + symbol)
            acts += log_prob
    if model.method == "hmm":
        return total + acts
    return total + ngt.ACT_WEIGHT * (acts - sum(model.log_priors[tag] for _, _, tag in segments))


def get_role_id(model, speaker):
    return model.roles.names.index(speaker.lower()) if model.roles.names else 0


def enumerate_paths(model, turn):
    """Yield every path through a `turn` of one-letter words that contains its given segments."""
    tags = [
        n for n, tag in enumerate(model.tags.tags) if tag.role == get_role_id(model, turn.speaker)
    ]
    for cuts in product([False, True], repeat=len(turn.text) // 2):
        stops = [2 * position + 1 for position, cut in enumerate([*cuts, True]) if cut]
        spans = list(zip([0, *(stop + 1 for stop in stops)], stops, strict=False))
        if all(given.span in spans for given in turn.segments):
            forced = {
                given.span: [n for n in tags if model.tags.tags[n].labels == (given.label,)]
                for given in turn.segments
            }
            for tag_ids in product(*(forced.get(span) or tags for span in spans)):
                yield list(zip(spans, tag_ids, strict=True))


@methods
@settings(max_examples=25)
@given(
    corpora,
    st.integers(1, 4),
    generate_phrases("abz"),
    generate_phrases("cz"),
    st.sampled_from(["", "=", "=X"]),
)
def test_paths_and_posteriors_match_brute_force(method, corpus, k, first, second, mark):
    model = replace(fsdialog.train(corpus, method=method, k=k), support=None)
    speakers = corpus[0].turns[0].speaker, corpus[-1].turns[-1].speaker
    raw = [build_turn(speakers[0], first), build_turn(speakers[1], second[:3] + mark, "a")]
    posteriors, weights = Counter(), {}
    for paths in product(*(enumerate_paths(model, t) for t in raw)):
        arcs = [(n, span, tag) for n, path in enumerate(paths) for span, tag in path]
        segments = [(raw[n].speaker, raw[n].text[a:b].split(), tag) for n, (a, b), tag in arcs]
        key = tuple((n, span, model.tags.tags[tag].labels[0]) for n, span, tag in arcs)
        weights[key] = math.exp(compute_log_weight(model, segments))
        posteriors.update(dict.fromkeys(key, weights[key]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngram_labeller, "BEAM", math.inf)
        patch.setattr(ngram_labeller, "WIDTH", 2048)
        actual = label_turns(model, *raw, nbest=5)
    total = sum(weights.values())
    for n, result in enumerate(actual):
        for segment in [*result.segments, *(s for a in result.alternatives for s in a.segments)]:
            if segment.source:
                expected = posteriors[n, segment.span, segment.label] / total
                assert segment.confidence == pytest.approx(expected, abs=1e-4)
    if method != "hmm":  # The HMM decodes by minimum Bayes risk.
        predictions = {
            (n, s.span): s.label for n, t in enumerate(actual) for s in t.segments if s.source
        }
        spans = [(n, s.span) for n, t in enumerate(actual) for s in t.segments]
        best = max(
            weight
            for key, weight in weights.items()
            if [arc[:2] for arc in key] == spans
            and all(predictions.get(arc[:2], arc[2]) == arc[2] for arc in key)
        )
        assert best == pytest.approx(max(weights.values()), rel=1e-9, abs=0)


@settings(max_examples=25)
@given(corpora, st.integers(1, 4), generate_phrases("abcz"), generate_phrases("abcz"))
def test_viterbi_path_matches_pynini_shortest_path(corpus, k, first, second):
    pynini = pytest.importorskip("pynini")
    corpus = [replace(d, turns=[replace(t, speaker="A") for t in d.turns]) for d in corpus]
    model = fsdialog.train(corpus, method="mgti", k=k)
    fst = to_pynini(model, exact=True)
    input_symbols, output_symbols = fst.input_symbols(), fst.output_symbols()
    words = [
        word if input_symbols.member(word) else "<unk>" for word in f"{first} {second}".split()
    ]
    paths = pynini.accep(" ".join(words), token_type=input_symbols) @ fst

    def compute_cost(outputs):
        return float(pynini.shortestpath(pynini.compose(paths, outputs)).paths().weight())

    def build_acceptor(names):
        return pynini.accep(" ".join(names), token_type=output_symbols)

    tags = pynini.union(*(build_acceptor([str(tag.labels[0])]) for tag in model.tags.tags))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngram_labeller, "BEAM", math.inf)
        patch.setattr(ngram_labeller, "WIDTH", 2048)
        [actual] = label_turns(model, build_turn("A", first, second))
    outputs = [
        name
        for s in actual.segments
        for name in ["<inside>"] * ((s.span[1] - s.span[0]) // 2) + [s.act]
    ]
    any_segments = (build_acceptor(["<inside>"]).star + tags).plus
    assert compute_cost(build_acceptor(outputs)) == pytest.approx(
        compute_cost(any_segments), abs=1e-4
    )
    tag_ids = {tag.labels[0]: index for index, tag in enumerate(model.tags.tags)}
    path = [("A", actual.text[slice(*s.span)].split(), tag_ids[s.label]) for s in actual.segments]
    assert compute_cost(build_acceptor(outputs)) == pytest.approx(
        -compute_log_weight(model, path), abs=1e-4
    )


@pytest.mark.parametrize("k", [1, 3])
def test_compact_transducer_matches_exact_weights_with_fewer_arcs(k):
    pynini = pytest.importorskip("pynini")
    model = fsdialog.train(DIALOGUES, method="mgti", k=k)
    compact, exact = to_pynini(model), to_pynini(model, exact=True)
    assert compact.verify()

    def compute_cost(fst, word, output):
        path = pynini.accep(word, token_type=fst.input_symbols()) @ fst
        path @= pynini.accep(output, token_type=fst.output_symbols())
        return float(pynini.shortestpath(path).paths().weight())

    for output in "user/Closing", "user/Acceptance":
        assert compute_cost(compact, "hello", output) == pytest.approx(
            compute_cost(exact, "hello", output)
        )
    arcs = sum(map(compact.num_arcs, compact.states())) - len(model.words.symbols)
    assert arcs <= model.words.state_count + len(model.vocabulary) + len(model.tags)


def test_skipped_turns_are_counted_once(caplog):
    spanless = Turn("user", "fine then", [Segment(act="Acceptance"), Segment(act="Closing")])
    fsdialog.train([replace(d, turns=[*d.turns, spanless]) for d in DIALOGUES * 2], method="mgti")
    [message] = caplog.messages
    assert "without spans in 12 turns" in message


@methods
def test_three_level_labels_generalise_by_category_to_unknown_words(method):
    towns = Categories.parse("[town]\nleeds\nyork\nhull\nnew york\nbath\nmilton keynes")
    model = fsdialog.train(DIALOGUES, method=method, categories=towns)
    opening, answer, empty, unknown = label_turns(
        model,
        build_turn("system", "Hello there where to"),
        build_turn("user", "to Milton Keynes"),
        build_turn("system"),
        build_turn("someone", "你好 qwerty ?!"),
    )
    assert format_segments(opening) == ["Hello there=Opening", "where to=Question:Trip:Destination"]
    assert format_segments(answer) == ["to Milton Keynes=Answer:Trip:Destination"]
    assert not empty.segments
    assert "".join(unknown.text[slice(*s.span)] for s in unknown.segments).replace(" ", "") == (
        "你好qwerty?!"
    )
    [cut] = label_turns(model, build_turn("user", "to milton=", "keynes="))
    assert [s.span for s in cut.segments] == [(0, 9), (10, 16)]
    assert not label_turns(model, build_turn("user"), nbest=2)[0].segments


@methods
def test_manual_label_outside_the_tag_set_is_preserved(method):
    model = fsdialog.train(DIALOGUES, method=method)
    [actual] = label_turns(model, build_turn("user", "yes thanks=Joke", "a lot"))
    assert actual.segments[0] == Segment((0, 10), "Joke")
    assert actual.segments[1].span[0] == 11


@methods
def test_punctuation_is_ignored_only_in_unpunctuated_dialogues(method):
    def build_dialogue(*pieces):
        return Dialogue(1, [build_turn("A", piece) for piece in pieces])

    corpus = [
        build_dialogue("¿ so ?=Question"),
        build_dialogue("so.=Statement"),
        build_dialogue("so.=Statement"),
    ] * 10
    model = replace(fsdialog.train(corpus, method=method), support=None)
    question, statement, unpunctuated = (
        label_turns(model, build_turn("A", t))[0].segments[0] for t in ("so?", "so.", "so")
    )
    assert (question.act, statement.act, unpunctuated.act) == ("Question", "Statement", "Statement")
    assert unpunctuated.confidence == pytest.approx(2 / 3, abs=0.1)
    assert statement.confidence > 0.85
    assert format_segments(label_turns(model, build_turn("A", "..."))[0])[0].startswith("...=")


@methods
def test_unlabelled_words_do_not_affect_training(method):
    partial = [
        replace(d, turns=[*d.turns, build_turn("user", "some raw text", "cut=")]) for d in DIALOGUES
    ]
    model, whole = (fsdialog.train(corpus, method=method) for corpus in (partial, DIALOGUES))
    assert model.vocabulary.words == whole.vocabulary.words
    assert (model.words.log_probs == whole.words.log_probs).all()


@methods
def test_spanless_labels_are_trained_as_sets(method):
    def remove_spans(turn):
        return replace(turn, segments=[replace(s, span=None) for s in turn.segments])

    corpus = [replace(d, turns=[*map(remove_spans, d.turns)]) for d in DIALOGUES]
    model = fsdialog.train(corpus, method=method)
    actual = label_turns(model, *hide_labels(DIALOGUES[0]).turns, nbest=2)
    for result, gold in zip(actual, corpus[0].turns, strict=True):
        expected = {(None, s.label) for s in gold.segments}
        assert {(s.span, s.label) for s in result.segments} == expected
        assert {(s.span, s.label) for s in result.alternatives[0].segments} == expected
        assert all(s.confidence >= result.alternatives[0].probability for s in result.segments)
    [cut] = label_turns(model, build_turn("user", "yes=", "thanks a lot"))
    assert [s.span for s in cut.segments] == [(0, 3), (4, 16)]


@methods
def test_corpus_without_labelled_words_is_rejected(method):
    corpus = [Dialogue(1, [Turn("A", "", [Segment(None, "Silence")])])]
    with pytest.raises(InputError, match="no labelled span with words"):
        fsdialog.train(corpus, method=method)


@methods
def test_long_dialogue_is_decoded_in_chunks(method, monkeypatch):
    model = fsdialog.train(DIALOGUES, method=method)
    long = [*hide_labels(DIALOGUES[0]).turns * 5, build_turn("user", *["yes thanks a lot"] * 50)]
    whole = label_turns(model, *long)
    monkeypatch.setattr(ngram_labeller, "MAX_ARCS", 40)
    actual = label_turns(model, *long)
    assert [*map(format_segments, actual[:4])] == [*map(format_segments, whole[:4])]
    for result in actual:
        assert " ".join(result.text[slice(*s.span)] for s in result.segments) == result.text


@methods
def test_decoder_handles_thousands_of_equiprobable_labels(method):
    corpus = [Dialogue(n, [build_turn("A", f"a b=L{n}")]) for n in range(4500)]
    [actual] = label_turns(fsdialog.train(corpus, method=method), build_turn("A", "a b"))
    assert [s.span for s in actual.segments] == [(0, 3)]
    assert actual.segments[0].confidence < 0.01


@methods
def test_save_and_load_preserve_predictions(method, rail, tmp_path):
    model = fsdialog.train(rail / "train.jsonl", method=method, categories=rail / "categories.txt")
    model.save(tmp_path / "m")
    loaded = fsdialog.load(tmp_path / "m")
    raw = [hide_labels(d) for d in fsdialog.read(rail / "unseen.jsonl")]
    assert loaded.to_bytes() == model.to_bytes()
    assert [*fsdialog.label(loaded, raw, nbest=3)] == [*fsdialog.label(model, raw, nbest=3)]


def test_exported_automata_have_readable_symbols(run, tmp_path):
    model = fsdialog.train(DIALOGUES, method="ngt")
    export(model, tmp_path / "words.arpa")
    words = read_arpa(tmp_path / "words.arpa")
    assert next(iter(words.following(["hello"]))) == "there@system/Opening"

    model.save(tmp_path / "m")
    assert run("export", tmp_path / "m", "--part", "acts", "-o", tmp_path / "a.lm").returncode == 0
    assert next(iter(read_arpa(tmp_path / "a.lm").following(["system/<turn>"]))) == "system/Opening"
    refused = run("export", tmp_path / "m", "--part", "labels", "-o", tmp_path / "a.lm")
    assert refused.returncode == 2
    assert "choose from words, acts" in refused.stderr

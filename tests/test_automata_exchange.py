"""Tests of automaton export and import: pynini, OpenFst files and ARPA."""

import gzip
import math
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fsdialog
from fsdialog.api.export import export, to_pynini
from fsdialog.automata import KTestable
from fsdialog.automata.arpa import read_arpa
from fsdialog.corpus import Dialogue, Segment, Turn
from fsdialog.errors import InputError

samples = st.lists(st.text("abc", max_size=6), min_size=1, max_size=6)
texts = st.text("abcz", max_size=6)
smoothed = st.sampled_from(["witten-bell", "kneser-ney"])

PRUNED = """A note before the data.

\\data\\
ngram 1=5
ngram 2=2
ngram 3=2

\\1-grams:
-99 <s> -0.5
-1 </s>
-0.5 a -0.25
-0.75 b -0.125
-2 <UNK>

\\2-grams:
-0.1 <s> a -0.3
-0.2 </s> <s>

\\3-grams:
-0.4 <s> a a
-0.6 a b </s>

\\end\\
"""


@pytest.fixture(scope="module")
def pynini():
    return pytest.importorskip("pynini")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exchange")


def compute_path_cost(pynini, fst, text):
    known = [c if fst.input_symbols().member(c) else "<unk>" for c in text]
    line = pynini.accep(" ".join(known), token_type=fst.input_symbols(), arc_type=fst.arc_type())
    paths = pynini.compose(line, fst)
    if not paths.num_states():
        return math.inf
    return float(pynini.shortestdistance(paths, delta=1e-12, reverse=True)[paths.start()])


def parse_arpa_entries(text):
    """Parse `text` into {words: (log-probability, back-off weight)}, independently of fsdialog."""
    entries, order = {}, 0
    for line in text.rpartition("\n\\1-grams:")[2].splitlines():
        order += line.endswith("-grams:")
        if (fields := line.split()) and not line.startswith("\\"):
            words, weight = tuple(fields[1 : order + 2]), fields[order + 2 :] or [0]
            entries[words] = float(fields[0]), float(weight[0])
    return entries


def compute_arpa_log_prob(entries, words):
    def compute_conditional(gram):
        if gram in entries:
            return entries[gram][0]
        return entries.get(gram[:-1], (0, 0))[1] + compute_conditional(gram[1:])

    marked, k = ("<s>", *words, "</s>"), max(map(len, entries))
    grams = [marked[max(0, stop - k) : stop] for stop in range(2, len(marked) + 1)]
    return sum(map(compute_conditional, grams)) * math.log(10)


@given(samples, st.integers(1, 4), st.none() | smoothed, texts)
def test_path_weights_agree_with_pynini(pynini, sample, k, smoothing, text):
    language = KTestable.infer(sample, k, smoothing)
    exact, compact = (to_pynini(language, exact=e, arc_type="log64") for e in (True, False))
    for line in (text, sample[0]):
        cost = -language.log_prob(line)
        assert compute_path_cost(pynini, exact, line) == pytest.approx(cost, abs=1e-6)
        if smoothing is None:
            assert compute_path_cost(pynini, compact, line) == pytest.approx(cost, abs=1e-6)
        else:  # Epsilons keep the true path, and add others.
            assert compute_path_cost(pynini, compact, line) <= cost + 1e-6


@pytest.mark.parametrize("smoothing", [None, "kneser-ney"])
def test_openfst_text_and_binary_files_are_equal(pynini, tmp_path, smoothing):
    import pywrapfst

    language = KTestable.infer([["a b", "a_b", "<eps>"], ["", "é\n", "a b"]], 3, smoothing)
    export(language, tmp_path / "m.fst")
    export(language, tmp_path / "m.att")
    tables = [pywrapfst.SymbolTable.read_text(f"{tmp_path}/m.att.{t}syms") for t in "io"]
    compiler = pywrapfst.Compiler(isymbols=tables[0], osymbols=tables[1], keep_state_numbering=True)
    compiler.write((tmp_path / "m.att").read_text("utf-8"))
    binary = pywrapfst.Fst.read(str(tmp_path / "m.fst"))
    assert pywrapfst.equal(compiler.compile(), binary)
    names = ["<eps>", "<unk>", "a_b", "a_b#2", "<eps>#2", "_", "é_"]
    assert [name for _, name in binary.input_symbols()] == [name for _, name in tables[0]] == names


@pytest.mark.parametrize("arc_type", ["standard", "log", "log64"])
def test_openfst_verifies_a_binary_file(pynini, tmp_path, arc_type):
    language = KTestable.infer(["abc", "ba"], 3, "kneser-ney")
    export(language, tmp_path / "m.fst", arc_type=arc_type, exact=True)
    fst = pynini.Fst.read(str(tmp_path / "m.fst"))
    assert fst.verify()
    assert fst.arc_type() == arc_type
    assert fst.copy().arcsort("ilabel") == fst
    assert compute_path_cost(pynini, fst, "abz") == pytest.approx(
        -language.log_prob("abz"), abs=1e-4
    )


def test_export_does_not_overwrite_its_input(tmp_path):
    (path := tmp_path / "m.arpa").write_text(PRUNED)
    with pytest.raises(InputError, match="is also an input"):
        export(path, path, to="att")
    assert path.read_text() == PRUNED


def test_exact_export_above_arc_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("fsdialog.automata.transducer.MAX_EXACT_ARCS", 5)
    with pytest.raises(InputError, match="the limit is 5"):
        export(KTestable.infer(["abc"], 2, "kneser-ney"), tmp_path / "m.att", exact=True)
    assert not list(tmp_path.iterdir())


@settings(max_examples=30)
@given(samples, st.integers(1, 5), smoothed, texts)
def test_arpa_round_trip_preserves_probabilities(directory, sample, k, smoothing, text):
    language = KTestable.infer(sample, k, smoothing)
    export(language, directory / "m.arpa")
    entries = parse_arpa_entries((directory / "m.arpa").read_text())
    for line in (text, sample[0]):
        expected = pytest.approx(language.log_prob(line), abs=1e-6)
        assert (
            compute_arpa_log_prob(entries, [c if (c,) in entries else "<unk>" for c in line])
            == expected
        )
        assert read_arpa(directory / "m.arpa").log_prob(line) == expected


def test_pruned_arpa_file_with_bom_and_crlf_is_read(tmp_path):
    path = tmp_path / "m.lm"
    path.write_text(PRUNED, "utf-8-sig", newline="\r\n")
    model = read_arpa(path)
    # <s> a, then b by two back-offs, then the trigram whose context is not listed.
    assert model.log_prob("ab") / math.log(10) == pytest.approx(-0.1 - 0.3 - 0.25 - 0.75 - 0.6)
    assert model.log_prob("z") / math.log(10) == pytest.approx(-0.5 - 2 - 1)


@given(st.sets(st.text("ab", min_size=2, max_size=4), max_size=8), st.randoms(), st.text("ab"))
def test_pruned_models_match_reference_backoff(directory, grams, random, text):
    grams = [("<s>",), ("</s>",), ("a",), ("b",), *map(tuple, sorted(grams))]
    orders = range(1, max(map(len, grams)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(g) == n for g in grams)}" for n in orders)]
    for n in orders:
        lines.append(f"\\{n}-grams:")
        for gram in (gram for gram in grams if len(gram) == n):
            weight = random.choice(["", -0.25, 0.5])
            lines.append(f"{-random.randint(1, 9) / 4} {' '.join(gram)} {weight}")
    (directory / "p.arpa").write_text(content := "\n".join([*lines, "\\end\\"]))
    expected = compute_arpa_log_prob(parse_arpa_entries(content), text)
    assert read_arpa(directory / "p.arpa").log_prob(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", r"has no \\data"),
        ("\\end\\", "", "truncated before"),
        ("ngram 2=2", "ngram 2=3", "line 19: the header declares 3 2-grams"),
        ("ngram 2=2", "ngram two", "line 5: expected a line like"),
        ("\\2-grams:", "\\4-grams:", "line 15: expected the section"),
        ("-0.5 a", "-0,5 a", "line 11: '-0,5' is not a logarithm"),
        ("-0.5 a", "nan a", "line 11: 'nan' is not a logarithm"),
        ("<s> a a", "<s> a c", "line 20: 'c' is not among the 1-grams"),
        ("<s> a a", "<s> a", "line 20: expected a logarithm, 3 words"),
        ("ngram 3=2", "", "line 19: the header declares no 3-grams"),
        ("-0.75 b", "-0.75 \udcf1", "line 12: is not UTF-8"),
        ("-0.75 b", "-0.75 a", "line 12: this n-gram is listed twice"),
    ],
)
def test_malformed_arpa_file_is_rejected_with_line_number(tmp_path, old, new, message):
    (tmp_path / "m.arpa").write_text(PRUNED.replace(old, new), errors="surrogateescape")
    with pytest.raises(InputError, match=message):
        read_arpa(tmp_path / "m.arpa")


def test_other_toolkits_arpa_files_load_and_round_trip(shared, tmp_path):
    with tarfile.open(shared("corpora/formats.tar.xz")) as archive:
        members = [m for m in archive if m.name.endswith((".arpa", ".lm", ".lm.gz"))]
        contents = [archive.extractfile(member).read() for member in members]
    assert len(members) >= 7
    random = np.random.default_rng(0)
    for member, content in zip(members, contents, strict=True):
        path = tmp_path / member.name.rpartition("/")[2]
        path.write_bytes(content)
        text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
        entries = parse_arpa_entries(text)
        grams = [[word for word in gram if word not in ("<s>", "</s>")] for gram in entries]
        lines = [gram + grams[random.integers(len(grams))] for gram in grams] + grams
        expected = pytest.approx([compute_arpa_log_prob(entries, line) for line in lines], abs=1e-6)
        assert read_arpa(path).log_probs(lines) == expected
        export(path, tmp_path / "again.arpa.gz")
        assert read_arpa(tmp_path / "again.arpa.gz").log_probs(lines) == expected


def test_ngram_predictor_exports_to_arpa(rail, tmp_path):
    model = fsdialog.train(rail / "train.jsonl", task="predict", method="ngram", level="act", k=3)
    export(model, tmp_path / "m.arpa")
    following = read_arpa(tmp_path / "m.arpa").following()
    assert next(iter(following)) == "system/Opening"
    expected = sorted(model.automaton.compute_distribution(model.automaton.start)[2:], reverse=True)
    assert list(following.values()) == pytest.approx(expected)


@pytest.mark.parametrize("has_spans", [True, False])
def test_composed_generator_automata_produce_training_dialogues(pynini, has_spans):
    def create_dialogue(answer):
        spans = [(0, 3), (4, len(answer))] if has_spans else [None, None]
        segments = [Segment(spans[0], "Accept"), Segment(spans[1], "Close")]
        asked = Turn("S", "ready?", [Segment((0, 6) if has_spans else None, "Ask")])
        return Dialogue(answer, [asked, Turn("U", answer, segments)])

    corpus = [
        create_dialogue("yes bye"),
        create_dialogue("yes bye"),
        create_dialogue("yes bye"),
        create_dialogue("yes thanks"),
    ]
    model = fsdialog.train(corpus, task="generate", method="mgti")
    labels, words = (to_pynini(model, part=part) for part in ("labels", "words"))
    paths = (labels @ words).paths(labels.input_symbols(), words.output_symbols()).items()
    read = "S/Ask U/Accept +U/Close" if has_spans else "S/Ask U/Accept&Close"
    assert {(i, o): math.exp(-float(cost)) for i, o, cost in paths} == pytest.approx(
        {(read, "ready ? yes bye"): 0.75, (read, "ready ? yes thanks"): 0.25}
    )


def test_model_without_automaton_is_rejected(rail, tmp_path):
    model = fsdialog.train(rail / "train.jsonl", task="predict", method="hmm", states=2)
    with pytest.raises(InputError, match="no automaton to export"):
        export(model, tmp_path / "m.att")


def test_invalid_export_options_are_rejected(tmp_path):
    language = KTestable.infer(["ab"], 2)
    for name, options, message in [
        ("m.arpa", {}, "only smoothed"),
        ("m.txt", {}, "infer the export format"),
        ("m.att", {"part": "acts"}, "no part 'acts'"),
        ("m.fst", {"arc_type": "real"}, "arc_type must be"),
    ]:
        with pytest.raises(InputError, match=message):
            export(language, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())

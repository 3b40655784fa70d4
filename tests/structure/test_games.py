import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripts import script

import fsdialog
from fsdialog.analysis.games import MAX_DEPTH
from fsdialog.api.structure import games
from fsdialog.errors import InputError


def summarise_parse(*rows, scheme="swbd-damsl", **options):
    """Parse `rows`, and format each game as `type status [in parent]: index=move ...`."""
    [result] = games(script(*rows), scheme=scheme, **options).games
    return [
        f"{g.game_type.name} {g.status}{f' in {g.parent.id}' if g.parent else ''}: "
        + " ".join(f"{index}={move}" for index, move in g.moves.items())
        for g in result
    ]


def test_simple_parser_ends_the_answer_at_the_next_question():
    assert summarise_parse("A: qy", "B: ny", "A: b", "B: sd | qw | sd", "A: sd", simple=True) == [
        "question answered: 0=open 1=answer 3=answer"
    ]


def test_simple_parser_finds_only_the_inner_game():
    assert summarise_parse("A: qw", "B: qy", "A: ny", "B: sd", simple=True) == [
        "question answered: 1=open 2=answer"
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            ["A: qw", "B: qy", "A: ny", "B: bk | sd", "A: bk | sd"],
            [
                "question answered: 0=open 4=answer 5=acknowledge",
                "question answered in 1: 1=open 2=answer 3=acknowledge",
            ],
        ),
        (
            ["A: qy | qrr", "B: ^h | sd | sd"],
            ["question answered: 0=open 1=or_clause 2=hold 3=answer 4=answer"],
        ),
        (["A: qw", "A: qy", "B: nn"], ["question answered: 0=open 1=reopen 2=answer"]),
        (["A: qy | sd", "B: sd"], ["question answered: 0=open 2=answer"]),
        (["A: qy | sd | sd", "B: sd | ny"], ["question abandoned: 0=open"]),
        (["A: qy | sd | sd", "B: ny"], ["question answered: 0=open 3=answer"]),
        (
            ["A: qw", "B: qw | sd"],
            ["question answered: 0=open 2=answer", "question abandoned in 1: 1=open"],
        ),
        (
            ["A: qw", "B: br", "A: qw", "B: sd"],
            ["question answered: 0=open 3=answer", "repair answered in 1: 1=open 2=answer"],
        ),
        (
            ["A: qw", "B: br", "A: qw | qy", "B: sd"],
            [
                "question answered: 0=open 3=reopen 4=answer",
                "repair answered in 1: 1=open 2=answer",
            ],
        ),
        (
            ["A: qy", "B: %", "A: br", "B: ny"],
            ["question answered: 0=open 3=answer", "repair answered in 1: 2=open"],
        ),
        (
            ["A: sd", "B: br", "A: qy", "B: ny"],
            ["repair answered: 1=open", "question answered: 2=open 3=answer"],
        ),
        (
            ["A: fp", "B: fp | qw", "A: fc", "B: fc", "A: fc"],
            [
                "opening answered: 0=open 1=answer",
                "question abandoned: 2=open",
                "closing answered: 3=open 4=answer 5=close",
            ],
        ),
        (["A: qy", "B: ny", "C: sd", "B: sd"], ["question answered: 0=open 1=answer"]),
        (["A: qy", "B: - | -", "B: sd"], ["question abandoned: 0=open"]),
    ],
)
def test_stack_parser_assigns_moves(rows, expected):
    assert summarise_parse(*rows) == expected


@pytest.mark.parametrize("simple", [False, True])
def test_answer_ends_at_a_topic_change(simple):
    filler = script(*["A: sd it is the one"] * 20)
    dialogue = script(
        "A: qw is it the garden",
        "B: sd it is tomatoes | sd it is | sd the tomato gardens | sd the football | sd the garden",
    )
    lengths = [
        len(games([dialogue, filler], simple=simple, topics=topics).games[0][0].moves)
        for topics in (False, True)
    ]
    assert lengths == [6, 4]


def test_report_counts_nested_games_and_unanswered_questions():
    nested = script("A: qw", "B: qy", "A: ny", "B: sd")
    report = games([nested, script("A: qw | qy", "B: ny | x | zz", "A: qy")]).report
    assert (report.scheme, report.segments, report.kept, report.covered) == ("swbd-damsl", 10, 9, 7)
    assert report.unknown_acts == 1
    [nesting] = report.nesting
    assert (nesting.games, nesting.inner_probability, nesting.outer_probability) == (1, 0.25, 0.25)
    assert report.left_over == {"nested": 1, "reopened": 1, "delayed": 0, "unanswered": 1}


def test_transcripts_accepts_a_single_string_id():
    parsed = games([script("A: qy Now?", id="ab"), script("A: qy Then?", id="a")])
    [text] = parsed.transcripts("ab")
    assert text.startswith("Dialogue ab\n")


def test_transcript_is_indented_without_control_characters():
    dialogue = script("A: qw When?", "B: qy Today?", "A: ny Yes\x1b[2J", "B: sd Six.", "A: sd Hm.")
    assert next(games(dialogue).transcripts()).splitlines() == [
        "Dialogue d",
        "+- 1: question",
        "|  A: When?  [qw, open]",
        "|  +- 2: question",
        "|  |  B: Today?  [qy, open]",
        "|  |  A: Yes [2J  [ny, answer]",
        "|  B: Six.  [sd, answer]",
        "A: Hm.  [sd]",
    ]


ACTS = ["qy", "qy", "qw", "qrr", "ny", "sd", "bk", "br", "b", "fc", "fp", "^h", "-"]


@given(st.lists(st.tuples(st.sampled_from("ABC"), st.sampled_from(ACTS)), max_size=40))
def test_games_are_disjoint_and_properly_nested(moves):
    parsed = games(
        script("A: sd", *(f"{speaker}: {act}" for speaker, act in moves)), scheme="swbd-damsl"
    )
    [result] = parsed.games
    indices = [index for game in result for index in game.moves]
    assert len(indices) == len(set(indices))
    for inner in result:
        ancestors, game = set(), inner
        while game := game.parent:
            ancestors.add(game)
        for other in result[: inner.id - 1]:
            later = [index for index in other.moves if index > min(inner.moves)]
            assert not later or (other in ancestors and later[0] > max(inner.moves))
    assert list(games(list(parsed), scheme="swbd-damsl")) == list(parsed)


def test_nesting_depth_is_bounded():
    [result] = games(script(*["A: qy", "B: qy"] * 50)).games
    depths = {None: 0}
    for game in result:
        depths[game] = depths[game.parent] + 1
    assert max(depths.values()) == MAX_DEPTH


@pytest.mark.parametrize(
    ("scheme", "question", "answer"),
    [
        ("maptask", "query_yn", "reply_y"),
        ("ami", "el.inf", "inf"),
        ("basurde", "Question", "Answer"),
    ],
)
def test_scheme_is_inferred_from_the_acts(scheme, question, answer):
    report = games(script(f"A: {question}", f"B: {answer}")).report
    assert (report.scheme, report.coverage) == (scheme, 100)


def test_custom_scheme_must_define_games(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text('[acts]\n"问" = ""\n"答" = ""\n', "utf-8")
    with pytest.raises(InputError, match="has no games"):
        summarise_parse("A: 问", scheme=path)
    path.write_text(path.read_text("utf-8") + '[games.kinds.q]\nopen = ["问"]\n', "utf-8")
    assert summarise_parse("A: 问", "B: 答", scheme=path) == ["q answered: 0=open 1=answer"]


@pytest.mark.parametrize(
    ("rows", "scheme", "message"),
    [(["A: -"], None, "no labels"), (["A: zz"], None, "built-in"), (["A: qy"], "ami", "'qy'")],
)
def test_corpus_that_mismatches_the_scheme_is_rejected(rows, scheme, message):
    with pytest.raises(InputError, match=message):
        games(script(*rows), scheme=scheme)


def test_games_command_output_round_trips_through_csv(run, rail, tmp_path):
    table = tmp_path / "games.csv"
    process = run("games", rail / "unseen.jsonl", "-o", table, "--json")
    assert json.loads(process.stdout)["scheme"] == "basurde"
    for written, parsed in zip(fsdialog.read(table), games(rail / "unseen.jsonl"), strict=True):
        assert written.extra["dialogue_games"] == parsed.extra["dialogue_games"]
        assert written.turns[0].segments[0].extra["dialogue_move"] == "open"
    assert run("games", table, "--show", "nobody").returncode == 2


def test_reparsing_replaces_existing_games():
    [reparsed] = games(list(games(script("A: qy | qrr", "B: ny"))), simple=True)
    assert reparsed.extra == {"dialogue_games": []}
    assert not any(segment.extra for turn in reparsed.turns for segment in turn.segments)


def test_simple_parser_reproduces_published_switchboard_counts(shared, tmp_path):
    with tarfile.open(shared("corpora/swda.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    report = games(sorted(tmp_path.glob("swda/sw*utt")), scheme="swbd-damsl", simple=True).report
    questions = report.kinds["question"]
    result = report.kept, questions.openers, questions.games, report.coverage
    assert result == pytest.approx((143_821, 9_386, 7_289, 22), rel=0.02)

"""The manual's `sh` and `python` examples run, in order on each page, and its links resolve.

Examples that start a server, install something or need a public corpus are fenced as `console`.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import fsdialog
from fsdialog.cli.main import COMMANDS, program
from fsdialog.corpus.views import hide_labels

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def example_directory(rail, tmp_path_factory):
    """Return a temporary directory with the input files that the examples reference."""
    directory = tmp_path_factory.mktemp("examples")
    labelled, unseen = (list(fsdialog.read(rail / f"{name}.jsonl")) for name in ("train", "unseen"))
    shutil.copytree(ROOT / "corpora", directory / "corpora")
    for name, corpus in ("train", labelled[:12]), ("unseen", unseen[:3]):
        fsdialog.write(corpus, directory / "corpora" / "rail" / f"{name}.jsonl")
    (directory / "new").mkdir()
    for names, corpus in [
        ("calls.jsonl", labelled),
        ("calls.csv calls.xlsx ana.xlsx ben.xlsx carla.jsonl", labelled[:12]),
        ("held-out.jsonl held-out.csv", unseen),
        ("new.jsonl new.csv new/monday.txt", list(map(hide_labels, unseen))),
    ]:
        for name in names.split():
            fsdialog.write(corpus, directory / name)
    fsdialog.train(labelled[:12]).save(directory / "calls.fsd")
    return directory


@for_each_page
def test_examples_run(page, example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "work"))
    namespace = {"fsdialog": fsdialog}
    for language, code in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            lines = code.replace("\\\n", "").splitlines()
            for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
                result = CliRunner().invoke(program, words[1:])
                if "pip install" in result.stderr:
                    pytest.skip(result.stderr)
                assert (words[0], result.exit_code) == ("fsdialog", 0), (words, result.stderr)
        elif code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            assert not doctest.DocTestRunner().run(session).failed
        else:
            try:
                exec(code, namespace)
            except fsdialog.MissingExtraError as error:
                pytest.skip(str(error))


@for_each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_reference_lists_every_command_and_public_name():
    listed_names = set(re.findall(r"`(\w+)", (ROOT / "docs" / "reference.md").read_text("utf-8")))
    assert not {*COMMANDS, *fsdialog.__all__} - listed_names

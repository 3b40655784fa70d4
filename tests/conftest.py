import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile("long", deadline=None, max_examples=2000, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Return a function that resolves a public corpus beside the checkout, or skips the test."""

    def resolve_path(name):
        corpus_path = ROOT.parent / "shared" / name
        if not corpus_path.exists():
            pytest.skip(f"needs ../shared/{name}, which is not distributed with fsdialog")
        return corpus_path

    return resolve_path


@pytest.fixture(scope="session")
def rail():
    """The directory of the bundled corpus."""
    return ROOT / "corpora" / "rail"


@pytest.fixture(scope="session")
def run():
    """Return a function that runs the fsdialog command line in a subprocess."""

    def run_command(*arguments, stdin=None):
        command = [sys.executable, "-m", "fsdialog", *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")

    return run_command

"""Generation of synthetic dialogues."""

from collections.abc import Iterable, Iterator, Mapping

from fsdialog.api.arguments import check_range, ensure_list
from fsdialog.api.models import resolve_model
from fsdialog.automata.patterns import Pattern
from fsdialog.corpus import Dialogue
from fsdialog.errors import InputError
from fsdialog.files import PathLike, open_input
from fsdialog.generation.generator import GenerationRequest, Generator
from fsdialog.modelfile import Model


def generate(
    model: Model | PathLike,
    count: int = 10,
    *,
    seed: int = 0,
    pattern: str | Pattern | None = None,
    min_turns: int | None = None,
    max_turns: int | None = None,
    values: Mapping[str, str | Iterable[str]] | None = None,
) -> Iterator[Dialogue]:
    """Generate labelled synthetic dialogues.

    Unsatisfiable constraints raise InputError in this call, before any dialogue is yielded.

    Parameters
    ----------
    model : Model or path
        A generator, or its file.
    count : int, default=10
        The number of dialogues.
    seed : int, default=0
        The random seed.
    pattern : str or Pattern, optional
        A label pattern that each dialogue must contain.
    min_turns : int, optional
        The minimum number of turns in a dialogue.
    max_turns : int, optional
        The maximum number of turns in a dialogue.
    values : mapping of str to str or iterable of str, optional
        For each case, a fixed value or the values to sample from.

    Returns
    -------
    iterator of Dialogue
        The dialogues, generated lazily.
    """
    check_range(count=count, seed=seed, min_turns=min_turns, max_turns=max_turns)
    if max_turns is not None and (min_turns or 1) > max_turns:
        raise InputError(
            f"no dialogue has from {min_turns or 1} to {max_turns} turns; increase max_turns"
        )
    value_lists = {
        case: _clean_values(case, case_values) for case, case_values in (values or {}).items()
    }
    compiled = Pattern(pattern) if isinstance(pattern, str) else pattern
    request = GenerationRequest(compiled, min_turns or 0, max_turns, value_lists)
    return resolve_model(model, Generator).generate(count, seed, request)


def read_values(path: PathLike) -> list[str]:
    """Return the lines of the UTF-8 file `path`, which must have a non-blank line."""
    with open_input(path) as stream:
        lines = stream.read().decode("utf-8-sig", "replace").splitlines()
    for line_number, line in enumerate(lines, 1):
        if "\0" in line or "\ufffd" in line:
            raise InputError(
                f"{path}, line {line_number}: is not UTF-8 text; save the file as UTF-8"
            )
    if not any(map(str.strip, lines)):
        raise InputError(f"{path}: is empty; write one value per line")
    return lines


def _clean_values(case: str, case_values: str | Iterable[str]) -> list[str]:
    texts = [str(text).strip() for text in ensure_list(case_values)]
    if not any(texts):
        raise InputError(
            f"no value is given for the case {case!r}; add one to values, or omit the case"
        )
    return [text for text in texts if text]

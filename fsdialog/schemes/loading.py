"""Loading of scheme files, with error messages that name the key and line."""

import logging
import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from fsdialog.errors import InputError
from fsdialog.files import PathLike, open_input
from fsdialog.schemes.model import Dimension, Entailment, GameDefinition, GameSettings, Scheme
from fsdialog.schemes.names import is_typo, suggest_name
from fsdialog.schemes.rules import Rule

log = logging.getLogger(__name__)

SchemeLike = Scheme | PathLike

MAX_SCHEME_BYTES = 4 * 2**20
_BUILTIN_DIRECTORY = Path(str(files("fsdialog.corpora") / "schemes"))
_TABLE_TYPES: dict[str, type[msgspec.Struct]] = {
    "": Scheme,
    "rules": Rule,
    "games": GameSettings,
    "games.kinds": GameDefinition,
    "dimensions": Dimension,
    "entailments": Entailment,
}


def list_builtin_schemes() -> list[str]:
    """Return the names of the built-in schemes, sorted."""
    return sorted(path.stem for path in _BUILTIN_DIRECTORY.glob("*.toml"))


def load_scheme(scheme: SchemeLike) -> Scheme:
    """Load an annotation scheme.

    Parameters
    ----------
    scheme : str, path or Scheme
        The name of a built-in scheme, such as "basurde", or the path of a TOML file. A `Scheme`
        is returned unchanged.

    Returns
    -------
    Scheme
        The validated scheme.
    """
    if isinstance(scheme, Scheme):
        return scheme
    path = _resolve_path(scheme)
    text = _read_text(path)
    try:
        tables: dict[str, Any] = {"name": path.stem} | tomllib.loads(text)
        for level in ("acts", "frames", "cases"):
            if isinstance(tables.get(level), list):
                tables[level] = dict.fromkeys(msgspec.convert(tables[level], list[str]), "")
        loaded = msgspec.convert(tables, Scheme)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path}{_locate_error(text, str(error))}: {_explain_error(str(error))}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: is not TOML: {error}; put strings in quotes, and also keys that have "
            "characters other than ASCII letters, digits, _ and -"
        ) from error
    for group in loaded.hierarchy.keys() - loaded.acts.keys():
        for act in loaded.acts:
            if is_typo(group, act) and not group.casefold().endswith(f"{act.casefold()}s"):
                log.warning(
                    "%s: [hierarchy] group %r is not an act; did you mean %r?", path, group, act
                )
    return loaded


def _resolve_path(scheme: PathLike) -> Path:
    builtin_names = list_builtin_schemes()
    if isinstance(scheme, str) and scheme.lower() in builtin_names:
        return _BUILTIN_DIRECTORY / f"{scheme.lower()}.toml"
    if not Path(scheme).exists():
        remedy = suggest_name(
            str(scheme), builtin_names, f"name a TOML file, or one of {', '.join(builtin_names)}"
        )
        raise InputError(f"{scheme}: no such scheme or file; {remedy}")
    return Path(scheme)


def _read_text(path: Path) -> str:
    with open_input(path) as stream:
        content = stream.read(MAX_SCHEME_BYTES + 1)
    if len(content) > MAX_SCHEME_BYTES:
        raise InputError(
            f"{path}: is over the limit of {MAX_SCHEME_BYTES >> 20} MiB; pass a TOML scheme file"
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8 text; save it as UTF-8") from None


def _locate_error(text: str, message: str) -> str:
    """Return ", line N" if the name that `message` quotes occurs on exactly one line."""
    if not (quoted := re.search(r"'(.+?)'|unknown field `(.+?)`", message)):
        return ""
    name = re.compile(rf"(?<![\w-]){re.escape(quoted[1] or quoted[2])}(?![\w-])")
    lines = [
        line_number for line_number, line in enumerate(text.split("\n"), 1) if name.search(line)
    ]
    return f", line {lines[0]}" if len(lines) == 1 else ""


def _explain_error(message: str) -> str:
    """Rewrite the msgspec validation `message` with the scheme file's key names and a remedy."""
    cause, _, key_path = message.partition(" - at `$.")
    key_path = key_path.removesuffix("`").replace("[...]", "")
    location = re.sub(r"\[(\d+)\]", lambda index: f" (number {int(index[1]) + 1})", key_path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
        keys = _TABLE_TYPES[key_path.partition("[")[0]].__struct_fields__
        remedy = suggest_name(unknown[1], keys, f"the keys are {', '.join(keys)}")
        return f"{location or 'a scheme'} has no key {unknown[1]!r}; {remedy}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return f"{location or 'the scheme'} lacks {missing[1]!r}; add it"
    if cause.startswith("Invalid enum value"):
        choices = (
            '"error" or "warning"' if key_path.endswith("severity") else '"none", "some" or "any"'
        )
        return f"{location} cannot be{cause.removeprefix('Invalid enum value')}; give {choices}"
    if cause.startswith("Expected"):
        return (
            f"{location or 'a list of names'}: {cause.lower()}; see the example in docs/schemes.md"
        )
    return cause

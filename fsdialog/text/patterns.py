"""The `/pattern/` items of a categories file: regular expressions that match one token."""

import re
import warnings
from dataclasses import dataclass
from random import Random
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from fsdialog.caching import cached_property
from fsdialog.errors import InputError
from fsdialog.text.tokens import tokenise_texts

TIMEOUT_SECONDS = 1.0
# The `regex` compiler unrolls minimum repeat counts, so this bounds its time and memory.
MAX_EXPANDED_LENGTH = 10_000
SAMPLE_COUNTS = 1, 200
_GENERIC_CHARACTERS = "a0-"
_CLASS_CHARACTERS = {"CATEGORY_DIGIT": "0", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-."}


@dataclass(frozen=True)
class TokenPattern:
    """A pattern in the syntax of `re`, matched by the `regex` package, which supports a timeout."""

    source: str  # As written, with its slashes.

    def __post_init__(self) -> None:
        try:
            # `re` only warns about [[:alpha:]], and then matches something else.
            with warnings.catch_warnings(action="error", category=FutureWarning):
                re.compile(self.source[1:-1])
            if (length := _compute_expanded_length(self._syntax_tree)) > MAX_EXPANDED_LENGTH:
                raise OverflowError(
                    f"its repeats expand to {length:,} characters; "
                    f"the limit is {MAX_EXPANDED_LENGTH:,}"
                )
            self._compiled  # noqa: B018 (compiling validates the pattern)
        except (re.error, FutureWarning, OverflowError, RecursionError) as error:
            raise ValueError(f"{self.source} is not a regular expression: {error}") from error

    def matches_word(self, word: str) -> bool:
        try:
            return bool(self._compiled.fullmatch(word, concurrent=False, timeout=TIMEOUT_SECONDS))
        except TimeoutError as error:
            raise InputError(
                f"the category pattern {self.source} exceeded its timeout of {TIMEOUT_SECONDS:g} s "
                f"on the token {word[:40]!r}; remove nested repeats such as (a+)+ from the "
                "categories file, and train again"
            ) from error

    def can_match_token(self) -> bool:
        """Return whether a string sampled from the pattern is a single matching token.

        Returns True if the pattern has a lookaround or a backreference, which are not sampled.
        """
        random = Random(0)
        for sample_count in SAMPLE_COUNTS:
            try:
                samples = [_sample_string(self._syntax_tree, random) for _ in range(sample_count)]
            except NotImplementedError:
                return True
            if any(map(self.matches_word, tokenise_texts(samples).words)):
                return True
        return False

    @cached_property
    def _syntax_tree(self) -> Any:
        return _parser.parse(self.source[1:-1])

    @cached_property
    def _compiled(self) -> Any:
        import regex

        try:
            return regex.compile(self.source[1:-1], regex.IGNORECASE | regex.VERSION0)
        except regex.error as error:
            raise re.error(str(error)) from error


def _compute_expanded_length(node: Any) -> int:
    """Return the leaf count of the syntax tree `node`, with its minimum repeats unrolled."""
    match node:
        case (int(minimum), int(), _parser.SubPattern() as body):
            return max(minimum, 1) * _compute_expanded_length(body)
        case tuple() | list() | _parser.SubPattern():
            return max(1, sum(map(_compute_expanded_length, node)))
    return 0


def _sample_string(nodes: Any, random: Random) -> str:
    return "".join(_sample_node(str(opcode), argument, random) for opcode, argument in nodes)


def _sample_node(opcode: str, argument: Any, random: Random) -> str:
    match opcode:
        case "AT":
            return ""
        case "LITERAL":
            return chr(argument)
        case "RANGE":
            return chr(random.randint(*argument))
        case "ANY" | "NOT_LITERAL" | "NEGATE" | "CATEGORY":
            return random.choice(_CLASS_CHARACTERS.get(str(argument), _GENERIC_CHARACTERS))
        case "IN":
            is_negated = str(argument[0][0]) == "NEGATE"
            return _sample_string([argument[0] if is_negated else random.choice(argument)], random)
        case "BRANCH":
            return _sample_string(random.choice(argument[1]), random)
        case "SUBPATTERN":
            return _sample_string(argument[-1], random)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            minimum, maximum, body = argument
            count = random.randint(minimum, min(maximum, max(minimum, 1)))
            return "".join(_sample_string(body, random) for _ in range(count))
    raise NotImplementedError(opcode)

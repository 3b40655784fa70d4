"""The definition of a task, and the argument and result types of its look-up function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import ValidationError, convert

from fsdialog.errors import InputError
from fsdialog.files import PathLike
from fsdialog.formats import Corpus
from fsdialog.schemes import SchemeLike
from fsdialog.text.categories import Categories

Facts = Sequence[tuple[str, str]]


class Query(NamedTuple):
    """The argument of a look-up function.

    Parameters
    ----------
    frame : str
        The frame that the user asks about.
    values : mapping of str to str
        The current value of each case. Values may be unconfirmed.
    fresh : frozenset of str
        The cases filled since the last answer.
    lead_ins : mapping of str to str
        For each case, the text before its value in its turn, such as "I must be there by".
    memo : object
        The `memo` of the last `Found`, or None.
    """

    frame: str
    values: Mapping[str, str]
    fresh: frozenset[str] = frozenset()
    lead_ins: Mapping[str, str] = {}
    memo: Any = None


class Statement(NamedTuple):
    """One answer segment, realised with a corpus template that has the same frame and cases.

    Parameters
    ----------
    frame : str
        The frame of the answer.
    facts : sequence of (str, str)
        (case, value) pairs. The values of a repeated case fill its slots in order.
    """

    frame: str
    facts: Facts = ()


class Found(NamedTuple):
    """A look-up result that answers the query.

    Parameters
    ----------
    statements : sequence of Statement
        The answer, in order.
    memo : object, optional
        State that is passed to the next `Query`, such as the row that was offered.
    forget : sequence of str, optional
        The cases to clear after the answer.
    """

    statements: Sequence[Statement]
    memo: Any = None
    forget: Sequence[str] = ()


class Needs(NamedTuple):
    """A look-up result that requests missing values.

    Parameters
    ----------
    frames : sequence of str
        The frames that the system must ask about, in any order.
    """

    frames: Sequence[str]


class Problem(NamedTuple):
    """A look-up result that rejects the query.

    Parameters
    ----------
    text : str
        The message for the user.
    forget : sequence of str, optional
        The invalid cases, which are cleared before the query continues. If none of them is
        filled, the query is dropped.
    """

    text: str
    forget: Sequence[str] = ()


class Acts(NamedTuple):
    """The scheme's names for the nine acts that the manager recognises or produces.

    Parameters
    ----------
    opening, closing : str
        The acts that start and end a conversation.
    question, answer : str
        The acts that request and supply a frame's value.
    confirmation, acceptance, rejection : str
        The act that checks a value, and the positive and negative responses to it.
    not_understood : str
        The act that signals non-understanding.
    consult : str
        The act that asks for another query, as in "Anything else?".
    """

    opening: str = "Opening"
    closing: str = "Closing"
    question: str = "Question"
    answer: str = "Answer"
    confirmation: str = "Confirmation"
    acceptance: str = "Acceptance"
    rejection: str = "Rejection"
    not_understood: str = "Not_understood"
    consult: str = "Consult"


@dataclass(frozen=True)
class Task:
    """The data and the look-up function that define a dialogue system.

    Parameters
    ----------
    scheme : Scheme, str or path
        The annotation scheme, a built-in scheme's name, or a TOML file.
    corpus : corpus
        Labelled dialogues with spans and `values`.
    look_up : callable
        Maps a `Query` to `Found`, `Needs` or `Problem`. It is called on every turn, so it must
        have no side effects.
    categories : Categories or path, optional
        Word categories, such as towns and times.
    voice : corpus, optional
        The dialogues whose system turns become templates. The default is `corpus`.
    cases : collection of str, optional
        The cases that `look_up` reads. The default is every case that users fill in `corpus`.
    synonyms : mapping of str to str, optional
        Phrases and their replacements, applied before labelling.
    restart : collection of str, optional
        Phrases that clear the state.
    acts : Acts, optional
        The scheme's names for the manager's acts.
    system, user : str
        The speaker names in `corpus`.
    """

    scheme: SchemeLike
    corpus: Corpus
    look_up: Callable[[Query], Found | Needs | Problem]
    categories: Categories | PathLike | None = None
    voice: Corpus | None = None
    cases: Collection[str] | None = None
    synonyms: Mapping[str, str] = field(default_factory=dict)
    restart: Collection[str] = ()
    acts: Acts = field(default_factory=Acts)
    system: str = "system"
    user: str = "user"


def validate_result(result: object, frames: Collection[str]) -> Found | Needs | Problem:
    """Return the look-up `result`, or raise InputError for an invalid type or unknown frame."""
    try:
        if not isinstance(result, Found | Needs | Problem):
            raise ValidationError(f"Expected Found, Needs or Problem, got {type(result).__name__}")
        # msgspec validates the fields of a plain tuple, but not those of a NamedTuple instance.
        result = convert(tuple(result), type(result))
        for statement in result.statements if isinstance(result, Found) else ():
            convert(tuple(statement), Statement)
        if isinstance(result, Needs) and not result.frames:
            raise ValidationError("Expected at least one frame in Needs.frames")
        if isinstance(result, Needs) and frames and not set(frames).issuperset(result.frames):
            raise ValidationError(f"Expected frames among {', '.join(frames)}")
    except ValidationError as error:
        raise InputError(
            f"Task.look_up returned {result!r}: {error}; return Needs([frame]), "
            "Problem(text, [case]) or Found([Statement(frame, [(case, text)])])"
        ) from None
    return result

"""The corpus data model. Its fields are those of the exchange format (docs/corpora.md).

fsdialog never mutates an input record: it makes a modified copy with `replace`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct, field

Span = tuple[int, int]  # Start and exclusive end, in code points of a turn's text.

MODEL = "model"
SYNTHETIC = "synthetic"
NIL = "Nil"
EXTRA = "fsdialog:extra"  # The msgspec key of `Record.extra`. It is never written to a file.


class Label(NamedTuple):
    """A three-level label. Its string form is `act` or `act:frames:cases`.

    Parameters
    ----------
    act : str
        The speech act.
    frames, cases : tuple of str, default=()
        Sorted, distinct names. An empty tuple is Nil.
    """

    act: str
    frames: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not (self.frames or self.cases):
            return self.act
        return f"{self.act}:{','.join(self.frames) or NIL}:{','.join(self.cases) or NIL}"

    @classmethod
    def from_names(cls, act: str, frames: tuple[str, ...], cases: tuple[str, ...]) -> Label:
        """Return the label with `frames` and `cases` sorted and deduplicated."""
        if not (frames or cases):
            return cls(act)
        return cls(act, tuple(sorted(set(frames))), tuple(sorted(set(cases))))

    @classmethod
    def parse(cls, text: str) -> Label:
        """Parse the string form of a label.

        Parameters
        ----------
        text : str
            `act`, `act:frames` or `act:frames:cases`. Names are separated by commas.

        Returns
        -------
        Label
        """
        act, frames, cases = [*text.split(":", 2), "", ""][:3]
        return cls(act.strip(), parse_names(frames), parse_names(cases))


def parse_names(text: str) -> tuple[str, ...]:
    """Return the sorted, distinct names in the comma-separated `text`, excluding Nil."""
    names = {name.strip() for name in text.split(",")}
    return tuple(sorted(name for name in names if name and name.casefold() != NIL.casefold()))


class Record(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The base class of corpus records. `extra` holds user fields, which round-trip unchanged."""

    extra: dict[str, Any] | None = field(default=None, name=EXTRA)


class LabelSourceMixin:
    """The predicates that interpret the `source` field of a segment or a value."""

    __slots__ = ()
    source: str | None

    @property
    def is_predicted(self) -> bool:
        """Whether `source` marks a model prediction, which is neither training data nor gold."""
        return self.source == MODEL

    @property
    def is_synthetic(self) -> bool:
        """Whether `source` marks the output of a generator."""
        return self.source == SYNTHETIC

    @property
    def is_automatic(self) -> bool:
        """Whether `is_predicted` or `is_synthetic` is true. `label` replaces such annotation."""
        return self.source in (MODEL, SYNTHETIC)


class Segment(Record, LabelSourceMixin):
    """A span of a turn with its label. Either may be absent, but not both.

    Parameters
    ----------
    span : (int, int), optional
        Start and exclusive end, in code points of the turn's text.
    act : str, optional
        The speech act. None means that the span is unlabelled.
    frames, cases : tuple of str, default=()
        The other two levels of the label, in any order. An empty tuple is Nil.
    source : str, optional
        "model" for a prediction and "synthetic" for generated data. Any other value is manual.
    confidence : float, optional
        For a prediction, the probability that the span and the whole label are correct.
    fixed_span : bool, default=False
        Whether a predicted label is on a manual span, which relabelling preserves.
    id : str or int, optional
        The identifier that links refer to.
    dimension : str, optional
        The dimension of a functional segment. Spans never overlap within a dimension.
    more_spans : tuple of (int, int, int), default=()
        The other spans of a discontinuous segment, as (turn index, start, end).
    qualifiers : optional
        Qualifiers of the communicative function.
    links : list of dict, optional
        Links to other segments of the dialogue, each with the target's id under "to".
    expected, expected_labels : dict of str to float, optional
        A predictor's probabilities for this segment's act, and for its whole label.
    extra : dict, optional
        User fields. Keyword-only.
    """

    span: Span | None = None
    act: str | None = None
    frames: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    source: str | None = None
    confidence: float | None = None
    fixed_span: bool = False
    id: str | int | None = None
    dimension: str | None = None
    more_spans: tuple[tuple[int, int, int], ...] = ()
    qualifiers: Any = None
    links: Any = None
    expected: dict[str, float] | None = None
    expected_labels: dict[str, float] | None = None

    @property
    def label(self) -> Label | None:
        return None if self.act is None else Label.from_names(self.act, self.frames, self.cases)

    @property
    def is_gold(self) -> bool:
        """Whether the segment has a manual or synthetic label, for training and evaluation."""
        return self.act is not None and not self.is_predicted

    @property
    def is_manual(self) -> bool:
        """Whether the segment has a label that an annotator assigned or verified."""
        return self.act is not None and not self.is_automatic


class Value(Record, LabelSourceMixin):
    """A slot value: the span of a turn's text that fills a case.

    Parameters
    ----------
    case : str
        The name of the case.
    span : (int, int)
        Start and exclusive end, in code points of the turn's text.
    source : str, optional
        As for `Segment`.
    extra : dict, optional
        User fields. Keyword-only.
    """

    case: str
    span: Span
    source: str | None = None


class Word(Record):
    """A word with timestamps.

    Parameters
    ----------
    span : (int, int)
        Start and exclusive end, in code points of the turn's text.
    start, end : float, optional
        Times in seconds.
    extra : dict, optional
        User fields, including numeric features such as pitch. Keyword-only.
    """

    span: Span
    start: float | None = None
    end: float | None = None


class Alternative(Record):
    """One entry of a turn's n-best list: a labelled segmentation and its probability."""

    probability: float
    segments: list[Segment]


class Turn(Record):
    """One speaker's uninterrupted contribution to a dialogue.

    Parameters
    ----------
    speaker : str
        The speaker's name or role.
    text : str
        The transcript, which may be empty.
    segments : list of Segment, default=[]
    values : list of Value, default=[]
    start, end : float, optional
        Times in seconds.
    words : list of Word, default=[]
    alternatives : list of Alternative, default=[]
        A labeller's n-best list, most probable first.
    extra : dict, optional
        User fields. Keyword-only.
    """

    speaker: str
    text: str
    segments: list[Segment] = []
    values: list[Value] = []
    start: float | None = None
    end: float | None = None
    words: list[Word] = []
    alternatives: list[Alternative] = []


class Dialogue(Record):
    """A conversation between any number of speakers.

    Parameters
    ----------
    id : str or int
        The dialogue's identifier.
    turns : list of Turn
        The turns in order. A speaker may have consecutive turns.
    extra : dict, optional
        User fields. Keyword-only.
    """

    id: str | int
    turns: list[Turn]


def collect_segments(dialogues: Iterable[Dialogue]) -> list[Segment]:
    return [s for dialogue in dialogues for turn in dialogue.turns for s in turn.segments]


class LabelSourceCounts(NamedTuple):
    total: int
    predicted: int
    synthetic: int


def count_label_sources(segments: Iterable[Segment]) -> LabelSourceCounts:
    """Count the `segments` that have an act, and how many of those are predicted or synthetic."""
    labelled = [segment for segment in segments if segment.act is not None]
    automatic = [s for s in labelled if s.source is not None and s.is_automatic]
    predicted_count = sum([segment.is_predicted for segment in automatic])
    return LabelSourceCounts(len(labelled), predicted_count, len(automatic) - predicted_count)

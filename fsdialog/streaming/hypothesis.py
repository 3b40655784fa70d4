"""The output record of a stream."""

from msgspec import Struct

from fsdialog.corpus import MODEL, Label, Segment, Span, Value


class Hypothesis(Struct, omit_defaults=True, gc=False):
    """A segment and its label, as predicted from the words received so far.

    Attributes
    ----------
    turn : int
        The index of the turn, from 0.
    span : (int, int)
        The character span in the turn's text, which is its chunks joined with spaces.
    confidence : float
        The probability that the span and the label are correct. For the last segment of an
        unfinished turn, the probability that the act is correct.
    final : bool
        A final hypothesis is returned once, and never changes.
    frames, cases, values : tuple
        Empty until the hypothesis is final.
    """

    turn: int
    speaker: str
    span: Span
    text: str
    act: str
    confidence: float
    final: bool
    frames: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    values: tuple[Value, ...] = ()

    @property
    def label(self) -> Label:
        return Label(self.act, self.frames, self.cases)

    def as_segment(self) -> Segment:
        """Convert the hypothesis to a corpus record.

        Returns
        -------
        Segment
            A segment with the same span, label and confidence, whose source is "model".
        """
        return Segment(self.span, self.act, self.frames, self.cases, MODEL, self.confidence)

"""The update rule of the information state, with request acts inferred from a corpus."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter

from msgspec import field

from fsdialog.corpus import Dialogue, Label, Segment, Turn, Value
from fsdialog.modelfile import ModelComponent
from fsdialog.state.information import InformationState

MAX_REQUEST_VALUE_RATIO = 0.25  # Of a request act's marked values to the number expected.
_get_span = attrgetter("span")


class Tracker(ModelComponent):
    """A state tracker: a label sets the frames, and fills its cases unless it requests them.

    Parameters
    ----------
    request_acts : tuple of str, default=()
        The acts that name a case without giving its value.
    """

    request_acts: tuple[str, ...] = field(default=(), name="asking")

    @classmethod
    def learn(cls, dialogues: Iterable[Dialogue]) -> Tracker:
        """Infer the request acts of `dialogues`: those whose cases mostly lack marked values.

        Parameters
        ----------
        dialogues : iterable of Dialogue
            Labelled dialogues. If they have no `values`, no act is a request.

        Returns
        -------
        Tracker
        """
        label_counts: Counter[tuple[str, str]] = Counter()
        value_counts: Counter[tuple[str, str]] = Counter()
        for turn in (turn for dialogue in dialogues for turn in dialogue.turns):
            values = sorted(turn.values, key=_get_span)
            for segment in turn.segments:
                if segment.cases and segment.act is not None:
                    marked_cases = _select_values(values, turn.text, segment)
                    label_counts.update((segment.act, case) for case in segment.cases)
                    value_counts.update((segment.act, case) for case in marked_cases)

        label_totals, value_totals = (
            Counter(case for _, case in counts.elements())
            for counts in (label_counts, value_counts)
        )
        deficits: dict[str, float] = defaultdict(float)
        for (act, case), count in label_counts.items():
            threshold = MAX_REQUEST_VALUE_RATIO * count * value_totals[case] / label_totals[case]
            deficits[act] += threshold - value_counts[act, case]
        return cls(request_acts=tuple(sorted(act for act in deficits if deficits[act] > 0)))

    def step(
        self,
        state: InformationState,
        speaker: str,
        label: Label,
        values: Mapping[str, str] | None = None,
        confidence: float = 1.0,
    ) -> InformationState:
        """Return the state after one segment.

        Parameters
        ----------
        state : InformationState
            The state before the segment.
        speaker : str
            The speaker of the segment.
        label : Label
            Its label.
        values : mapping of str to str, optional
            Its value for each case, as from `values_of`. These are filled even by a request act.
        confidence : float, default=1.0
            The confidence of each new filler.

        Returns
        -------
        InformationState
        """
        if label.frames and label.frames != state.frames:
            state = InformationState(label.frames, state.fillers)
        for case in label.cases:
            value = values.get(case) if values else None
            if value is not None or label.act not in self.request_acts:
                state = state.fill_case(speaker, case, value, confidence)
        return state


def values_of(turn: Turn, segment: Segment) -> dict[str, str]:
    """Return the text of each marked value of a segment.

    Parameters
    ----------
    turn : Turn
        The turn that has the text and the `values`.
    segment : Segment
        One of its segments. If it has no span, the whole turn is searched.

    Returns
    -------
    dict of str to str
        For each case of `segment`, the last value marked within its span.
    """
    return _select_values(sorted(turn.values, key=_get_span), turn.text, segment)


def _select_values(sorted_values: list[Value], text: str, segment: Segment) -> dict[str, str]:
    start, end = segment.span or (0, len(text))
    low, high = (bisect_left(sorted_values, (i,), key=_get_span) for i in (start, end + 1))
    return {
        value.case: text[slice(*value.span)]
        for value in sorted_values[low:high]
        if value.case in segment.cases and value.span[1] <= end
    }

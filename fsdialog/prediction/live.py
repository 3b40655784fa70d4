"""Incremental prediction over a live dialogue, one segment at a time."""

from collections.abc import Callable
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from fsdialog.arrays import Doubles
from fsdialog.corpus import Dialogue, Label, Segment, Turn
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.prediction.forecasts import Forecast, compute_forecasts
from fsdialog.prediction.inventory import PredictorInventory
from fsdialog.prediction.scoring import BatchScorer


class HistoryNode(NamedTuple):
    """One step of a live dialogue, in a linked list from the latest step to the earliest."""

    previous: HistoryNode | None
    speaker: str
    label: Label | None
    text: str
    starts_turn: bool

    @property
    def is_silence(self) -> bool:
        return self.label is None and not self.text.strip()


class PredictionContext(Struct, frozen=True, eq=False, kw_only=True):
    """An immutable dialogue prefix, which can be continued in several ways.

    `Predictor.begin` returns the empty prefix. A speaker's consecutive segments form one turn,
    unless `new_turn` is set.
    """

    inventory: PredictorInventory
    score_dialogue: Callable[[Dialogue], BatchScorer]
    has_spans: bool = True
    history: HistoryNode | None = None

    __repr__ = object.__repr__  # The default would recurse through `history`.

    def step(
        self, speaker: str, label: Label | str | None, text: str = "", *, new_turn: bool = False
    ) -> Self:
        """Append a segment to the dialogue.

        Parameters
        ----------
        speaker : str
            The speaker's name.
        label : Label, str or None
            The segment's label. None is an unlabelled segment or, without `text`, a silent turn.
        text : str, default=""
            The segment's text.
        new_turn : bool, default=False
            Whether to start a turn even if the speaker is unchanged.

        Returns
        -------
        Context
            A new context that ends with the segment.
        """
        if isinstance(label, str):
            label = Label.parse(label) if ":" in label else Label(label)
        elif label is not None:
            label = Label.from_names(*label)
        return self._append_node(HistoryNode(self.history, speaker, label, text, new_turn))

    def expected(self, speaker: str, *, new_turn: bool = False) -> dict[str, float]:
        """Predict the act of the next segment.

        Parameters
        ----------
        speaker : str
            The speaker of the next segment.
        new_turn : bool, default=False
            Whether it starts a turn even if the speaker is unchanged.

        Returns
        -------
        dict
            The probability of each act, most probable first.
        """
        return self.inventory.format_acts(self._predict_labels(speaker, new_turn))[0]

    def expected_labels(self, speaker: str, *, new_turn: bool = False) -> dict[Label, float]:
        """Predict the whole label of the next segment.

        Parameters
        ----------
        speaker, new_turn
            As in `expected`.

        Returns
        -------
        dict
            The probability of each known `Label`, most probable first.
        """
        [probs] = self._predict_labels(speaker, new_turn).tolist()
        return dict(
            sorted(zip(self.inventory.labels, probs, strict=True), key=lambda item: -item[1])
        )

    def forecast(self) -> Forecast:
        """Predict the end of the dialogue, or the next speaker and act.

        Returns
        -------
        Forecast
            `end` and `speakers`, as in the `expected_next` field that `predict` writes.
        """
        return compute_forecasts(self.score_dialogue(self._build_dialogue()))[0]

    def _append_node(self, node: HistoryNode) -> Self:
        return replace(self, history=node)

    def _predict_labels(self, speaker: str, new_turn: bool) -> Doubles:
        # A segment's prediction does not depend on its label, so any placeholder label works.
        context = self.step(speaker, self.inventory.labels[0], new_turn=new_turn)
        batch, predict_labels, _ = self.score_dialogue(context._build_dialogue())
        return predict_labels(batch.create_queries(batch.events.last_rows))

    def _build_dialogue(self) -> Dialogue:
        nodes, node = [], self.history
        while node is not None:
            nodes.append(node)
            node = node.previous
        turns: list[Turn] = []
        for node in reversed(nodes):
            can_continue = (
                turns
                and turns[-1].segments
                and normalise_speaker(turns[-1].speaker) == normalise_speaker(node.speaker)
            )
            if node.starts_turn or node.is_silence or not can_continue:
                turns.append(Turn(node.speaker, "", []))
            if not node.is_silence:
                turn, start = turns[-1], len(turns[-1].text)
                turn.text += f"{node.text} "
                span = (start, len(turn.text)) if self.has_spans else None
                turn.segments.append(Segment(span, *node.label or ()))
        return Dialogue(0, turns)

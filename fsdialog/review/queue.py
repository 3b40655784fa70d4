"""The review queue, which orders turns by error probability or by file order."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from fsdialog.corpus import Turn
from fsdialog.review.turns import compute_error_probability, needs_review


class ReviewQueue:
    """The turns that need review, by their index in the corpus. Ties keep the file order."""

    def __init__(self, turns: Sequence[Turn], conflict_ids: Collection[int] = ()) -> None:
        """Rank `turns` by their predictions, with `conflict_ids` first."""
        self.needs_review = np.array([needs_review(turn) for turn in turns], bool)
        # A small training set caps every confidence. Without rescaling, that floor of error would
        # rank each certain turn above the uncertain duplicates, whose priority is divided below.
        confidences = (s.confidence for turn in turns for s in turn.segments if s.is_automatic)
        max_confidence = max(filter(None, confidences), default=1.0)
        priority = np.array([compute_error_probability(turn, max_confidence) for turn in turns])
        # One correction may fix every turn with the same text, so duplicates rank lower.
        seen: Counter[str] = Counter()
        for turn_id in np.argsort(-priority, kind="stable").tolist():
            turn = turns[turn_id]
            if any(s.is_automatic for s in turn.segments):
                seen[turn.text] += 1
                priority[turn_id] /= seen[turn.text]
        self.needs_review[list(conflict_ids)] = True
        priority[list(conflict_ids)] = 2
        self._order = np.argsort(-priority, kind="stable")

    def list_least_confident(self, count: int, skipped: Collection[int] = ()) -> list[int]:
        """Return `count` turn ids by descending error probability, with `skipped` ids last."""
        open_turn_ids = self._order[self.needs_review[self._order]][: count + len(skipped)].tolist()
        rank = {turn_id: index for index, turn_id in enumerate(skipped)}
        return sorted(open_turn_ids, key=lambda turn_id: rank.get(turn_id, -1))[:count]

    def list_in_file_order(self, count: int, after: int = -1) -> list[int]:
        """Return the next `count` turn ids after `after`, wrapping around at the end."""
        open_turn_ids = np.flatnonzero(self.needs_review)
        return np.roll(open_turn_ids, -np.searchsorted(open_turn_ids, after, "right"))[
            :count
        ].tolist()

"""Counts of the transitions between adjacent labels, from which the flow graph is built."""

from collections import Counter

import numpy as np

from fsdialog.arrays import Ints, collect_ints, convert_to_ints, expand_ranges, find_indices
from fsdialog.batch.dialogues import assign_ids
from fsdialog.batch.events import EventTable
from fsdialog.batch.speaker_classes import SpeakerClassifier, look_up_event_roles
from fsdialog.corpus import Label
from fsdialog.modelfile import ModelComponent, check_array

ACT_SEPARATOR = " & "
CHUNK_SIZE = 100_000


class FlowCounts(ModelComponent):
    """Transition counts between (role, label) pairs.

    `edges` is [5, edge]: the source's label id and role id, the target's, and 1 if the speaker
    changes. The label id `len(labels)` is the start or the end, and the role id `len(roles)` is
    no role.
    """

    roles: tuple[str, ...]
    labels: tuple[Label, ...]
    edges: Ints
    counts: Ints

    def __post_init__(self) -> None:
        edge_count = len(self.counts)
        check_array("counts", self.counts, np.int32, (edge_count,), range(1, 2**31))
        check_array("edges", self.edges, np.int32, (5, edge_count))
        for row, maximum in zip(
            self.edges, [len(self.labels), len(self.roles)] * 2 + [1], strict=True
        ):
            check_array("edges", row, np.int32, (edge_count,), range(maximum + 1))

    @classmethod
    def from_events(
        cls, events: EventTable, speaker_classes: SpeakerClassifier, spanless_turns: Ints
    ) -> FlowCounts:
        """Count the transitions of `events`, except those that involve an unlabelled row.

        `spanless_turns` [turn, 2] has the start and stop rows of the turns whose labels are
        unordered. Each counts as one row, with the union of its labels.
        """
        label_sets, set_ids = assign_ids(
            frozenset(events.label_ids[start:stop].tolist()) for start, stop in spanless_turns
        )
        labels = [*events.labels, *(_merge_labels(events.labels, ids) for ids in label_sets)]
        starts, stops = spanless_turns.T
        label_ids, boundary_id = events.label_ids.copy(), len(labels)
        label_ids[starts], label_ids[events.offsets[:-1]] = (
            len(events.labels) + set_ids,
            boundary_id,
        )

        is_counted = label_ids >= 0
        if not is_counted.all():
            # Skip speakers with no label in a dialogue, since many logs label only one side.
            participants = events.dialogue_ids.astype(np.int64) << 32 | events.speaker_ids + 1
            is_counted = np.isin(participants, participants[is_counted])
        is_counted[expand_ranges(starts + 1, stops)[1]] = False
        rows, roles = find_indices(is_counted), speaker_classes.roles
        role_ids = look_up_event_roles(events, speaker_classes.get_role_ids())
        role_ids[role_ids < 0] = len(roles)

        shape = (boundary_id + 1, len(roles) + 1) * 2 + (2,)
        counts: Counter[int] = Counter()
        # The row after a dialogue's last row is a start row, which also represents the end.
        pairs = np.stack([rows, np.roll(rows, -1)])
        for sources, targets in np.array_split(pairs, 1 + len(rows) // CHUNK_SIZE, axis=1):
            changes = events.speaker_ids[sources] != events.speaker_ids[targets]
            columns = (
                label_ids[sources],
                role_ids[sources],
                label_ids[targets],
                role_ids[targets],
                changes,
            )
            minima = np.minimum(columns[0], columns[2])
            edges = np.stack(columns)[:, (minima >= 0) & (minima < boundary_id)]
            codes, code_counts = np.unique_counts(np.ravel_multi_index(tuple(edges), shape))
            counts.update(dict(zip(codes.tolist(), code_counts.tolist(), strict=True)))
        codes = np.array(sorted(counts), np.int64)
        return cls(
            roles=roles,
            labels=tuple(labels),
            edges=convert_to_ints(np.unravel_index(codes, shape)),
            counts=collect_ints(counts[code] for code in codes.tolist()),
        )


def _merge_labels(labels: list[Label], label_ids: frozenset[int]) -> Label:
    """Return a label with the acts, frames and cases of all `label_ids`, ignoring the id -1."""
    acts, frames, cases = zip(*(labels[index] for index in label_ids if index >= 0), strict=True)
    return Label.from_names(ACT_SEPARATOR.join(sorted(set(acts))), sum(frames, ()), sum(cases, ()))

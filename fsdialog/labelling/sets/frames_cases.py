"""Prediction of the frames and cases of a label, given its speech act."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np

from fsdialog._ext.keys import intern_keys
from fsdialog.arrays import (
    Bools,
    Doubles,
    Ints,
    collect_ints,
    compute_group_ids,
    compute_offsets,
    convert_to_ints,
    expand_ranges,
    find_indices,
)
from fsdialog.batch.arcs import Arcs, DecoderOutput, NbestPaths
from fsdialog.batch.gold import LabelledSpans
from fsdialog.batch.hashing import hash_features, hash_strings
from fsdialog.batch.spans import TokenSpans
from fsdialog.corpus import Label
from fsdialog.labelling.sets.acts import compute_act_ranks
from fsdialog.labelling.sets.first_pass import CASE_PREFIX, FRAME_PREFIX, TopicContext
from fsdialog.modelfile import ModelComponent
from fsdialog.nn.calibration import Calibration
from fsdialog.nn.lattice import find_best_combinations
from fsdialog.nn.set_classifier import FeatureBlock, HintBlock, SetClassifier, SetInputs, SetTargets

LevelName = Literal["cases", "frames"]
# The levels in order of prediction, each with the prefix of its topics.
LEVELS: dict[LevelName, str] = {"frames": FRAME_PREFIX, "cases": CASE_PREFIX}
LABEL_FEATURE_VALUE = 2.0
MIN_BEAM_SIZE = 2
BEAM_RATIO = 0.1  # Without n-best output, sets less probable than this times the best are pruned.


class LevelClassifier(ModelComponent):
    """The calibrated classifier of one level of labels, given the act and the earlier levels."""

    name: LevelName
    classifier: SetClassifier
    calibration: Calibration


class FrameCaseClassifier(ModelComponent):
    """P(frames, cases | act) = P(frames | act) P(cases | act, frames).

    Each of `acts` is a family of the set priors, and one more family covers all other acts.
    """

    acts: tuple[str, ...]
    levels: tuple[LevelClassifier, ...]

    @classmethod
    def train(
        cls, context: TopicContext, gold: LabelledSpans, is_missed: Bools, seed: int, threads: int
    ) -> FrameCaseClassifier:
        """Train each level. `is_missed` marks the labels of `gold` whose act was mispredicted.

        Following the chain rule, a level is calibrated only where the earlier ones were correct.
        """
        is_correct_so_far = ~is_missed
        runs = gold.spans.take(compute_group_ids(compute_offsets(list(map(len, gold.labels)))))
        labels = list(chain.from_iterable(gold.labels))
        ranks = collect_ints(chain.from_iterable(map(compute_act_ranks, gold.labels)))
        acts = tuple(sorted({label.act for label in labels}))
        partial_labels, levels = [Label(label.act) for label in labels], []
        for name in LEVELS:
            name_sets = [getattr(label, name) for label in labels]
            targets = SetTargets.from_names(name_sets, context.batch.turn_dialogues[runs.turn])
            if not targets.names:
                continue
            inputs = _build_inputs(context, runs, partial_labels, ranks, acts, name, targets.names)
            classifier, held_out, scores = SetClassifier.train(
                inputs, targets, seed, threads, family_count=len(acts) + 1
            )
            _, probability, set_ids, sets = classifier.prior.predict_sets(
                scores, inputs.families[held_out], 1
            )
            pairs = zip(set_ids[:, 0].tolist(), held_out.tolist(), strict=True)
            is_correct = np.array([sets[set_id] == targets.sets[i] for set_id, i in pairs], bool)
            mask = is_correct_so_far[held_out]
            calibration = Calibration.fit(probability[mask, 0], is_correct[mask])
            is_correct_so_far[held_out] &= is_correct
            levels.append(
                LevelClassifier(name=name, classifier=classifier, calibration=calibration)
            )
            partial_labels = [
                _replace_level(label, name, names)
                for label, names in zip(partial_labels, name_sets, strict=True)
            ]
        return cls(acts=acts, levels=tuple(levels))

    def add_frames_cases(
        self, context: TopicContext, decoded: DecoderOutput, nbest: int
    ) -> DecoderOutput:
        """Add frames and cases to the arcs of `decoded`, whose repeated acts encode ranks."""
        arcs, paths, best_count = decoded.best, decoded.alternatives, len(decoded.best.turn)
        if paths is not None:
            arcs = Arcs._make(np.append(arcs[i], paths.arcs[i]) for i in range(len(arcs)))
        distinct, query_ids = np.unique(np.stack(arcs[:4], axis=1), axis=0, return_inverse=True)
        *columns, act_ids = np.ascontiguousarray(distinct.T)
        labels, label_ids, label_probs = self._search_labels(
            context, TokenSpans(*columns), decoded.labels, act_ids, nbest
        )

        def build_arcs(indices: Ints, ranks: Ints | int) -> Arcs:
            cells = query_ids[indices], ranks
            *spans, _, act_probs = arcs.take(indices)
            return Arcs._make([*spans, label_ids[cells], act_probs * label_probs[cells]])

        best = build_arcs(np.arange(best_count, dtype=np.int32), 0)
        if paths is None:
            return DecoderOutput(labels, best)
        path_ids, probability, offsets, items, ranks = find_best_combinations(
            paths.offsets, label_probs[query_ids[best_count:]], nbest
        )
        probability *= paths.probability[path_ids]
        top, _ = _select_top(paths.arcs.turn[paths.offsets[path_ids]], probability, nbest)
        _, entries = expand_ranges(offsets[top], offsets[top + 1])
        top_arcs = build_arcs(best_count + items[entries], ranks[entries])
        top_paths = NbestPaths(compute_offsets(np.diff(offsets)[top]), probability[top], top_arcs)
        return DecoderOutput(labels, best, top_paths)

    def _search_labels(
        self,
        context: TopicContext,
        runs: TokenSpans,
        acts: Sequence[Label],
        act_ids: Ints,
        nbest: int,
    ) -> tuple[list[Label], Ints, Doubles]:
        """Beam-search the labels of `runs`; return them, and [run, rank] ids and probabilities."""
        shape = run_count, beam_size = len(act_ids), max(nbest, MIN_BEAM_SIZE)
        act_ranks = collect_ints(compute_act_ranks(acts))[act_ids]
        # Each hypothesis has a run, an index into `labels`, a probability and a rank in its run.
        labels, label_ids = list(acts), act_ids
        run_ids, probability = np.arange(run_count, dtype=np.int32), np.ones(run_count)
        ranks = np.zeros_like(run_ids)
        for level in self.levels:
            classifier, partial_labels = level.classifier, [labels[i] for i in label_ids.tolist()]
            inputs = _build_inputs(
                context, runs.take(run_ids), partial_labels, act_ranks[run_ids], self.acts,
                level.name, classifier.names,
            )  # fmt: skip
            _, set_probs, set_ids, sets = classifier.prior.predict_sets(
                classifier.compute_scores(inputs), inputs.families, beam_size
            )
            set_probs = level.calibration.apply_ranked(set_probs)
            if not nbest:
                set_probs[set_probs < BEAM_RATIO * set_probs[:, :1]] = 0
            parents, columns = np.nonzero(set_probs)
            probability = probability[parents] * set_probs[parents, columns]
            top, ranks = _select_top(run_ids[parents], probability, beam_size)
            parents, columns, probability = parents[top], columns[top], probability[top]
            run_ids, name_sets = run_ids[parents], list(map(classifier.get_names, sets))
            pairs = label_ids[parents].astype(np.int64) * len(sets) + set_ids[parents, columns]
            distinct, label_ids = intern_keys(pairs.view(np.uint64))
            labels = [
                _replace_level(labels[pair // len(sets)], level.name, name_sets[pair % len(sets)])
                for pair in distinct.tolist()
            ]
        ranked_ids, ranked_probs = np.zeros(shape, np.int32), np.zeros(shape)
        ranked_ids[run_ids, ranks], ranked_probs[run_ids, ranks] = label_ids, probability
        return labels, ranked_ids, ranked_probs


def _replace_level(label: Label, level: LevelName, names: tuple[str, ...]) -> Label:
    act, frames, cases = label
    return Label(act, frames, names) if level == "cases" else Label(act, names, cases)


def _select_top(group_ids: Ints, probability: Doubles, count: int) -> tuple[Ints, Ints]:
    """Return the indices and ranks of each group's `count` most probable items, best first."""
    order = convert_to_ints(np.lexsort((-probability, group_ids)))
    ranks = convert_to_ints(
        np.arange(len(order)) - np.searchsorted(group_ids[order], group_ids[order])
    )
    return order[ranks < count], ranks[ranks < count]


def _build_inputs(
    context: TopicContext,
    runs: TokenSpans,
    labels: Sequence[Label],
    ranks: Ints,
    acts: Sequence[str],
    level: LevelName,
    names: Sequence[str],
) -> SetInputs:
    """Return the inputs for choosing among the `names` of `level`, given the partial `labels`."""
    ids = {act: index for index, act in enumerate(acts)}
    families = collect_ints(ids.get(label.act, len(acts)) for label in labels)
    features, hints = context.extract_features(runs, [LEVELS[level] + name for name in names])
    run_ids = np.arange(len(labels), dtype=np.int32)
    act_keys = hash_strings(label.act for label in labels)
    frame_run_ids = np.repeat(run_ids, collect_ints(len(label.frames) for label in labels))
    frame_keys = hash_strings(frame for label in labels for frame in label.frames)
    offsets, roles = context.batch.tokens.offsets, context.turn_roles[runs.turn]
    position = runs.start == offsets[runs.turn], runs.stop == offsets[runs.turn + 1]
    features += [
        FeatureBlock(run_ids, hash_features("act", act_keys), LABEL_FEATURE_VALUE),
        FeatureBlock(run_ids, hash_features("rank", act_keys, ranks)),
        FeatureBlock(run_ids, hash_features("act by role", act_keys, roles)),
        FeatureBlock(run_ids, hash_features("place", *position)),
        FeatureBlock(frame_run_ids, hash_features("frame", frame_keys), LABEL_FEATURE_VALUE),
    ]
    return SetInputs(families, features, hints + _build_filler_hints(context, runs, names))


def _build_filler_hints(
    context: TopicContext, runs: TokenSpans, names: Sequence[str]
) -> list[HintBlock]:
    """Return a hint for each of `runs` and each case in `names` that its words can fill."""
    hints, ids = [], {name: index for index, name in enumerate(names)}
    run_ids, tokens = runs.expand_tokens()
    for token_types, type_cases in context.forms.value_classes:
        case_ids = [[ids[case] for case in cases if case in ids] for cases in type_cases]
        offsets = compute_offsets(collect_ints(map(len, case_ids)))
        fillers = find_indices(token_types[tokens] >= 0)
        types = token_types[tokens[fillers]]
        indices, entries = expand_ranges(offsets[types], offsets[types + 1])
        filled_cases = collect_ints(chain(*case_ids))[entries]
        pairs = run_ids[fillers[indices]].astype(np.int64) * len(names) + filled_cases
        example_ids, members = map(convert_to_ints, np.divmod(np.unique(pairs), len(names)))
        hints.append(HintBlock(example_ids, members, np.ones(len(members), np.float32)))
    return hints

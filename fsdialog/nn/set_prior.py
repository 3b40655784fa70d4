"""A prior over sets: training-set counts, smoothed by a model of independent members."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import field
from msgspec.structs import astuple

from fsdialog._ext import sets as kernel
from fsdialog.arrays import Array, Doubles, Floats, Ints, collect_ints, compute_group_ids
from fsdialog.modelfile import ModelComponent, check_array, check_offsets, require

type Members = tuple[int, ...]  # A set, in ascending order.

MAX_SEEN_SETS = 3000  # Bounds the time per example. Rarer sets rely on the open term.


class SetPredictions(NamedTuple):
    """The `marginals` [example, member], and each example's most probable sets, best first.

    `probability` and `set_ids` are [example, rank]. `set_ids` indexes `sets`, and `probability` is
    0 where there are fewer sets than ranks.
    """

    marginals: Array
    probability: Doubles
    set_ids: Ints
    sets: list[Members]


class SetPrior(ModelComponent):
    """For each family of examples: a prefix tree of seen sets, and log odds [family, member].

    ext/sets.pyx defines the fields and the distribution.
    """

    roots: Ints
    parents: Ints
    last_members: Ints = field(name="last")
    counts: Doubles
    log_odds: Doubles
    log_open: Doubles

    def __post_init__(self) -> None:
        check_array("set log_odds", self.log_odds, np.float64, (None, None))
        size, (family_count, member_count) = len(self.parents), self.log_odds.shape
        check_offsets("set roots", self.roots, family_count, size)
        check_array("set log_open", self.log_open, np.float64, (family_count,))
        check_array("set parents", self.parents, np.int32, (size,), range(-1, size))
        check_array("set last_members", self.last_members, np.int32, (size,), range(member_count))
        check_array("set counts", self.counts, np.float64, (size,))
        require(
            family_count and np.diff(self.roots).all(),
            f"set roots is {self.roots}, expected at least 2 strictly increasing offsets",
        )
        nodes, roots = np.arange(size), self.roots[compute_group_ids(self.roots)]
        is_ordered = (nodes == roots) | ((roots <= self.parents) & (self.parents < nodes))
        require(
            is_ordered.all(),
            f"set parents has {self.parents[~is_ordered]}, expected earlier same-family nodes",
        )
        require(self.counts.min() >= 0, f"min(counts) is {self.counts.min()}, expected >= 0")

    @classmethod
    def fit(
        cls, targets: Sequence[Members], families: Ints, shape: tuple[int, int], *, is_joint: bool
    ) -> tuple[SetPrior, Ints]:
        """Return the prior of `shape` (families, members), and each target's tree node or -1.

        Unless `is_joint`, no set counts as seen, so the members are independent.
        """
        examples = list(zip(families.tolist(), targets, strict=True))
        counts = Counter(examples)
        eligible = [pair for pair in counts.most_common() if len(pair[0][1]) <= kernel.MAX_DEPTH]
        seen = dict(eligible[:MAX_SEEN_SETS] if is_joint else [])
        prefixes = {
            (family, members[:size]) for family, members in seen for size in range(len(members) + 1)
        }
        prefixes.update((family, ()) for family in range(shape[0]))
        nodes = {prefix: node for node, prefix in enumerate(sorted(prefixes))}

        # A member's odds follow the number of distinct sets that contain it, as in Kneser and Ney
        # (1995), "Improved backing-off for m-gram language modeling". Unseen sets get the mass of
        # singletons: Good (1953), "The population frequencies of species and the estimation of
        # population parameters".
        member_counts = np.zeros(shape)
        distinct_counts, unseen_mass = np.zeros(shape[0]), np.full(shape[0], 0.5)
        for (family, members), count in counts.items():
            member_counts[family, members] += 1
            distinct_counts[family] += 1
            unseen_mass[family] += count if count == 1 or (family, members) not in seen else 0
        backoff = (member_counts.sum(axis=0) + 0.5) / (len(counts) + 1)
        probability = (member_counts + backoff) / (distinct_counts[:, None] + 1)
        prior = cls(
            roots=collect_ints([*(nodes[family, ()] for family in range(shape[0])), len(nodes)]),
            parents=collect_ints(nodes[family, members[:-1]] for family, members in nodes),
            last_members=collect_ints(members[-1] if members else 0 for _, members in nodes),
            counts=np.array([seen.get(prefix, 0) for prefix in nodes], np.float64),
            log_odds=np.log(probability / (1 - probability)),
            log_open=np.log(unseen_mass) + np.log1p(-probability).sum(axis=1),
        )
        return prior, collect_ints(nodes[pair] if pair in seen else -1 for pair in examples)

    def check_families(self, families: Ints) -> None:
        check_array("families", families, np.int32, (None,), range(len(self.log_open)))

    def create_workspace(self) -> kernel.PriorWorkspace:
        return kernel.PriorWorkspace(*astuple(self))

    def compute_marginals(self, scores: Floats) -> Floats:
        """Return P(member in set) from `scores`, both [example, member], under family 0."""
        families = np.zeros(len(scores), np.int32)
        return kernel.find_top_sets(self.create_workspace(), families, scores, 1)[0]

    def predict_sets(self, scores: Floats, families: Ints, count: int) -> SetPredictions:
        """Return each example's `count` most probable sets, from `scores` [example, member]."""
        self.check_families(families)
        marginals, log_probs, indicators = kernel.find_top_sets(
            self.create_workspace(), families, scores, count
        )
        packed = np.packbits(indicators, axis=2)
        distinct, set_ids = np.unique(packed.view(f"V{packed.shape[2]}"), return_inverse=True)
        rows = np.unpackbits(distinct.view(np.uint8)).reshape(-1, 8 * packed.shape[2])
        order = np.argsort(-log_probs, axis=1, kind="stable")
        return SetPredictions(
            marginals,
            np.exp(np.take_along_axis(log_probs, order, 1)),
            np.take_along_axis(set_ids.reshape(-1, count), order, 1).astype(np.int32),
            [tuple(np.flatnonzero(row).tolist()) for row in rows],
        )

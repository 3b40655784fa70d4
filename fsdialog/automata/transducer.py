"""Transducers without failure arcs, as OpenFst requires. Weights are costs (negated natural logs).

The exact form resolves failure arcs, so every state has an arc for every symbol. The compact form
replaces them with epsilon arcs, which adds paths, so its weights are approximate. See Allauzen,
Mohri and Roark (2003), "Generalized algorithms for constructing statistical language models".
"""

from typing import NamedTuple

import numpy as np

from fsdialog.arrays import Doubles, Ints, collect_ints, convert_to_ints, find_indices
from fsdialog.automata.automaton import DEAD, Automaton
from fsdialog.automata.symbols import END, FIRST_SYMBOL
from fsdialog.automata.tapes import NamedAutomaton, SymbolPairs
from fsdialog.errors import InputError

MAX_EXACT_ARCS = 5_000_000


class ArcTable(NamedTuple):
    """The arcs of a transducer, as columns."""

    sources: Ints
    targets: Ints
    inputs: Ints
    outputs: Ints
    costs: Doubles

    @classmethod
    def concatenate_tables(cls, *tables: ArcTable) -> ArcTable:
        return cls._make(map(np.concatenate, zip(*tables, strict=True)))

    def sort_arcs(self) -> ArcTable:
        """Return the arcs sorted by source state, then by input id."""
        order = np.lexsort((self.inputs, self.sources))
        return ArcTable._make(column[order] for column in self)


class Transducer(NamedTuple):
    """A weighted transducer. On each tape, id 0 is epsilon."""

    arcs: ArcTable
    final_costs: Doubles  # [state]: infinite if the state is not final.
    start: int
    input_names: list[str]
    output_names: list[str]


def build_transducer(named: NamedAutomaton, exact: bool) -> Transducer:
    """Return the exact or compact form of `named`. Without END arcs, every state is final."""
    automaton, fallback_log_weight = named.automaton, named.fallback_log_weight
    is_end = automaton.symbols == END
    final_costs = np.full(automaton.state_count, np.inf if is_end.any() else 0.0)
    final_costs[automaton.sources[is_end]] = -automaton.log_probs[is_end]
    backoff_sources = find_indices(automaton.backoffs != DEAD)

    if exact and (len(backoff_sources) or fallback_log_weight is not None):
        weighted_pairs = [(named.pairs, 0.0)]
        if fallback_log_weight is not None:
            weighted_pairs.append((_find_fallback_pairs(named), fallback_log_weight))
        arc_count = automaton.state_count * sum(len(pairs.symbols) for pairs, _ in weighted_pairs)
        if arc_count > MAX_EXACT_ARCS:
            raise InputError(
                f"an exact export would have {arc_count:,} arcs, and the limit is "
                f"{MAX_EXACT_ARCS:,}; omit --exact, or train with a lower k"
            )
        states = np.arange(automaton.state_count, dtype=np.int32)
        tables = [_expand_arcs(automaton, states, *entry) for entry in weighted_pairs]
        if is_end.any():
            final_costs = -automaton.expand_states(states)[0][:, END]
    else:
        epsilons = np.zeros_like(backoff_sources)
        costs = -automaton.backoff_log_weights[backoff_sources]
        tables = [
            _convert_symbol_arcs(named),
            ArcTable(
                backoff_sources, automaton.backoffs[backoff_sources], epsilons, epsilons, costs
            ),
        ]
        if fallback_log_weight is not None:
            tables += _build_fallback_arcs(named, fallback_log_weight)
            final_costs = np.append(final_costs, np.inf)
    return Transducer(
        ArcTable.concatenate_tables(*tables),
        final_costs,
        automaton.start,
        named.input_names,
        named.output_names,
    )


def _convert_symbol_arcs(named: NamedAutomaton) -> ArcTable:
    """Return the arcs of `named` whose symbol has an (input, output) pair."""
    automaton = named.automaton
    pair_indices = np.full(automaton.symbol_count, -1)
    pair_indices[named.pairs.symbols] = np.arange(len(named.pairs.symbols))
    arcs = find_indices(pair_indices[automaton.symbols] >= 0)
    inputs, outputs, _ = named.pairs.select_rows(pair_indices[automaton.symbols[arcs]])
    return ArcTable(
        automaton.sources[arcs],
        automaton.targets[arcs],
        inputs,
        outputs,
        -automaton.log_probs[arcs],
    )


def _find_fallback_pairs(named: NamedAutomaton) -> SymbolPairs:
    """Return each missing (input, output) pair, with the symbol of (UNKNOWN, output)."""
    is_missing = np.ones((len(named.input_names), len(named.output_names)), bool)
    is_missing[0] = is_missing[named.pairs.inputs, named.pairs.outputs] = False
    inputs, indices = is_missing[:, named.unknown_pairs.outputs].nonzero()
    return named.unknown_pairs.select_rows(indices)._replace(inputs=convert_to_ints(inputs))


def _build_fallback_arcs(named: NamedAutomaton, log_weight: float) -> list[ArcTable]:
    """Return arcs from state 0 to a new state for each input, and from there for each output.

    The new state avoids one arc for each of the inputs times outputs fallback pairs.
    """
    new_state = named.automaton.state_count
    inputs = np.arange(FIRST_SYMBOL, len(named.input_names), dtype=np.int32)
    zeros = np.zeros_like(inputs)
    arcs = _expand_arcs(named.automaton, collect_ints([0]), named.unknown_pairs, log_weight)
    return [
        ArcTable(zeros, zeros + new_state, inputs, zeros, np.zeros(len(inputs))),
        arcs._replace(sources=arcs.sources + new_state, inputs=np.zeros_like(arcs.inputs)),
    ]


def _expand_arcs(
    automaton: Automaton, states: Ints, pairs: SymbolPairs, log_weight: float
) -> ArcTable:
    """Return an arc from each of `states` for each of `pairs` with a positive probability."""
    log_probs, targets = automaton.expand_states(states)
    log_probs, targets = log_probs[:, pairs.symbols], targets[:, pairs.symbols]
    rows, columns = np.nonzero(targets != DEAD)
    costs = -log_probs[rows, columns] - log_weight
    return ArcTable(
        states[rows], targets[rows, columns], pairs.inputs[columns], pairs.outputs[columns], costs
    )

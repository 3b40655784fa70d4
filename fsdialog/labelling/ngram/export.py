"""Exporting the automata of the n-gram labellers with symbol tables."""

import numpy as np

from fsdialog._ext.decoders import INSIDE, RARE
from fsdialog.arrays import compute_group_ids
from fsdialog.automata import FIRST_SYMBOL, UNKNOWN
from fsdialog.automata.tapes import UNKNOWN_NAME, NamedAutomaton, SymbolPairs, create_symbol_names
from fsdialog.labelling.ngram.hmm import HmmLabeller
from fsdialog.labelling.ngram.labeller import NgramLabeller
from fsdialog.labelling.ngram.mgti import MgtiLabeller
from fsdialog.labelling.ngram.ngt import NgtLabeller

INSIDE_NAME = "<inside>"


def build_word_transducer(model: MgtiLabeller) -> NamedAutomaton:
    """Return the transducer from words to tags. A segment's non-final words map to `<inside>`."""
    inputs = create_symbol_names(model.vocabulary.words)
    outputs = create_symbol_names([INSIDE_NAME, *_list_tag_names(model)])
    words, tags = compute_group_ids(model.word_offsets), model.symbol_tags - INSIDE
    symbols = np.arange(len(words), dtype=np.int32)
    pairs = SymbolPairs(UNKNOWN - RARE + words, FIRST_SYMBOL + tags, FIRST_SYMBOL + symbols)
    extended = create_symbol_names(
        f"{inputs[input_id]}@{outputs[output_id]}".removesuffix(f"@{INSIDE_NAME}").replace(
            UNKNOWN_NAME, "<rare>"
        )
        for input_id, output_id in zip(pairs.inputs.tolist(), pairs.outputs.tolist(), strict=True)
    )
    return NamedAutomaton(model.words, extended, inputs, outputs, pairs, model.rare_log_prob)


def build_act_acceptor(model: HmmLabeller | NgtLabeller) -> NamedAutomaton:
    """Return the acceptor of tag sequences, which has `<turn>` at each change of speaker."""
    changes = [f"{prefix}<turn>" for prefix in _list_role_prefixes(model)]
    return NamedAutomaton.from_acceptor(model.acts, [*_list_tag_names(model), *changes])


def _list_tag_names(model: NgramLabeller) -> list[str]:
    prefixes = _list_role_prefixes(model)
    return [prefixes[role] + "&".join(map(str, labels)) for role, labels in model.tags.tags]


def _list_role_prefixes(model: NgramLabeller) -> list[str]:
    return [*(f"{name}/" for name in model.roles.names), ""][: model.roles.role_count]

"""Export of the MGTI generator's two automata as OpenFst transducers with symbol tables."""

import re
from itertools import pairwise

import numpy as np

from fsdialog.arrays import Ints, find_indices
from fsdialog.automata import END, FIRST_SYMBOL
from fsdialog.automata.intersection import STOP
from fsdialog.automata.tapes import create_symbol_names
from fsdialog.automata.transducer import ArcTable, Transducer
from fsdialog.batch.dialogues import assign_ids
from fsdialog.errors import InputError
from fsdialog.generation.mgti import MgtiGenerator
from fsdialog.slot_filling.assembly import build_object_array
from fsdialog.text.contacts import find_contacts

PATHS_PER_ARC = 8
_CONTACT_TOKEN = re.compile(r"[\d@＠]|^ at$")


def build_label_acceptor(model: MgtiGenerator) -> Transducer:
    """Return the weighted acceptor of the dialogue label sequences of `model`."""
    automaton = model.automaton
    names, labels = _compute_arc_labels(model)
    costs, is_final = -np.log(automaton.probs), automaton.targets == STOP
    final_costs = np.full(automaton.state_count, np.inf)
    final_costs[automaton.sources[is_final]] = costs[is_final]
    columns = automaton.sources, automaton.targets, labels, labels, costs
    return Transducer(ArcTable._make(c[~is_final] for c in columns), final_costs, 0, names, names)


def build_generator_transducer(model: MgtiGenerator) -> Transducer:
    """Return the Kleene closure of the label-to-words transducer of `model`.

    One added state is both initial and final. Values are exported as placeholders.
    """
    automaton, initial_state = model.transducer, model.transducer.state_count
    names = _list_word_names(model)
    if not model.has_invented_contacts and _can_emit_contacts(model, names):
        raise InputError(
            "the generator was trained by version 0.1.0, and its transducer contains phone numbers "
            "or e-mail addresses from the training corpus; train it again to anonymise them"
        )
    input_names, labels = _compute_arc_labels(model)
    inputs, targets = np.unique(np.stack([labels, model.start_states])[:, labels > 0], axis=1)
    sources, epsilons = np.full_like(inputs, initial_state), np.zeros_like(inputs)
    label_arcs = ArcTable(sources, targets, inputs, epsilons, np.zeros(len(inputs)))

    # The symbol table lists only the words on arcs, which excludes the words of values.
    is_end, outputs = automaton.symbols == END, np.zeros_like(automaton.symbols)
    word_ids = (automaton.symbols[~is_end] - FIRST_SYMBOL) // 2
    used_ids, output_ids = np.unique(word_ids, return_inverse=True)
    outputs[~is_end] = FIRST_SYMBOL + output_ids
    word_arcs = ArcTable(
        automaton.sources,
        np.where(is_end, initial_state, automaton.targets),
        np.zeros_like(automaton.symbols),
        outputs,
        -automaton.log_probs,
    )
    arcs, output_names = (
        ArcTable.concatenate_tables(label_arcs, word_arcs),
        create_symbol_names(names[i] for i in used_ids),
    )
    final_costs = np.append(np.full(initial_state, np.inf), 0)
    return Transducer(arcs, final_costs, initial_state, input_names, output_names)


def _can_emit_contacts(model: MgtiGenerator, names: list[str]) -> bool:
    """Return whether a sampled path from an arc with a digit or an at sign emits a contact."""
    automaton = model.transducer
    token_texts = [space + name for name in names for space in ("", " ")]
    texts = build_object_array([""] * FIRST_SYMBOL + token_texts)
    is_trigger = np.array([bool(_CONTACT_TOKEN.search(text)) for text in texts])
    arc_ids = np.repeat(find_indices(is_trigger[automaton.symbols]), PATHS_PER_ARC)
    if not len(arc_ids):
        return False
    tokens, offsets = model.sample_tokens(automaton.targets[arc_ids], np.random.default_rng(0))
    return any(
        find_contacts("".join(["x", texts[symbol], *texts[tokens[start:stop]]]))
        for symbol, (start, stop) in zip(automaton.symbols[arc_ids], pairwise(offsets), strict=True)
    )


def _list_word_names(model: MgtiGenerator) -> list[str]:
    """Return the spelling of each word of `model`, or its bracketed value placeholder."""
    names = []
    for case_id, (start, stop) in zip(model.word_cases, pairwise(model.text_offsets), strict=True):
        if case_id >= 0:
            names.append(f"[{model.annotations.cases[case_id]}]")
        else:
            names.append("[value]" if stop - start > 1 else model.texts[start])
    names[len(names) - len(model.placeholders) :] = (f"[{name}]" for name in model.placeholders)
    return names


def _compute_arc_labels(model: MgtiGenerator) -> tuple[list[str], Ints]:
    """Return the label symbol table of `model`, and each arc's label id (epsilon if silent)."""
    events, automaton = model.list_events(), model.automaton
    symbol_names = [
        f"{model.annotations.speakers[speaker_id]}/{'&'.join(str(label) for _, label in labels)}"
        for (speaker_id, _), labels in zip(model.symbols, events, strict=True)
    ]
    is_emitting = automaton.symbols < len(events) - 1
    arcs = zip(automaton.symbols[is_emitting], automaton.lengths[is_emitting], strict=True)
    names, ids = assign_ids(
        ("" if starts_turn else "+") + symbol_names[i] for i, starts_turn in arcs
    )
    label_ids = np.zeros_like(automaton.symbols)
    label_ids[is_emitting] = FIRST_SYMBOL + ids
    return create_symbol_names(names), label_ids

"""The automaton of training turns, whose paths can switch dialogues at equal states."""

from collections.abc import Hashable, Iterator
from itertools import accumulate

import numpy as np

from fsdialog.arrays import Ints
from fsdialog.automata.intersection import STOP, NondeterministicAutomaton
from fsdialog.batch.dialogues import assign_ids
from fsdialog.generation.turn_analysis import TurnAnalysis, TurnSignature
from fsdialog.slot_filling.scenarios import EntitySlot
from fsdialog.state import InformationState

EXPECTED_SPLICE_COUNT = 5  # Per path, if dialogues have more junctions than this.
LONG_DIALOGUE_TURNS = 30
KEYWORD_WINDOWS = (np.inf, 8, 3, 0)  # Distances in turns within which a keyword links two turns.
MIN_JUNCTION_PROPORTION = 0.1


def build_turn_automaton(analysis: TurnAnalysis, symbol_ids: Ints) -> NondeterministicAutomaton:
    """Return an automaton whose arc `t` is training turn `t`, with the symbol `symbol_ids[t]`.

    A junction is a state that several turns start from. In long conversations, recurring keywords
    make every state unique, so the keyword window shrinks until there are enough junctions.
    """
    corpus = analysis.corpus
    is_short = corpus.profile.mean_turn_count < LONG_DIALOGUE_TURNS
    for window in KEYWORD_WINDOWS:
        states = (s for ids in corpus.turn_ranges for s in _iterate_states(analysis, ids, window))
        _, state_ids = assign_ids(states)
        out_degrees = np.bincount(state_ids)[state_ids]
        if is_short or (out_degrees > 1).mean() >= MIN_JUNCTION_PROPORTION:
            break
    targets = np.roll(state_ids, -1)
    targets[corpus.dialogue_offsets[1:] - 1] = STOP
    mean_junction_count = (out_degrees > 1).sum() / len(corpus.dialogues)
    return NondeterministicAutomaton(
        sources=state_ids,
        targets=targets,
        symbols=symbol_ids,
        probs=1 / out_degrees,
        lengths=np.ones_like(state_ids),
        continuation_probability=float(
            1 - EXPECTED_SPLICE_COUNT / max(mean_junction_count, EXPECTED_SPLICE_COUNT)
        ),
    )


def _iterate_states(analysis: TurnAnalysis, turn_ids: range, window: float) -> Iterator[Hashable]:
    """Yield the state before each of a dialogue's `turn_ids`. The initial state is None.

    Up to the deciding turn, a state includes all filled slots, so a path through that turn can
    take every value from its dialogue. Later states have only the acts and the task progress.
    """
    dependency_hashes = _hash_dependencies(analysis, turn_ids, window)
    information, slots, slot_hash = InformationState(), set[EntitySlot](), 0
    context: tuple[TurnSignature, ...] = ()
    keywords: set[str] = set()
    is_closing = False
    yield None
    for turn_id, dependency_hash in zip(turn_ids[:-1], dependency_hashes, strict=False):
        signature, progress = analysis.signatures[turn_id], analysis.progress[turn_id]
        for mention, slot in analysis.slots[turn_id].items():
            information = information.fill_case(signature.speaker, mention.role, slot.entity)
            slot_hash += 0 if slot in slots else _hash_member(slot)
            slots.add(slot)
        for case in analysis.unmarked_values[turn_id]:
            information = information.fill_case(signature.speaker, case)
        keywords |= signature.keywords
        context = (signature,) if signature.has_content else (*context[-1:], signature)
        is_closing |= bool(analysis.is_deciding[turn_id])
        if is_closing:
            acts = (
                (s.speaker, tuple(x.act for x in s.labels) or s.required_words) for s in context
            )
            yield tuple(acts), progress
        else:
            # Without values, the number of keywords distinguishes late states from early ones.
            content = information if information.fillers else len(keywords).bit_length()
            yield context, progress, content, slot_hash, dependency_hash


def _hash_dependencies(analysis: TurnAnalysis, turn_ids: range, window: float) -> Iterator[int]:
    """Return, after each turn, a hash of the keywords and unmarked values that recur later."""
    deltas = dict.fromkeys(turn_ids, 0)
    latest: dict[Hashable, tuple[int, Hashable]] = {}
    for turn_id in turn_ids:
        keywords, unmarked = (
            analysis.signatures[turn_id].keywords,
            analysis.unmarked_values[turn_id],
        )
        members: dict[Hashable, Hashable] = {keyword: keyword for keyword in keywords}
        members |= {(case,): (case, key) for case, key in unmarked.items()}
        if unmarked and not analysis.corpus.has_values:
            # Any unmarked value may depend on an earlier one, as an airport on its town.
            members[None] = turn_ids.start
        for name, member in members.items():
            previous_id, previous_member = latest.get(name, (turn_id, member))
            if turn_id - previous_id <= window or name not in keywords:
                deltas[previous_id] += _hash_member(previous_member)
                deltas[turn_id] -= _hash_member(previous_member)
            latest[name] = turn_id, member
    return accumulate(deltas.values())


def _hash_member(member: Hashable) -> int:
    """Return a hash whose sum over a set identifies the set, as in Zobrist hashing.

    It hashes `repr(member)`, because sums of tuple hashes collide.
    """
    return hash(repr(member))

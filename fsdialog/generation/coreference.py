"""Coreference resolution of the value mentions within each training dialogue.

An echo is a mention that repeats another speaker's value, as in a confirmation.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio

from fsdialog.generation.training_corpus import TrainingCorpus
from fsdialog.slot_filling.mentions import Mention
from fsdialog.slot_filling.scenarios import EntitySlot

MIN_REPLY_PROPORTION = 0.25  # Of an echo act's mentions: those whose role another speaker raised.
MIN_VERBATIM_PROPORTION = 0.3  # Of those replies: the ones that repeat the value verbatim.
MIN_SPELLING_SIMILARITY = 85

_SpeakerAct = tuple[str, str | None]


class _MentionContext(NamedTuple):
    turn_id: int
    speaker: str
    act: str | None
    mention: Mention


def resolve_entities(
    corpus: TrainingCorpus, fixed_keys: list[set[str]]
) -> list[dict[Mention, EntitySlot]]:
    """Return the slot of each mention of each turn, in text order.

    `fixed_keys` has, for each dialogue, the keys of the values that cannot be substituted.
    """
    dialogues = [list(_iterate_contexts(corpus, turn_ids)) for turn_ids in corpus.turn_ranges]
    echo_acts = _find_echo_acts(dialogues)
    echoed_roles = {c.mention.role for d in dialogues for c in d if (c.speaker, c.act) in echo_acts}
    slots: list[dict[Mention, EntitySlot]] = [{} for _ in corpus.turns]
    for contexts, dialogue_keys in zip(dialogues, fixed_keys, strict=True):
        roots: dict[str, str] = {}
        for alias in _find_aliases(contexts, echo_acts):
            new, old = (roots.get(key, key) for key in alias)
            roots = {key: new if root == old else root for key, root in roots.items()} | {old: new}
        alternatives = _find_alternatives(contexts, echoed_roles)
        fixed_roots = {roots.get(key, key) for key in (*dialogue_keys, *alternatives)}
        names: dict[str, str] = {}
        ranks: Counter[str] = Counter()
        variants: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for turn_id, speaker, _, mention in contexts:
            root = roots.get(mention.key, mention.key)
            if root not in names:
                ranks[mention.role] += 1
                names[root] = f"{mention.role} {ranks[mention.role]}"
            variant = variants[root, speaker].setdefault(mention.key, len(variants[root, speaker]))
            fixed_key = root if root in fixed_roots else ""
            slots[turn_id][mention] = EntitySlot(names[root], fixed_key, speaker, variant)
    return slots


def _iterate_contexts(corpus: TrainingCorpus, turn_ids: range) -> Iterator[_MentionContext]:
    for turn_id in turn_ids:
        for mention in corpus.mentions.by_turn[turn_id]:
            segments = corpus.mentions.segment_indexes[turn_id].find_segments(mention.span[0])
            act = segments[0].act if segments else corpus.given_cases[turn_id].get(mention.role)
            yield _MentionContext(turn_id, corpus.turns[turn_id].speaker, act, mention)


def _find_alternatives(contexts: list[_MentionContext], echoed_roles: set[str]) -> Iterator[str]:
    """Yield the keys of the values that share a turn and a role, as in "Monday or Tuesday".

    Their relation is unknown, so they cannot be substituted.
    """
    keys = defaultdict(set)
    for turn_id, _, _, mention in contexts:
        if mention.case and mention.role in echoed_roles:
            keys[turn_id, mention.role].add(mention.key)
    return (key for group in keys.values() if len(group) > 1 for key in group)


def _find_echo_acts(dialogues: list[list[_MentionContext]]) -> set[_SpeakerAct]:
    """Return the (speaker, act) pairs whose mentions are typically echoes."""
    totals, replies, verbatim = (Counter[_SpeakerAct]() for _ in range(3))
    for contexts in dialogues:
        speakers_by_role: dict[str, str] = {}
        speakers_by_key: dict[str, str] = {}
        for _, speaker, act, mention in contexts:
            is_reply = speakers_by_role.setdefault(mention.role, speaker) != speaker
            is_verbatim = speakers_by_key.setdefault(mention.key, speaker) != speaker
            totals[speaker, act] += 1
            replies[speaker, act] += is_reply
            verbatim[speaker, act] += is_reply and is_verbatim
    return {
        act
        for act, count in replies.items()
        if count >= MIN_REPLY_PROPORTION * totals[act]
        and verbatim[act] >= MIN_VERBATIM_PROPORTION * count
    }


def _group_exchanges(
    contexts: list[_MentionContext], echo_acts: set[_SpeakerAct]
) -> list[list[_MentionContext]]:
    """Group each new value in `contexts` with its echoes and same-speaker repetitions."""
    exchanges: list[list[_MentionContext]] = []
    latest_by_role: dict[str, list[_MentionContext]] = {}
    for context in contexts:
        _, speaker, act, mention = context
        exchange = latest_by_role.get(mention.role)
        if (speaker, act) in echo_acts:
            if exchange and speaker != exchange[0].speaker:
                exchange.append(context)
        elif exchange and speaker == exchange[0].speaker and mention.key == exchange[0].mention.key:
            exchange.append(context)
        else:
            latest_by_role[mention.role] = [context]
            exchanges.append(latest_by_role[mention.role])
    return exchanges


def _find_aliases(
    contexts: list[_MentionContext], echo_acts: set[_SpeakerAct]
) -> Iterator[tuple[str, str]]:
    """Yield the keys of each value and of an echo that paraphrases it, as ("sd", "san diego").

    Only the last mention of an exchange qualifies: an earlier echo was a recognition error.
    """
    cases_by_key = defaultdict(set)
    for *_, mention in contexts:
        if mention.case:
            cases_by_key[mention.key].add(mention.case)
    for (_, speaker, _, original), *replies in _group_exchanges(contexts, echo_acts):
        echo_keys = {reply.mention.key for reply in replies if reply.speaker != speaker}
        if echo_keys and original.key not in echo_keys and replies[-1].speaker != speaker:
            echo = replies[-1].mention
            is_similar = partial_ratio(original.key, echo.key) >= MIN_SPELLING_SIMILARITY
            is_other_name = original.is_name and echo.is_name and not is_similar
            if len(cases_by_key[echo.key]) <= 1 and not is_other_name:
                yield original.key, echo.key

"""Simulated callers of the railway enquiry task, which observe only the system's turns."""

import tomllib
from datetime import datetime
from pathlib import Path
from random import Random
from typing import NamedTuple

from rapidfuzz import fuzz, process

from fsdialog.manager import Found, Manager, Query, Tiers
from fsdialog.state import values_of
from fsdialog.text.categories import Categories

TEMPLATE_SETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
NOW = datetime(2030, 3, 4, 5)
MAX_TURNS = 15
"""A call fails if the caller needs more turns than this."""
GOAL_CHANGE_PROBABILITY = 0.2
MENTION_PROBABILITY = 0.6
REQUIRED_CASES = {
    "Departure_time": ("Origin", "Destination", "Day"),
    "Arrival_time": ("Origin", "Destination", "Day"),
    "Fare": ("Origin", "Destination", "Trip_type"),
    "Trip_time": ("Origin", "Destination"),
    "Stop_at": ("Origin", "Destination"),
}
TIMES = {"Departure_time", "Arrival_time"}
"""The answer for either frame contains both times."""
PHRASES = {
    "Origin": "from {}",
    "Destination": "to {}",
    "Day": "on {}",
    "Trip_type": "as a {}",
    "Departure_time": "at about {}",
}
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class Outcome(NamedTuple):
    succeeded: bool
    turns: int
    """The number of caller turns."""
    transcript: list


class NoisyChannel(NamedTuple):
    """A channel that replaces `error_rate` of the values with one of the five most similar."""

    error_rate: float = 0.0
    confidences: tuple[list[float], list[float]] = ([1.0], [1.0])
    """The confidences to sample for correctly and for incorrectly recognised turns."""


def list_values(manager: Manager) -> dict[str, list[str]]:
    categories = Categories.read(manager.task.categories).categories
    [towns] = [category.literal_entries for category in categories if category.name == "town"]
    towns = [town for town in towns if manager.task.look_up.timetable.find_town(town)]
    return {
        "Origin": towns,
        "Destination": towns,
        "Day": [*WEEKDAYS, "the 9th of April", "the 19th of April", "2nd October", "22nd October"],
        "Trip_type": ["single", "return", "day return"],
        "Departure_time": ["9 am", "10:30", "11 am", "1 pm", "14:15", "3 pm", "4pm"],
    }


class Caller:
    def __init__(
        self, manager: Manager, values: dict, template_set: str, channel: NoisyChannel, seed: int
    ) -> None:
        self.manager, self.values, self.channel = manager, values, channel
        self.templates, self.random = TEMPLATE_SETS[template_set], Random(seed)
        self.frame = self.random.choice(list(REQUIRED_CASES))
        cases = REQUIRED_CASES[self.frame]
        if "Day" in cases and self.random.random() < 0.5:
            cases += ("Departure_time",)
        self.goal = self.next_goal = None
        while not (self.look_up_answer(self.goal) and self.look_up_answer(self.next_goal)):
            self.goal = {case: self.random.choice(values[case]) for case in cases}
            self.next_goal = dict(self.goal)
            if self.random.random() < GOAL_CHANGE_PROBABILITY:
                case = self.random.choice(REQUIRED_CASES[self.frame][1:])
                self.next_goal[case] = self.random.choice(values[case])
        self.is_misheard = self.is_leaving = False

    def look_up_answer(self, goal: dict | None) -> list | None:
        """Return the sorted facts of the timetable's first statement for `goal`, or None."""
        result = goal and self.manager.task.look_up(Query(self.frame, goal, frozenset(goal)))
        return sorted(result.statements[0].facts) if isinstance(result, Found) else None

    def run_call(self, tiers: Tiers) -> Outcome:
        """Simulate one call with the confirmation `tiers`.

        The call succeeds if it ends with the correct answer to the correctly understood query.
        """
        conversation = self.manager.begin(tiers=tiers)
        received_facts = understood_values = None
        for turn_count in range(1, MAX_TURNS + 1):  # noqa: B007
            self.is_misheard = False
            turn = conversation.turns[-1]
            if (facts := self.extract_facts(turn)) is not None:
                received_facts, understood_values = facts, conversation.state.values()
            text = self.build_reply(turn, is_answered=facts is not None or self.is_leaving)
            conversation.say(text, self.random.choice(self.channel.confidences[self.is_misheard]))
            if conversation.is_over:
                break
        is_correct = received_facts == self.look_up_answer(self.next_goal)
        is_correct = is_correct and self.next_goal.items() <= understood_values.items()
        return Outcome(conversation.is_over and is_correct, turn_count, conversation.turns)

    def extract_facts(self, turn) -> list | None:
        """Return the facts of the first answer in `turn`, or None if it has another frame."""
        times = TIMES if self.frame in TIMES else set()
        for segment in turn.segments:
            if segment.act == "Answer" and segment.frames:
                start, end = segment.span
                segment_values = [value for value in turn.values if start <= value.span[0] < end]
                facts = sorted(
                    (value.case, turn.text[slice(*value.span)]) for value in segment_values
                )
                return facts if {*segment.frames} <= ({self.frame} | times) else None
        return None

    def build_reply(self, turn, is_answered: bool) -> str:
        displayed_values, self.is_leaving = {}, False
        for segment in turn.segments:
            if segment.act == "Confirmation" or segment.frames == ("Fare",):
                displayed_values |= values_of(turn, segment)
        wrong_cases = [
            case
            for case in self.goal
            if displayed_values.get(case, self.goal[case]) != self.goal[case]
        ]
        last_segment = turn.segments[-1]
        is_confirmation = last_segment.act == "Confirmation"
        if wrong_cases and not (is_confirmation and self.random.random() < 0.3):
            value = self.get_heard_value(wrong_cases[0])
            phrase = PHRASES[wrong_cases[0]].format(value)
            return self.sample_phrase("correct").format(
                value=value, phrase=phrase, wrong=displayed_values[wrong_cases[0]]
            )
        if is_confirmation:
            return self.sample_phrase(
                "no" if wrong_cases or displayed_values.keys() - self.goal.keys() else "yes"
            )
        if last_segment.act == "Question" and last_segment.frames:
            case = self.manager.scheme.get_frame_cases(last_segment.frames[0])[0]
            if case in self.goal:
                return self.sample_phrase(case).format(self.get_heard_value(case))
        if not is_answered:
            optional = [case for case in self.goal if case not in REQUIRED_CASES[self.frame]]
            mentioned_cases = [
                c for c in self.goal if c in optional or self.random.random() < MENTION_PROBABILITY
            ]
            phrases = [
                PHRASES[case].format(self.get_heard_value(case))
                for case in mentioned_cases or ["Destination"]
            ]
            return self.sample_phrase(self.frame).format(" ".join(phrases))
        for case in self.goal:
            if self.goal[case] != self.next_goal[case]:
                self.goal = self.next_goal
                value = self.get_heard_value(case)
                return self.sample_phrase("change").format(
                    value=value, phrase=PHRASES[case].format(value)
                )
        self.is_leaving = True
        return self.sample_phrase("bye")

    def sample_phrase(self, utterance_type: str) -> str:
        return self.random.choice(self.templates[utterance_type])

    def get_heard_value(self, case: str) -> str:
        value = self.goal[case]
        if self.random.random() >= self.channel.error_rate:
            return value
        self.is_misheard = True
        others = [other for other in self.values[case] if other != value]
        return self.random.choice(process.extract(value, others, scorer=fuzz.ratio, limit=5))[0]

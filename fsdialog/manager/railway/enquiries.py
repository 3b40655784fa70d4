"""The look-up function of the railway task."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from fsdialog.manager import Found, Needs, Problem, Query, Statement
from fsdialog.manager.railway.datetimes import (
    PARTS_OF_DAY,
    RELATIVE_DAY_OFFSETS,
    format_duration,
    format_list,
    format_time,
    parse_day,
    parse_time,
)
from fsdialog.manager.railway.selection import (
    EARLIER,
    LATER,
    SELECTION_CASES,
    TIME_CASES,
    get_order,
    rank_journeys,
)
from fsdialog.manager.railway.timetable import Journey, Route, Timetable, list_journeys

ENDPOINT_CASES = {"Origin": "Origin_station", "Destination": "Destination_station"}
DAY_CASES = ("Day", "Day_type")
RETURN_FRAMES = ("Return_departure_time", "Return_arrival_time")
DATED_FRAMES = (*TIME_CASES, *RETURN_FRAMES, "Departure_day", "Arrival_day")
NO_SERVICE_DATES = ((12, 25), (12, 26))
TRAIN_TYPES = {"night": "sleeper", "fast": "express", "high": "express"} | dict.fromkeys(
    ("stopping", "local", "slow"), "regional"
)
TICKET_FACTORS = {"single": 1.0, "day return": 1.3, "return": 1.8, "open return": 1.8}
FIRST_CLASS_FACTOR = 1.6
POUNDS_PER_MINUTE = {"express": 0.42, "intercity": 0.33, "regional": 0.2, "sleeper": 0.16}
DIRECT_STATEMENT = Statement("Departure_time")  # Realised as "You don't have to change".
CASES = (
    *ENDPOINT_CASES,
    *ENDPOINT_CASES.values(),
    *DAY_CASES,
    *SELECTION_CASES,
    "Train_type",
    "Trip_type",
    "Service",
)


class Offer(NamedTuple):
    """The journey in the last answer, stored as the query's memo."""

    outward: tuple[str, str]
    is_return: bool
    journey: Journey
    day: date | None
    is_day_implicit: bool  # `day` was inferred from "the next train".
    is_relative: bool  # `journey` was selected as earlier or later than another.
    outward_arrival: tuple[date | None, int]


@dataclass(frozen=True)
class RailwayLookUp:
    timetable: Timetable
    now: datetime

    def __call__(self, query: Query) -> Found | Needs | Problem:
        values, stale_cases = _drop_stale_values(query)
        query = query._replace(values=values)
        towns = {}
        for town_case, station_case in ENDPOINT_CASES.items():
            if name := values.get(town_case) or values.get(station_case):
                if (town := self.timetable.find_town(name)) is None:
                    return Problem(f"I have no station called {name}.", (town_case, station_case))
                towns[town_case] = town
        if len(towns) > len(set(towns.values())):
            return Problem(
                "The journey starts and ends in one town.",
                (*ENDPOINT_CASES, *ENDPOINT_CASES.values()),
            )
        name = values.get("Day") or values.get("Day_type")
        if (day := self._resolve_day(name, query)) is None and name:
            return Problem(f"I can't find {name} in the calendar.", DAY_CASES)
        if day and (day.month, day.day) in NO_SERVICE_DATES:
            return Problem(f"I'm sorry, no trains run on {day.day} December.", DAY_CASES)
        for case in TIME_CASES:
            name = values.get(case)
            if name and name.lower() not in PARTS_OF_DAY and parse_time(name) is None:
                return Problem(f"I can't read {name} as a time.", (case,))

        missing_frames = [town_case for town_case in ENDPOINT_CASES if town_case not in towns]
        missing_frames += ["Departure_day"] * (query.frame in DATED_FRAMES and day is None)
        missing_frames += ["Trip_type"] * (query.frame == "Fare" and "Trip_type" not in values)
        if missing_frames:
            return Needs(missing_frames)
        return self._answer_query(query, (towns["Origin"], towns["Destination"]), day, stale_cases)

    def _resolve_day(self, name: str | None, query: Query) -> date | None:
        today, last_offer = self.now.date(), query.memo
        if name is None:
            is_today = get_order(query) == "next" or (last_offer and last_offer.is_day_implicit)
            return today if is_today else None
        if (offset := RELATIVE_DAY_OFFSETS.get(name.lower())) is None:
            return parse_day(name, today)
        day = (
            last_offer
            and last_offer.day
            and last_offer.day + timedelta(offset * ("Day" in query.fresh))
        )
        return day if day and day >= today else None

    def _answer_query(
        self, query: Query, endpoints: tuple[str, str], day: date | None, stale_cases: list[str]
    ) -> Found | Problem:
        last_offer = query.memo
        outward, is_return = _resolve_direction(query, endpoints)
        origin, destination = outward[::-1] if is_return else outward
        is_same_trip = last_offer is not None and last_offer.outward == outward
        if is_same_trip and is_return != last_offer.is_return:
            stale_cases += [case for case in SELECTION_CASES if case not in query.fresh]
        values = {case: value for case, value in query.values.items() if case not in stale_cases}
        query = query._replace(values=values)

        train_type = values.get("Train_type")
        word = train_type and re.split(r"[\s-]", train_type.lower())[0]
        route = self.timetable.find_route(origin, destination, TRAIN_TYPES.get(word or "", word))
        journeys = route and list_journeys(route, day is not None and day.weekday() == 6)
        if not journeys:
            text = f"I have no {train_type or 'same-day'} service from {origin} to {destination}."
            return Problem(text, ("Train_type",))

        is_same_direction = is_same_trip and is_return == last_offer.is_return
        is_offer_valid = is_same_direction and last_offer.journey in journeys
        anchor = _find_anchor(query, is_return, is_same_direction)
        if is_offer_valid and not query.fresh.intersection((*SELECTION_CASES, *DAY_CASES)):
            journey = last_offer.journey
        else:
            earliest = self.now.hour * 60 + self.now.minute if day == self.now.date() else 0
            if is_return and is_same_trip and last_offer.outward_arrival[0] == day:
                earliest = max(earliest, last_offer.outward_arrival[1])
            candidates = [j for j in journeys if j.departure >= earliest]
            if not (matches := rank_journeys(candidates, query, anchor)):
                time_range = (
                    f"{format_time(journeys[0].departure)} to {format_time(journeys[-1].departure)}"
                )
                text = f"No train fits that. From {origin} they run from {time_range}."
                return Problem(
                    text, [case for case in SELECTION_CASES if case in values] or DAY_CASES
                )
            journey = matches[0]

        if query.frame in DATED_FRAMES:
            statements = _describe_times(query.frame, route, journey, is_return)
            if (
                not (is_offer_valid or anchor or values.keys() & set(SELECTION_CASES))
                and len(journeys) > 1
            ):
                last_departure = ("Departure_time", format_time(journeys[-1].departure))
                facts = [("Number_trains", str(len(journeys))), last_departure]
                statements.append(Statement("Departure_time", facts))
        else:
            statements = self._describe_journey(query.frame, values, route, journey)
        stale_cases += ["Order_number"] * (get_order(query) in LATER + EARLIER)
        stale_cases += ["Service"] * ("class" not in values.get("Service", "").lower())
        is_day_implicit = day is not None and values.keys().isdisjoint(DAY_CASES)
        arrival = day, journey.arrival
        if is_return:
            arrival = last_offer.outward_arrival if is_same_trip else (None, 0)
        offer = Offer(
            outward, is_return, journey, day, is_day_implicit, anchor is not None, arrival
        )
        return Found(statements, offer, stale_cases)

    def _describe_journey(
        self, frame: str, values: Mapping[str, str], route: Route, journey: Journey
    ) -> list[Statement]:
        if frame in ("Fare", "Trip_type"):
            tickets = [values["Trip_type"]] if frame == "Fare" else ["single", "return"]
            return [_describe_fare(route, ticket, values.get("Service", "")) for ticket in tickets]
        stops = [town for leg in route for town in leg.towns][:-1]
        facts = {
            "Trip_time": ("Trip_duration", format_duration(journey.arrival - journey.departure)),
            "Stop_at": ("Stop_at", format_list(stops) if stops else ""),
            "Train_type": (
                "Train_type",
                format_list([*dict.fromkeys(leg.train_type for leg in route)]),
            ),
            "Service": ("Service", route[0].facilities),
            "Origin": ("Origin_station", route[0].from_station),
            "Destination": ("Destination_station", route[-1].to_station),
        }
        fact = facts.get(frame, ("", ""))
        statement = Statement(frame, [fact] if fact[1] else [])
        if frame == "Stop_at" and stops and len(route) == 1:
            return [statement, DIRECT_STATEMENT]
        transfers = _describe_transfers(route) if frame in ("Stop_at", "Trip_time") else []
        return [statement, *transfers]


def _drop_stale_values(query: Query) -> tuple[dict[str, str], list[str]]:
    """Return the current values of `query`, and the cases that fresh values supersede."""
    superseded_cases: tuple[str, ...] = ()
    if _is_new_trip(query):
        superseded_cases = (*SELECTION_CASES, "Train_type")
    elif query.fresh.intersection(SELECTION_CASES):
        superseded_cases = SELECTION_CASES
    stale_cases = [case for case in superseded_cases if case not in query.fresh]
    values = {case: value for case, value in query.values.items() if case not in stale_cases}
    return values, stale_cases


def _resolve_direction(query: Query, endpoints: tuple[str, str]) -> tuple[tuple[str, str], bool]:
    """Return the outward (origin, destination), and whether `query` is about the return."""
    last_offer, is_return = query.memo, query.frame in RETURN_FRAMES
    if last_offer is None or set(last_offer.outward) != set(endpoints):
        is_reversed = is_return and query.fresh.issuperset(ENDPOINT_CASES)
        return (endpoints[::-1] if is_reversed else endpoints), is_return
    if last_offer.is_return and not query.fresh.intersection(ENDPOINT_CASES):
        is_selection_only = bool(query.fresh) and query.fresh.issubset(SELECTION_CASES)
        is_return |= query.frame != "Departure_time" or is_selection_only
    return (last_offer.outward if is_return else endpoints), is_return


def _find_anchor(query: Query, is_return: bool, is_same_direction: bool) -> Journey | None:
    """Return the last offered journey if `query` selects relative to it, or else None.

    The anchor persists across a change of day or of one endpoint, except for "the next train".
    """
    last_offer, order = query.memo, get_order(query)
    if last_offer is None or last_offer.is_return != is_return or _is_new_trip(query):
        return None
    if order in LATER + EARLIER:
        return last_offer.journey if is_same_direction or order != "next" else None
    return (
        last_offer.journey
        if last_offer.is_relative and query.values.keys().isdisjoint(SELECTION_CASES)
        else None
    )


def _is_new_trip(query: Query) -> bool:
    return all(query.fresh.intersection(pair) for pair in ENDPOINT_CASES.items())


def _describe_times(frame: str, route: Route, journey: Journey, is_return: bool) -> list[Statement]:
    facts = [
        ("Departure_time", format_time(journey.departure)),
        ("Arrival_time", format_time(journey.arrival)),
    ]
    if is_return:
        frame = frame if frame in RETURN_FRAMES else RETURN_FRAMES["Arrival" in frame]
        facts.append(("Origin_station", route[0].from_station))
    else:
        frame = TIME_CASES["Arrival" in frame]
    return [Statement(frame, facts), *_describe_transfers(route)]


def _describe_transfers(route: Route) -> list[Statement]:
    towns = [leg.towns[-1] for leg in route[:-1]]
    return [Statement("Departure_time", [("Stop_at", format_list(towns))])] if towns else []


def _describe_fare(route: Route, ticket: str, service: str) -> Statement:
    if ticket not in TICKET_FACTORS:
        ticket = "single" if ticket.startswith("one") else "return"
    is_first = "first" in service.lower()
    pounds = 2 + sum(
        POUNDS_PER_MINUTE[leg.train_type] * (leg.alight_offset - leg.board_offset) for leg in route
    )
    pounds *= TICKET_FACTORS[ticket] * FIRST_CLASS_FACTOR**is_first
    travel_class = "first class" if is_first else "standard class"
    facts = [("Service", travel_class), ("Trip_type", ticket), ("Fare", f"£{round(pounds, 1):.2f}")]
    return Statement("Fare", facts)

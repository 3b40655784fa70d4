from datetime import date

import pytest

from fsdialog.manager import Needs, Problem, Query
from fsdialog.manager.railway.datetimes import parse_day, parse_time
from fsdialog.manager.railway.timetable import list_journeys
from fsdialog.text.categories import Categories

TRIP = {"Origin": "London", "Destination": "York", "Day": "Friday"}


def run_query(task, frame="Departure_time", lead_in="", memo=None, **values):
    fresh = frozenset(values if memo else TRIP | values)
    return task.look_up(Query(frame, TRIP | values, fresh, dict.fromkeys(values, lead_in), memo))


def get_times(result):
    return [value for _, value in result.statements[0].facts[:2]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("9", (9, 0)),
        ("3", (15, 0)),
        ("03:10", (3, 10)),
        ("12 am", (0, 0)),
        ("10.30pm", (22, 30)),
        ("quarter to six", (17, 45)),
        ("half past eight", (8, 30)),
        ("nine forty-five", (9, 45)),
        ("7 in the evening", (19, 0)),
        ("25:99", None),
        ("soon", None),
    ],
)
def test_parse_time_returns_minutes_after_midnight(text, expected):
    assert parse_time(text) == (expected and expected[0] * 60 + expected[1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tomorrow", date(2030, 3, 5)),
        ("Monday", date(2030, 3, 11)),
        ("the twenty-first of January", date(2031, 1, 21)),
        ("29th February", date(2032, 2, 29)),
        ("31st of February", None),
        ("whenever", None),
        ("01/02", date(2031, 2, 1)),
        ("1.4.32", date(2032, 4, 1)),
        ("2030-12-01", date(2030, 12, 1)),
        ("02/14", None),
        ("1/4/2029", None),
    ],
)
def test_parse_day_returns_the_next_matching_date(text, expected):
    assert parse_day(text, date(2030, 3, 4)) == expected


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ({}, ["05:30", "07:32"]),
        ({"Day": "today"}, ["11:00", "13:02"]),
        ({"Day": "Sunday"}, ["08:00", "10:02"]),
        ({"Order_number": "last"}, ["21:00", "23:02"]),
        ({"Departure_time": "9:10"}, ["09:00", "11:02"]),
        ({"Departure_time": "9:10", "lead_in": "some time after"}, ["09:30", "11:32"]),
        ({"Arrival_time": "11 am"}, ["08:30", "10:32"]),
    ],
)
def test_constraints_select_the_journey(task, constraints, expected):
    assert get_times(run_query(task, **constraints)) == expected


def test_follow_up_queries_use_the_offered_journey(task):
    first_result = run_query(task, Departure_time="9 am")
    assert get_times(run_query(task, memo=first_result.memo, Order_number="later")) == [
        "09:30",
        "11:32",
    ]
    return_result = run_query(
        task, "Return_departure_time", memo=first_result.memo, Order_number="last"
    )
    assert ("Origin_station", "York") in return_result.statements[0].facts
    assert get_times(run_query(task, "Arrival_time", memo=return_result.memo)) == get_times(
        return_result
    )


def test_relative_selection_persists_after_day_or_town_changes(task):
    first_result = run_query(task, Departure_time="9 am")
    later = run_query(task, memo=first_result.memo, Order_number="later")
    assert get_times(run_query(task, memo=later.memo, Day="Saturday"))[0] == "09:30"
    assert get_times(run_query(task, memo=later.memo, Destination="Leeds"))[0] == "09:33"


def test_next_train_query_needs_no_day(task):
    endpoints = {"Origin": "London", "Destination": "York"}
    values = endpoints | {"Order_number": "next"}
    result = task.look_up(Query("Departure_time", values, frozenset(values)))
    assert get_times(result)[0] == "11:00"
    assert get_times(task.look_up(Query("Arrival_time", endpoints, memo=result.memo))) == get_times(
        result
    )


def test_relative_day_offset_is_applied_once(task):
    next_day_result = run_query(task, memo=run_query(task).memo, Day="the next day")
    repeated_result = task.look_up(
        Query("Arrival_time", TRIP | {"Day": "the next day"}, memo=next_day_result.memo)
    )
    assert next_day_result.memo.day == repeated_result.memo.day == date(2030, 3, 9)


def test_return_departs_after_outward_arrival(task):
    outward_result = run_query(task, Departure_time="9 am")
    assert (
        get_times(run_query(task, "Return_departure_time", memo=outward_result.memo))[0]
        >= get_times(outward_result)[1]
    )


def test_journeys_include_minimum_transfer_time(task):
    result = run_query(task, Origin="Swindon", Destination="Newquay")
    assert result.statements[1].facts[0][1].endswith("Truro")
    timetable = task.look_up.timetable
    route = timetable.find_route("Swindon", "Newquay", None)
    min_duration = sum(leg.alight_offset - leg.board_offset + 6 for leg in route) - 6
    assert all(j.arrival - j.departure >= min_duration for j in list_journeys(route, False))


def test_missing_and_invalid_values_are_reported(task):
    assert run_query(task, "Fare") == Needs(["Trip_type"])
    for constraints in {"Origin": "x' OR '1'='1"}, {"Origin": "York"}, {"Day": "Christmas Day"}:
        problem = run_query(task, **constraints)
        assert isinstance(problem, Problem)
        assert constraints.keys() <= set(problem.forget)


def test_every_listed_town_has_a_route_to_london(task):
    timetable = task.look_up.timetable
    [towns] = [
        c.literal_entries for c in Categories.read(task.categories).categories if c.name == "town"
    ]
    for town in set(map(timetable.find_town, towns)) - {"London"}:
        assert list_journeys(timetable.find_route(town, "London", None), False), town

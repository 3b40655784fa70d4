"""Selection of a journey by the time and order constraints of a query."""

from fsdialog.manager import Query
from fsdialog.manager.railway.datetimes import ORDINALS, PARTS_OF_DAY, parse_time
from fsdialog.manager.railway.timetable import Journey

TIME_CASES = ("Departure_time", "Arrival_time")
SELECTION_CASES = (*TIME_CASES, "Order_number")  # The cases that select one journey.
LATER = ("next", "later", "one after")
EARLIER = ("previous", "earlier", "one before")


def get_order(query: Query) -> str:
    return query.values.get("Order_number", "").lower()


def rank_journeys(journeys: list[Journey], query: Query, anchor: Journey | None) -> list[Journey]:
    """Return the `journeys` that match `query`, best first.

    "Earlier" and "later" are relative to `anchor`, which may be on another route. With no order
    constraint, journeys are ranked by the distance of their departure from that of `anchor`.
    """
    constraints = {case: query.values[case].lower() for case in TIME_CASES if case in query.values}
    if not constraints and query.values.get("Day", "").lower() == "tonight":
        constraints = {"Departure_time": "tonight"}
    for case, constraint in constraints.items():
        journeys = _filter_by_time(
            journeys, TIME_CASES.index(case), constraint, query.lead_ins.get(case, "")
        )

    order = get_order(query)
    if order in ("last", "latest"):
        return sorted(journeys, reverse=True)
    if anchor is None:
        skip_count = order == "later" and not constraints
        return journeys[ORDINALS.get(order, 1) - 1 + skip_count :]
    if order in LATER:
        return sorted(j for j in journeys if j.departure > anchor.departure)
    if order in EARLIER:
        return sorted((j for j in journeys if j.departure < anchor.departure), reverse=True)
    return sorted(journeys, key=lambda j: abs(j.departure - anchor.departure))


def _filter_by_time(
    journeys: list[Journey], field_index: int, constraint: str, lead_in: str
) -> list[Journey]:
    """Filter and rank `journeys` by departure (`field_index` 0) or arrival (`field_index` 1)."""
    if constraint in PARTS_OF_DAY:
        start, end = PARTS_OF_DAY[constraint]
        return [j for j in journeys if start * 60 <= j[field_index] <= end * 60]
    time = parse_time(constraint) or 0
    cue_words = set(lead_in.lower().split()[-3:])
    if "after" in cue_words:
        journeys = [j for j in journeys if j[field_index] >= time]
    elif cue_words & {"by", "before"} or (field_index and not cue_words & {"about", "around"}):
        journeys = [j for j in journeys if j[field_index] <= time]
    return sorted(journeys, key=lambda j: abs(j[field_index] - time))

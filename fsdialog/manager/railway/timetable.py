"""The timetable, with route search. Times are minutes after midnight."""

from collections import defaultdict
from functools import cache
from heapq import heappop, heappush
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

MIN_TRANSFER_MINUTES = 6
TRANSFER_PENALTY_MINUTES = 40  # Added to the cost of a route for each leg.
MAX_WAIT_MINUTES = 120
FIRST_SUNDAY_DEPARTURE = 8 * 60


class Leg(NamedTuple):
    """A journey segment on one line. Offsets are minutes from the train's first departure."""

    line_id: int
    train_type: str
    facilities: str
    from_station: str
    to_station: str
    towns: tuple[str, ...]  # The stops after boarding, including the last.
    board_offset: int
    alight_offset: int
    start_times: range  # The line's departures from its first station.


Route = tuple[Leg, ...]


class Journey(NamedTuple):
    departure: int
    arrival: int


class Timetable:
    def __init__(self, path: Path) -> None:
        """Load `path`, whose header describes its format. Every line runs in both directions."""
        self._legs_by_town: dict[str, list[Leg]] = defaultdict(list)
        self.find_route = cache(self._find_route)
        rows = [r for r in path.read_text(encoding="utf-8").splitlines() if r and r[0] != "#"]
        for line_id, row in enumerate(rows):
            train_type, hours, facilities, stop_list = (part.strip() for part in row.split("|"))
            start, end, interval = (int(n[:-2] or 0) * 60 + int(n[-2:]) for n in hours.split())
            stops = [_parse_stop(text) for text in stop_list.split(",")]
            for towns, stations, offsets in (zip(*s, strict=True) for s in (stops, stops[::-1])):
                for i, j in combinations(range(len(stops)), 2):
                    self._legs_by_town[towns[i]].append(
                        Leg(
                            line_id=line_id,
                            train_type=train_type,
                            facilities=facilities,
                            from_station=stations[i],
                            to_station=stations[j],
                            towns=towns[i + 1 : j + 1],
                            board_offset=abs(offsets[i] - offsets[0]),
                            alight_offset=abs(offsets[j] - offsets[0]),
                            start_times=range(start, end + 1, interval),
                        )
                    )
        self._stations = {
            (town, leg.from_station) for town, legs in self._legs_by_town.items() for leg in legs
        }

    def find_town(self, name: str) -> str | None:
        """Return the town named `name`, or else one whose station name contains `name`."""
        name = name.lower()
        matches = [
            (town.lower() != name, station.lower() != name, town)
            for town, station in self._stations
            if town.lower() == name
            or f" {name} ".replace("'", "") in f" {station.lower()} ".replace("'", "")
        ]
        return min(matches)[-1] if matches else None

    def _find_route(self, origin: str, destination: str, train_type: str | None) -> Route:
        """Return the fastest route from `origin` to `destination`, or () if there is none.

        Sleeper trains are included only if `train_type` selects them. Dijkstra (1959), "A Note on
        Two Problems in Connexion with Graphs".
        """
        queue: list[tuple[int, str, Route]] = [(0, origin, ())]
        visited = set()
        while queue:
            cost, town, route = heappop(queue)
            if town == destination:
                return route
            for leg in self._legs_by_town[town] if town not in visited else ():
                if leg.train_type == train_type or (not train_type and leg.train_type != "sleeper"):
                    leg_cost = leg.alight_offset - leg.board_offset + TRANSFER_PENALTY_MINUTES
                    heappush(queue, (cost + leg_cost, leg.towns[-1], (*route, leg)))
            visited.add(town)
        return ()


def list_journeys(route: Route, is_sunday: bool) -> list[Journey]:
    """Return one day's journeys on `route`, with the latest departure for each arrival."""
    earliest = FIRST_SUNDAY_DEPARTURE * is_sunday
    departures = {}
    for start in (time for time in route[0].start_times if time >= earliest):
        arrival = start + route[0].alight_offset
        for leg in route[1:]:
            min_start = max(earliest, arrival + MIN_TRANSFER_MINUTES - leg.board_offset)
            connection = next((time for time in leg.start_times if time >= min_start), None)
            if connection is None or connection + leg.board_offset - arrival > MAX_WAIT_MINUTES:
                break
            arrival = connection + leg.alight_offset
        else:
            departures[arrival] = start + route[0].board_offset
    return [Journey(departure, arrival) for arrival, departure in departures.items()]


def _parse_stop(text: str) -> tuple[str, str, int]:
    """Parse "TOWN[/STATION] MINUTES" into (town, station, minutes)."""
    location, minutes = text.strip().rsplit(" ", 1)
    town, _, station = location.partition("/")
    return town, station or town, int(minutes)

"""Confirmation strategies, selected by thresholds on a value's confidence."""

from bisect import bisect_right
from enum import IntEnum
from math import inf
from typing import NamedTuple


class Tier(IntEnum):
    REJECT = 0
    EXPLICIT = 1
    IMPLICIT = 2
    ACCEPT = 3


class Thresholds(NamedTuple):
    """The minimum confidence of each tier. A value below `explicit` is rejected.

    Parameters
    ----------
    explicit, implicit, accept : float
        Ascending thresholds for explicit confirmation, implicit confirmation and acceptance.
    """

    explicit: float
    implicit: float
    accept: float


class Tiers(NamedTuple):
    """The confirmation thresholds of a conversation.

    Parameters
    ----------
    ordinary : Thresholds
        The thresholds for cases that are not costly.
    costly : Thresholds
        The thresholds for the scheme's `costly_cases`, which by default are always confirmed.
    """

    ordinary: Thresholds = Thresholds(0.1, 0.4, 0.9)
    costly: Thresholds = Thresholds(0.15, 0.55, inf)

    def select_tier(self, confidence: float, is_costly: bool) -> Tier:
        return Tier(bisect_right(self.costly if is_costly else self.ordinary, confidence))


ALWAYS_CONFIRM = Tiers(Thresholds(0.1, inf, inf), Thresholds(0.15, inf, inf))

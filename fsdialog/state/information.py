"""The information state of a dialogue.

Larsson and Traum (2000), "Information state and dialogue management in the TRINDI dialogue move
engine toolkit".
"""

from typing import NamedTuple


class Filler(NamedTuple):
    """The value of one case.

    Parameters
    ----------
    case : str
        The name of the case.
    speaker : str
        The speaker who gave the current value.
    value : str or None, default=None
        The text of the value, if its span was marked.
    confidence : float, default=1.0
        The probability that the value is correct.
    grounded : bool, default=False
        Whether another speaker has acknowledged the value.
    """

    case: str
    speaker: str
    value: str | None = None
    confidence: float = 1.0
    grounded: bool = False


class InformationState(NamedTuple):
    """An immutable, hashable dialogue state. Equality depends on content, not on update order.

    Parameters
    ----------
    frames : tuple of str, default=()
        The frames of the latest label that had any.
    fillers : tuple of Filler, default=()
        One for each filled case, sorted by case.
    """

    frames: tuple[str, ...] = ()
    fillers: tuple[Filler, ...] = ()

    def get_filler(self, case: str) -> Filler | None:
        """Return the filler of `case`, or None if it is unfilled."""
        return next((filler for filler in self.fillers if filler.case == case), None)

    def get_cases(self, speaker: str | None = None) -> frozenset[str]:
        """Return the filled cases, restricted to those filled by `speaker` if it is not None."""
        return frozenset(f.case for f in self.fillers if speaker in (None, f.speaker))

    def values(self) -> dict[str, str]:
        """Return the known values.

        Returns
        -------
        dict of str to str
            The value of each case whose filler has one.
        """
        return {f.case: f.value for f in self.fillers if f.value is not None}

    def with_filler(self, filler: Filler) -> InformationState:
        """Return a copy in which `filler` replaces any filler of the same case."""
        others = [other for other in self.fillers if other.case != filler.case]
        return InformationState(self.frames, tuple(sorted([*others, filler])))

    def without_cases(self, *cases: str) -> InformationState:
        """Return a copy without the fillers of `cases`."""
        return InformationState(self.frames, tuple(f for f in self.fillers if f.case not in cases))

    def fill_case(
        self, speaker: str, case: str, value: str | None = None, confidence: float = 1.0
    ) -> InformationState:
        """Return the state after `speaker` fills `case` with `value`.

        A different `value` replaces the filler. The same value, or None, grounds the filler if
        another speaker gave it.
        """
        old = self.get_filler(case)
        if old is None or (value and old.value and value.casefold() != old.value.casefold()):
            return self.with_filler(Filler(case, speaker, value, confidence))
        grounded = old.grounded or speaker != old.speaker
        new = Filler(case, old.speaker, old.value or value, old.confidence, grounded)
        return self if new == old else self.with_filler(new)

"""The `[[rules]]` table of a scheme file."""

from typing import Literal

from fsdialog.modelfile import ModelComponent

Severity = Literal["error", "warning"]
Quantifier = Literal["any", "none", "some"]
Names = tuple[str, ...]


class Rule(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A constraint on the segments that have one of `acts`, or on all if `acts` is empty.

    A rule without a condition is documentation only.

    Attributes
    ----------
    frames, cases : "any", "none", "some" or tuple of str
        How many frames (cases) the label must have, or the only names that it may have.
    own_cases : "any", "none" or "some"
        How many of the label's cases must belong to one of its frames.
    alone : bool
        The segment must be the only one in its turn.
    never_interrupts : bool
        The segment must not be between two segments of its turn that share another act.
    """

    name: str = ""
    description: str = ""
    severity: Severity = "error"
    acts: Names = ()
    frames: Quantifier | Names = "any"
    cases: Quantifier | Names = "any"
    own_cases: Quantifier = "any"
    alone: bool = False
    never_interrupts: bool = False

    @property
    def is_checked(self) -> bool:
        has_label_condition = {self.frames, self.cases, self.own_cases} != {"any"}
        return self.alone or self.never_interrupts or has_label_condition

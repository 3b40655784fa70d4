"""A dialogue manager for any task that has a scheme, a corpus and a look-up function."""

from fsdialog.manager.conversation import Conversation, Manager
from fsdialog.manager.task import Acts, Found, Needs, Problem, Query, Statement, Task
from fsdialog.manager.tiers import ALWAYS_CONFIRM, Thresholds, Tier, Tiers

__all__ = [
    "ALWAYS_CONFIRM",
    "Acts",
    "Conversation",
    "Found",
    "Manager",
    "Needs",
    "Problem",
    "Query",
    "Statement",
    "Task",
    "Thresholds",
    "Tier",
    "Tiers",
]

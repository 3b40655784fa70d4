"""Conversations with the dialogue manager."""

from fsdialog.manager import Conversation, Manager, Task, Tiers
from fsdialog.manager.railway import build_railway_task


def chat(
    task: Task | None = None,
    *,
    tiers: Tiers | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Conversation:
    """Train a dialogue manager and start a conversation.

    Parameters
    ----------
    task : Task, optional
        The task. The default is the bundled railway enquiry.
    tiers : Tiers, optional
        The confirmation thresholds. The default is `Tiers()`.
    seed : int, default=0
        The random seed.
    threads : int, optional
        The number of threads. The default is one per core. Results do not depend on it.

    Returns
    -------
    Conversation
        A conversation that starts with the greeting. Its `manager.begin()` starts another without
        retraining.
    """
    return Manager(task or build_railway_task(), seed=seed, threads=threads).begin(
        tiers=tiers, seed=seed
    )

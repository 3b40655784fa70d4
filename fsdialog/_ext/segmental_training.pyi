from typing import Any

from fsdialog.arrays import Array, Bytes, Doubles, Floats, Ints

class CrfTrainer:
    def __init__(
        self,
        encoder_arrays: tuple[tuple[int, ...], Floats, Floats],
        inputs: tuple[Array | None, ...],
        dialogue_starts: Bytes,
        unpunctuated_columns: Ints,
        template_dropout: Doubles,
        schedule: Ints,
        rate_factors: Floats,
        hyperparameters: Any,
        seed: int,
        thread_count: int,
    ) -> None: ...
    def run_steps(self, thread: int, start_step: int, stop_step: int) -> None: ...
    def compute_gradient(self, step: int) -> Floats: ...

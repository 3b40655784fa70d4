from enum import IntEnum
from typing import Any

from fsdialog.arrays import Floats

STAGE_COUNT: int

class Source(IntEnum):
    CHUNK = 0
    TOKEN = 1
    VOTE = 2

class IncrementalDecoder:
    source_log_probs: Floats
    stage: int
    def __init__(
        self, encoder_arrays: Any, table_arrays: Any, fusion: Any, calibration: Any, settings: Any
    ) -> None: ...
    def start_turn(self, role: int, break_type: int) -> None: ...
    def set_role(self, role: int) -> None: ...
    def set_category(self, distance: int, category: int) -> None: ...
    def append_token(
        self, spelling_keys: bytes, is_word: bool, category: int, starts_unit: bool
    ) -> None: ...
    def decode(self, ends_turn: bool) -> tuple[list[tuple[int, int, float]], int]: ...

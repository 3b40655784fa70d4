from fsdialog.arrays import Bytes, Doubles, Ints

INSIDE: int
RARE: int

class NgramDecoder:
    def decode(
        self,
        dialogue_offsets: Ints,
        words: Ints,
        punctuation_rows: Ints,
        punctuation_log_probs: Doubles,
        may_continue: Bytes,
        may_close: Bytes,
        start_tags: Ints,
        stop_tags: Ints,
        change_symbols: Ints,
        beam: float,
        width: int,
        max_arcs: int,
    ) -> tuple[Ints, Ints, Ints, Ints, Doubles]: ...

class MgtiDecoder(NgramDecoder):
    def __init__(
        self,
        words: object,
        word_offsets: Ints,
        symbol_tags: Ints,
        rare_log_prob: float,
        acts: object = None,
        log_priors: Doubles | None = None,
        weight: float = 0,
    ) -> None: ...

class HmmDecoder(NgramDecoder):
    def __init__(self, words: object, starts: Ints, roots: Ints, acts: object) -> None: ...

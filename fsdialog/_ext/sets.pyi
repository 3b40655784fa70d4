from fsdialog.arrays import Bytes, Doubles, Floats, Ints

MAX_SCORE: int
MAX_DEPTH: int

_SparseRows = tuple[Ints, Ints, Floats | None]

class PriorWorkspace:
    def __init__(
        self,
        roots: Ints,
        parents: Ints,
        last_members: Ints,
        counts: Doubles,
        log_odds: Doubles,
        log_open: Doubles,
    ) -> None: ...

class SetNetwork:
    def __init__(
        self,
        embeddings: Floats,
        output_weights: Floats,
        hint_weights: Floats,
        families: Ints,
        features: _SparseRows,
        hints: _SparseRows,
    ) -> None: ...
    def compute_scores(self, examples: Ints) -> Floats: ...
    def fit(
        self,
        prior: PriorWorkspace,
        target_offsets: Ints,
        target_members: Ints,
        target_nodes: Ints,
        order: Ints,
        dropouts: Floats,
        is_orthographic: Bytes,
        orthographic_dropout: float,
        embedding_rate: float,
        output_rate: float,
        hint_rate: float,
        seed: int,
    ) -> None: ...

def find_top_sets(
    prior: PriorWorkspace, families: Ints, scores: Floats, count: int
) -> tuple[Floats, Doubles, Bytes]: ...
def compute_decayed_sums(values: Floats, offsets: Ints, decay: float) -> tuple[Floats, Floats]: ...

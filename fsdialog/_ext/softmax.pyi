from fsdialog.arrays import Floats, Ints

BLOCK_SIZE: int

def compute_scores(weights: Floats, offsets: Ints, rows: Ints, values: Floats | None) -> Floats: ...
def train_epoch(
    weights: Floats,
    accumulators: Floats,
    corrections: Floats,
    class_count: int,
    offsets: Ints,
    rows: Ints,
    values: Floats | None,
    targets: Ints,
    order: Ints,
    rate: float,
    dropout: float,
    seed: int,
    composition: object = None,
) -> None: ...

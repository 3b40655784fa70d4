from fsdialog.arrays import Doubles, Ints

def sample_paths(
    outgoing_arcs: Ints,
    outgoing_offsets: Ints,
    targets: Ints,
    probs: Doubles,
    lengths: Ints,
    continuation_probability: float,
    acceptor_targets: Ints,
    arc_weights: Doubles,
    state_weights: Doubles,
    count: int,
    seed: int,
) -> tuple[Ints, Ints]: ...

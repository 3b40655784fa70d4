from fsdialog.arrays import Doubles, Ints

def compute_predictive_state_probs(
    start: Doubles, transitions: Doubles, emissions: Doubles, symbols: Ints, offsets: Ints
) -> Doubles: ...
def compute_expected_counts(
    start: Doubles, transitions: Doubles, emissions: Doubles, symbols: Ints, offsets: Ints
) -> tuple[float, Doubles, Doubles, Doubles]: ...

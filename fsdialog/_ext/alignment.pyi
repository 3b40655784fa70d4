from fsdialog.arrays import Doubles, Ints

def compute_alignment_posteriors(
    sizes: Ints, lengths: Ints, start_scores: Doubles, end_scores: Doubles
) -> tuple[Doubles, Doubles]: ...

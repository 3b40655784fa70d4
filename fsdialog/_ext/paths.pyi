from fsdialog.arrays import Doubles, Ints

def find_best_paths(
    turn_offsets: Ints, start: Ints, stop: Ints, weights: Doubles, count: int
) -> tuple[Ints, Doubles, Ints]: ...

from fsdialog.arrays import Bools, Bytes, Ints

CONSTRAINT_VALUES: tuple[int, int, int]

def constrain_boundaries(
    turn_offsets: Ints, is_word: Bools, is_opening: Bools, segment_ids: Ints
) -> tuple[Bools, Bytes]: ...

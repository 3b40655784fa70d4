from fsdialog.arrays import Array, Floats, Ints

def locate_parameters(
    widths: tuple[int, ...],
) -> tuple[dict[str, tuple[int, tuple[int, ...]]], int]: ...
def compute_posteriors(
    encoder_arrays: tuple[tuple[int, ...], Floats, Floats],
    inputs: tuple[Array | None, ...],
    chunks: Ints,
    beam: float,
    acts_per_arc: int,
) -> tuple[Ints, Ints, Ints, Floats]: ...

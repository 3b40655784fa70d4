"""Serialisation of a transducer in OpenFst's binary and text formats."""

from collections.abc import Iterator
from contextlib import ExitStack
from struct import pack

import numpy as np

from fsdialog.arrays import Array, compute_offsets, find_indices
from fsdialog.automata.tapes import format_numbers
from fsdialog.automata.transducer import Transducer
from fsdialog.errors import InputError
from fsdialog.files import STANDARD_STREAM, PathLike, open_output

WEIGHT_DTYPES = {"standard": "f4", "log": "f4", "log64": "f8"}  # By arc type.
_CHUNK_SIZE = 1 << 16
_FST_MAGIC, _TABLE_MAGIC, _VECTOR_VERSION, _HAS_SYMBOL_TABLES = 2125659606, 2125658996, 2, 0b11
_PROPERTIES = 0x10000003  # Expanded, mutable and input-sorted. OpenFst computes the others.


def encode_binary(transducer: Transducer, arc_type: str) -> bytes:
    """Return `transducer` as a VectorFst file, in native byte order and without padding.

    The file has a header, two symbol tables, and each state's final cost, arc count and arcs.
    """
    if arc_type not in WEIGHT_DTYPES:
        raise InputError(f"arc_type must be one of {', '.join(WEIGHT_DTYPES)}, not {arc_type!r}")
    arcs, weight_dtype = transducer.arcs.sort_arcs(), WEIGHT_DTYPES[arc_type]
    out_degrees = np.bincount(arcs.sources, minlength=len(transducer.final_costs))
    state_records = np.rec.fromarrays([transducer.final_costs, out_degrees], f"{weight_dtype},i8")
    columns: list[Array] = [arcs.inputs, arcs.outputs, arcs.costs, arcs.targets]
    arc_records = np.rec.fromarrays(columns, f"i4,i4,{weight_dtype},i4")
    # Both record types are multiples of 32 bits, so they can be interleaved as int32 arrays.
    indices = compute_offsets(out_degrees)[:-1].astype(np.int64) * (arc_records.itemsize // 4)
    body = np.insert(
        np.frombuffer(arc_records, np.int32),
        indices.repeat(state_records.itemsize // 4),
        np.frombuffer(state_records, np.int32),
    )
    return b"".join(
        [
            pack("=i", _FST_MAGIC),
            _encode_string("vector"),
            _encode_string(arc_type),
            pack("=iiQ", _VECTOR_VERSION, _HAS_SYMBOL_TABLES, _PROPERTIES),
            pack("=qqq", transducer.start, len(state_records), len(arc_records)),
            *_encode_symbol_table(transducer.input_names),
            *_encode_symbol_table(transducer.output_names),
            body.tobytes(),
        ]
    )


def _encode_symbol_table(names: list[str]) -> list[bytes]:
    return [
        pack("=i", _TABLE_MAGIC),
        _encode_string("symbols"),
        pack("=qq", len(names), len(names)),  # The next available id, and the size.
        *(_encode_string(name) + pack("=q", index) for index, name in enumerate(names)),
    ]


def _encode_string(text: str) -> bytes:
    return pack("=i", len(text.encode())) + text.encode()


def write_text(transducer: Transducer, path: PathLike) -> None:
    """Write the input of `fstcompile` to `path`, and symbol tables to PATH.isyms and PATH.osyms."""
    if path == STANDARD_STREAM:
        raise InputError("path is '-', but OpenFst text needs three files; pass a file name")
    _, final_costs, start, input_names, output_names = transducer
    final_states = find_indices(np.isfinite(final_costs)).tolist()
    with ExitStack() as files:
        stream = files.enter_context(open_output(path))
        for suffix, names in ("isyms", input_names), ("osyms", output_names):
            table = files.enter_context(open_output(f"{path}.{suffix}"))
            table.writelines(f"{name}\t{index}\n".encode() for index, name in enumerate(names))
        # The first line gives the start state. A state with an infinite cost is not final.
        stream.writelines(
            f"{state}\t{final_costs[state]:z.12g}\n".replace("inf", "Infinity").encode()
            for state in dict.fromkeys([start, *final_states])
        )
        stream.writelines(_format_arcs(transducer))


def _format_arcs(transducer: Transducer) -> Iterator[bytes]:
    arcs, final_costs, _, input_names, output_names = transducer
    arcs = arcs.sort_arcs()
    state_fields, input_fields, output_fields = (
        np.array([f"{name}\t" for name in names], object)
        for names in (range(len(final_costs)), input_names, output_names)
    )
    cost_fields = format_numbers("%.12g\n", arcs.costs + 0.0)  # Adding 0 turns -0 into 0.
    for start in range(0, len(cost_fields), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        columns = [
            state_fields[arcs.sources[chunk]],
            state_fields[arcs.targets[chunk]],
            input_fields[arcs.inputs[chunk]],
            output_fields[arcs.outputs[chunk]],
            cost_fields[chunk],
        ]
        yield "".join(np.stack(columns, axis=1).ravel().tolist()).encode()

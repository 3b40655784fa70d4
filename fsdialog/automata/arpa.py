"""Reading and writing back-off n-gram models in the ARPA format, which uses base-10 logs."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import dropwhile, repeat
from math import inf, log

import numpy as np

from fsdialog.arrays import Array, Bools, Ints, collect_ints, expand_ranges, find_indices
from fsdialog.automata.automaton import DEAD, Automaton
from fsdialog.automata.backoff import PADDING, START, BackoffNgrams, hash_ngrams
from fsdialog.automata.counts import MAX_K
from fsdialog.automata.ktestable import KTestable
from fsdialog.automata.symbols import END, UNKNOWN, SymbolTable
from fsdialog.automata.tapes import (
    END_NAME,
    START_NAME,
    UNKNOWN_NAME,
    NamedAutomaton,
    format_numbers,
)
from fsdialog.automata.transducer import Transducer
from fsdialog.errors import InputError
from fsdialog.files import PathLike, open_input, open_output

LOG_ZERO = -99  # The ARPA convention for the logarithm of 0.
_LOG_10 = log(10)
_COUNT_LINE = re.compile(rb"ngram\s+(\d{1,18})\s*=\s*(\d{1,18})")
_HEADING = re.compile(rb"\n[^\S\n]*(\\.*)")


def write_arpa(machine: NamedAutomaton | Transducer, path: PathLike) -> None:
    """Write `machine`, which must be a smoothed automaton, to `path`."""
    if isinstance(machine, Transducer) or (machine.automaton.backoffs[1:] == DEAD).any():
        raise InputError("ARPA supports only smoothed models; pass --to fst or --to att")
    sections = [*_format_sections(machine.automaton, [END_NAME, *machine.symbol_names[END + 1 :]])]
    with open_output(path) as stream:
        stream.write(b"\\data\\\n")
        for order, lines in enumerate(sections, 1):
            stream.write(f"ngram {order}={len(lines)}\n".encode())
        for order, lines in enumerate(sections, 1):
            stream.write(f"\n\\{order}-grams:\n{''.join(lines)}".encode())
        stream.write(b"\n\\end\\\n")


def _format_sections(automaton: Automaton, names: list[str]) -> Iterator[list[str]]:
    """Yield the ARPA lines of each n-gram order of `automaton`, in breadth-first order."""
    start, offsets, words = automaton.start, automaton.offsets, np.array(names, object)
    weights = automaton.backoff_log_weights / _LOG_10
    lines = [f"{LOG_ZERO}\t{START_NAME}" + (f"\t{weights[start]:.9g}\n" if start else "\n")]
    if automaton.symbols[0] != END:
        lines.append(f"{LOG_ZERO}\t{END_NAME}\n")
    contexts = np.full(automaton.state_count, None)
    contexts[start], contexts[0] = f"{START_NAME} ", ""
    is_visited = np.isin(np.arange(automaton.state_count), [0, start])
    states, pending = collect_ints([0]), collect_ints([start] if start else [])
    while len(states):
        state_indices, arcs = expand_ranges(offsets[states], offsets[states + 1])
        symbols, targets = automaton.symbols[arcs], automaton.targets[arcs]
        ngrams = contexts[states][state_indices] + words[symbols]
        new_arcs = find_indices((symbols != END) & ~is_visited[targets])
        new_states = targets[new_arcs]
        contexts[new_states], is_visited[new_states] = ngrams[new_arcs] + " ", True
        ngrams[new_arcs] += format_numbers("\t%.9g", weights[new_states])
        log_probs = format_numbers("%.9g\t", automaton.log_probs[arcs] / _LOG_10)
        yield lines + (log_probs + ngrams + "\n").tolist()
        states, pending, lines = np.append(pending, new_states), pending[:0], []


def read_arpa(path: PathLike) -> KTestable[str]:
    """Read an n-gram model from an ARPA file.

    Parameters
    ----------
    path : path-like
        A UTF-8 file, optionally compressed with gzip or xz.

    Returns
    -------
    KTestable
        The model. If the file has no `<unk>`, unknown words have probability 0.
    """
    with open_input(path) as stream:
        sections = _split_sections(stream.read().removeprefix(BOM_UTF8))
    sections = dropwhile(lambda section: section[1] != b"\\data\\", sections)
    if (header := next(sections, None)) is None:
        raise InputError(f"{path}: has no \\data\\ line; expected an n-gram model in ARPA format")
    parser = _ArpaParser(path, header[0], header[2])
    for line_number, heading, body in sections:
        parser.check_heading(line_number, heading)
        if heading == b"\\end\\":
            return parser.build_model(line_number)
        parser.parse_section(line_number, body)
    raise InputError(f"{path}: is truncated before its \\end\\ line; restore the complete file")


def _split_sections(content: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield (line number, heading, body) for each line that starts with a backslash."""
    preamble, *parts = _HEADING.split(b"\n" + content)
    line_number = preamble.count(b"\n") + 1
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        yield line_number, heading.strip(), body
        line_number += body.count(b"\n") + 1


class _ArpaParser:
    def __init__(self, path: PathLike, header_line_number: int, header: bytes) -> None:
        self.path = path
        self.declared_counts: dict[int, int] = {}
        self.table: SymbolTable[str] = SymbolTable()
        self.word_ids = {START_NAME.encode(): START, END_NAME.encode(): END}
        self.sections: list[BackoffNgrams] = []
        for line_number, line in enumerate(header.split(b"\n"), header_line_number):
            if (match := _COUNT_LINE.fullmatch(line.strip())) and 1 <= int(match[1]) <= MAX_K:
                self.declared_counts[int(match[1])] = int(match[2])
            elif line.strip()[:1] not in (b"", b"#"):
                raise self._create_error(
                    line_number, f"expected a line like `ngram 2=100`, for an order up to {MAX_K}"
                )

    def check_heading(self, line_number: int, heading: bytes) -> None:
        """Raise InputError if the previous section is incomplete or `heading` is unexpected."""
        order, counts = len(self.sections), self.declared_counts
        if order and (ngram_count := len(self.sections[-1].ngrams)) != counts.get(order, 0):
            raise self._create_error(
                line_number,
                f"the header declares {counts.get(order, 0)} {order}-grams, but the section has "
                f"{ngram_count}; correct the header, or restore the complete file",
            )
        if heading == b"\\end\\" and not any(counts[n] for n in counts if n > order):
            return
        if heading != f"\\{order + 1}-grams:".encode():
            raise self._create_error(
                line_number, f"expected the section \\{order + 1}-grams:; restore the complete file"
            )
        if order >= max(counts, default=0):
            raise self._create_error(
                line_number, f"the header declares no {order + 1}-grams; correct the header"
            )

    def parse_section(self, heading_line_number: int, body: bytes) -> None:
        order = len(self.sections) + 1
        fields = np.array(body.split(), object)
        line_numbers, starts, field_counts = np.unique(
            heading_line_number + _find_field_lines(body), return_index=True, return_counts=True
        )

        def check_lines(is_invalid: Bools, message: str, values: Array | None = None) -> None:
            """Raise InputError with `message` at the first line where `is_invalid` is True."""
            if is_invalid.any():
                index = tuple(np.argwhere(is_invalid)[0])
                prefix = "" if values is None else f"{values[index].decode(errors='replace')!r} "
                raise self._create_error(line_numbers[index[0]], prefix + message)

        check_lines(
            (field_counts <= order) | (field_counts > order + 2),
            f"expected a logarithm, {order} words, and an optional back-off weight",
        )
        words = fields[starts[:, None] + np.arange(1, order + 1)]
        if order == 1:
            self._assign_word_ids(words[:, 0].tolist(), line_numbers)
        ngrams = collect_ints(map(self.word_ids.get, words.flat, repeat(PADDING)))
        ngrams = ngrams.reshape(words.shape)
        check_lines(ngrams == PADDING, "is not among the 1-grams; add it to that section", words)
        is_duplicate = np.ones(len(ngrams), bool)
        is_duplicate[np.unique(hash_ngrams(ngrams), return_index=True)[1]] = False
        check_lines(is_duplicate, "this n-gram is listed twice; remove the duplicate")
        log_fields = fields[np.stack([starts, starts + field_counts - 1], axis=1)]
        log_fields[field_counts == order + 1, 1] = b"0"
        logs = np.fromiter(map(_parse_float, log_fields.flat), np.float64).reshape(-1, 2)
        check_lines(~(logs < -LOG_ZERO), "is not a logarithm like -1.25", log_fields)
        pad_width = (0, 0), (max(self.declared_counts) - order, 0)
        ngrams = np.pad(ngrams, pad_width, constant_values=PADDING)
        self.sections.append(BackoffNgrams(ngrams, *(logs.clip(LOG_ZERO) * _LOG_10).T))

    def build_model(self, line_number: int) -> KTestable[str]:
        if not self.sections or (self.sections[0].ngrams[:, -1] == START).all():
            raise self._create_error(line_number, "the model has no n-grams; expected at least 1")
        ngrams = BackoffNgrams._make(map(np.concatenate, zip(*self.sections, strict=True)))
        return KTestable(ngrams.build_automaton(len(self.table)), self.table)

    def _assign_word_ids(self, words: list[bytes], line_numbers: Ints) -> None:
        unknown_words = [word for word in words if word.lower() == UNKNOWN_NAME.encode()]
        self.word_ids |= dict.fromkeys(unknown_words[:1], UNKNOWN)
        new_words = [word for word in words if word not in self.word_ids]
        try:
            ids = self.table.add_symbols(map(bytes.decode, new_words))
        except UnicodeDecodeError as error:
            raise self._create_error(
                line_numbers[words.index(error.object)], "is not UTF-8 text; save the file as UTF-8"
            ) from None
        self.word_ids.update(zip(new_words, ids.tolist(), strict=True))

    def _create_error(self, line_number: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line_number}: {message}")


def _find_field_lines(body: bytes) -> Array:
    """Return the number of newlines before each field of `body.split()`."""
    codes = np.frombuffer(body, np.uint8)
    is_space = (codes == ord(" ")) | ((codes >= ord("\t")) & (codes <= ord("\r")))
    return find_indices(codes == ord("\n")).searchsorted(
        find_indices(is_space[:-1] & ~is_space[1:]), "right"
    )


def _parse_float(field: bytes) -> float:
    """Return `field` as a float, or infinity if it is not a number."""
    try:
        return float(field)
    except ValueError:
        return inf

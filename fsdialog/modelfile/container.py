"""Serialisation of every method's model to one file format.

A model is a tree of `ModelComponent`s. Its NumPy arrays become the tensors of a safetensors file,
and the rest becomes JSON in one more tensor. Loading reconstructs the tree, so each component's
`__post_init__` validates its shapes and indices before a kernel receives them.
"""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import msgspec.inspect
import numpy as np
import safetensors
import safetensors.numpy

from fsdialog.arrays import Array, Keys
from fsdialog.errors import ModelFileError
from fsdialog.files import PathLike, open_output
from fsdialog.files.paths import is_model_file
from fsdialog.modelfile.components import ModelComponent, check_array, require
from fsdialog.modelfile.migrations import FORMAT, migrate_tree
from fsdialog.version import VERSION

_HEADER_KEY = "fsdialog"
_TREE_TENSOR = "tree"


class Provenance(ModelComponent):
    """Training metadata: the release, the seed, and the fingerprint of each training dialogue."""

    version: str = VERSION
    seed: int = 0
    fingerprints: Keys = msgspec.field(default_factory=lambda: np.zeros(0, np.uint64))

    def __post_init__(self) -> None:
        check_array("fingerprints", self.fingerprints, np.uint64, (None,))


class Model(ModelComponent, kw_only=True):
    """A trained model of any task. Subclasses add a `train` class method."""

    task: ClassVar[str]
    method: ClassVar[str]

    provenance: Provenance = msgspec.field(default_factory=Provenance)

    def __repr__(self) -> str:
        return f"<fsdialog: {self.format_summary()}>"

    def format_summary(self) -> str:
        count = len(self.provenance.fingerprints)
        return f"a model to {self.task} by {self.method}, trained on {count:,} dialogues"

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically.

        Parameters
        ----------
        path : str or path-like
            The output file, which `fsdialog.load` reads.
        """
        content = self.to_bytes()
        with open_output(path, compress=False) as stream:
            stream.write(content)

    def to_bytes(self) -> bytes:
        tensors: dict[str, Array] = {}

        def store_array(array: Any) -> str:
            if not isinstance(array, np.ndarray):
                raise TypeError(f"cannot serialise a field of type {type(array).__name__}")
            name = str(len(tensors))
            tensors[name] = np.ascontiguousarray(array)  # safetensors ignores strides.
            return name

        tree = msgspec.json.encode(self, enc_hook=store_array)
        tensors[_TREE_TENSOR] = np.frombuffer(tree, np.uint8)
        checksum = _compute_checksum(self.task, self.method, tensors)
        header = _ModelHeader(FORMAT, self.task, self.method, checksum)
        return safetensors.numpy.save(tensors, {_HEADER_KEY: msgspec.json.encode(header).decode()})


class _VersionHeader(msgspec.Struct):
    format: int


class _ModelHeader(_VersionHeader):
    task: str
    method: str
    sha256: str


def load_model(path: PathLike, get_class: Callable[[str, str], type[Model]]) -> Model:
    """Read the model file at `path` as an instance of `get_class(task, method)`."""
    if not Path(path).is_file():
        raise ModelFileError(f"{path}: no such model file; create one with `fsdialog train`")
    try:
        if not is_model_file(path):
            raise ModelFileError(
                f"{path}: is not an fsdialog model; pass the model path before the corpus path "
                "(`fsdialog train` creates a model)"
            )
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[_HEADER_KEY]
            version = msgspec.json.decode(text, type=_VersionHeader).format
            if version > FORMAT:
                raise ModelFileError(
                    f"{path}: has model format version {version}, and the maximum supported is "
                    f"{FORMAT}; upgrade fsdialog"
                )
            header = msgspec.json.decode(text, type=_ModelHeader)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = _compute_checksum(header.task, header.method, tensors)
        require(
            header.sha256 == checksum,
            f"the SHA-256 checksum is {checksum}, expected {header.sha256}",
        )
        require(version >= 1, f"the format version is {version}, expected >= 1")
        model_class = get_class(header.task, header.method)
        tree = msgspec.json.decode(tensors[_TREE_TENSOR].tobytes())
        migrate_tree(tree, msgspec.inspect.type_info(model_class), version)
        return msgspec.convert(tree, model_class, dec_hook=lambda _, name: tensors[name])
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (safetensors.SafetensorError, msgspec.DecodeError, *_CONTENT_ERRORS) as error:
        raise ModelFileError(
            f"{path}: is damaged, or is not an fsdialog model ({error}); "
            "copy it again, or create one with `fsdialog train`"
        ) from error


_CONTENT_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


def _compute_checksum(task: str, method: str, tensors: dict[str, Array]) -> str:
    digest = sha256(f"{task} {method}".encode())
    for name, array in sorted(tensors.items()):
        digest.update(f" {name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()

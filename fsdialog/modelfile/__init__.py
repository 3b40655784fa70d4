"""The model file format: components, their container, and migrations from earlier formats."""

from fsdialog.modelfile.components import ModelComponent, check_array, check_offsets, require
from fsdialog.modelfile.container import Model, Provenance, load_model
from fsdialog.modelfile.migrations import FORMAT

__all__ = [
    "FORMAT",
    "Model",
    "ModelComponent",
    "Provenance",
    "check_array",
    "check_offsets",
    "load_model",
    "require",
]

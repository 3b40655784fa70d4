"""Stochastic finite-state dialogue modelling: label, predict and generate dialogue acts."""

import lazy_loader

from fsdialog.version import VERSION

__version__ = VERSION

# The public names are in __init__.pyi. Lazy loading keeps `fsdialog --help` fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

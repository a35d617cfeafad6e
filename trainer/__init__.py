"""Stores to PyG batches, and the models that train on them."""

import warnings

import lazy_loader

# Importing PyG gives this from Python 3.14 on, about classes that nothing here uses.
warnings.filterwarnings("ignore", "`torch.jit.script` is", FutureWarning)

# The names are in __init__.pyi. Each loads on first use, so a command pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

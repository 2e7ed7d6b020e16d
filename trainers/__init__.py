"""How one run learns: tasks, models, the training step and checkpoint bytes."""

import lazy_loader

# The public names are in __init__.pyi, and imported on first use: reading data needs no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Where and when runs train: the commands, Ray Tune and writing the store."""

import lazy_loader

from orchestrator.shadowing import refuse_shadowed_packages

refuse_shadowed_packages()

# The public names are in __init__.pyi, and imported on first use, which keeps --help quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

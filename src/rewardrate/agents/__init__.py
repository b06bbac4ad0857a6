"""The built-in agents: one module for each algorithm family, and the components that they share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

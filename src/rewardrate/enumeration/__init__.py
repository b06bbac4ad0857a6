"""The exact model of a simulator, found by calling its `step` with every combination of its draws."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Building blocks of agents: tables, linear functions of features, eligibility traces and neural networks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

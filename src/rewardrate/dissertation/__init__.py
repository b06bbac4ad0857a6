"""Reproduces the figures and tables of Naik (2024), and tests the claims of its text."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

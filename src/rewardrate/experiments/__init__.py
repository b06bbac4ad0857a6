"""Experiments: running agents on tasks, storing the runs, and analyzing the results.

Imports run one way: config -> run_data -> execution | storage -> results -> runner.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

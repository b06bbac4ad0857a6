"""Built-in tasks and the base classes of finite tasks.

To add a task, write its module and export its class in __init__.pyi. That registers it under its name in kebab case.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

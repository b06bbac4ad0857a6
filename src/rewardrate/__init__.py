"""Learn, evaluate and solve for the best long-run reward per step."""

import lazy_loader

from rewardrate import gym_registration as registration

__version__ = "0.1.0"

# The public names are listed in __init__.pyi and imported on first use, so that start-up stays short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

registration.register_with_gymnasium()

from .agent import LiveAgent as LiveAgent
from .frozen_policy import FrozenPolicy as FrozenPolicy
from .frozen_policy import freeze as freeze

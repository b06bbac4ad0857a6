from .claims import Claim as Claim
from .runner import Reproduction as Reproduction
from .runner import reproduce as reproduce

from typing import Final

import pytest

from rewardrate import InputError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.proxy import CompiledProxy


class OptionalFeature(JitObject):
    is_enabled: Final[bool]

    def __init__(self, is_enabled):
        self.is_enabled = is_enabled

    def compute_value(self):
        return self.read_missing_attribute() if self.is_enabled else 2.0

    def read_missing_attribute(self):
        return self.missing


def test_untaken_branch_of_final_flag_is_not_compiled():
    assert CompiledProxy(OptionalFeature(False)).compute_value() == 2
    with pytest.raises(InputError, match="missing"):
        CompiledProxy(OptionalFeature(True)).compute_value()

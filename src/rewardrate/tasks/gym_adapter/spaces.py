"""Conversion of Gymnasium spaces: an element of a finite space to an index, and any other to a float array."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten_space

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError

_UNBOUNDED_THRESHOLD = 1e30  # environments often declare the largest float32 for an unbounded entry


def count_elements(space: Space[Any]) -> int | None:
    """Return the cardinality of `space`, or None unless it is a product of discrete spaces."""
    if isinstance(space, Discrete):
        return int(space.n)
    sizes = [count_elements(factor) for factor in _get_factors(space)]
    return math.prod(size or 0 for size in sizes) or None if sizes else None


class SpaceIndexer:
    """A bijection between the elements of a finite space and the indices from 0, in row-major order."""

    def __init__(self, space: Space[Any]) -> None:
        self.space, self.size = space, count_elements(space) or 0
        self.offset = int(space.start) if isinstance(space, Discrete) else 0
        self.factors = [SpaceIndexer(factor) for factor in _get_factors(space)]

    def get_index(self, element: Any) -> int:
        if not self.factors:
            if not 0 <= (index := int(element) - self.offset) < self.size:
                raise InputError(f"the environment returned {element!r}, which is outside its space {self.space}")
            return index
        index = 0
        for factor, entry in zip(self.factors, self._get_entries(element), strict=True):
            index = index * factor.size + factor.get_index(entry)
        return index

    def get_element(self, index: int) -> Any:
        if not self.factors:
            return self.offset + index
        digits = np.unravel_index(index, [factor.size for factor in self.factors])
        entries = [factor.get_element(int(digit)) for factor, digit in zip(self.factors, digits, strict=True)]
        if isinstance(self.space, Dict):
            return dict(zip(self.space.keys(), entries, strict=True))
        if isinstance(self.space, Tuple):
            return tuple(entries)
        return np.array(entries, self.space.dtype).reshape(self.space.shape or -1)

    def _get_entries(self, element: Any) -> Any:
        if isinstance(self.space, Dict):
            return [element[key] for key in self.space]
        return element if isinstance(self.space, Tuple) else np.ravel(element)


def _get_factors(space: Space[Any]) -> list[Space[Any]]:
    if isinstance(space, Tuple | Dict):
        return list(space.values() if isinstance(space, Dict) else space)
    if isinstance(space, MultiDiscrete):
        return [Discrete(n, start=start) for n, start in zip(space.nvec.flat, space.start.flat, strict=True)]
    return [Discrete(2)] * math.prod(space.shape) if isinstance(space, MultiBinary) else []


def get_flat_bounds(space: Space[Any]) -> tuple[Floats, Floats]:
    """Return the lower and upper bound of each entry of a flattened observation, infinite if it is unbounded."""
    if not space.is_np_flattenable:
        raise InputError(f"observation_space={space} has no fixed size; wrap the environment to give a Box or Discrete")
    box = flatten_space(space)
    assert isinstance(box, Box)
    low, high = box.low.astype(float), box.high.astype(float)
    return np.where(low > -_UNBOUNDED_THRESHOLD, low, -np.inf), np.where(high < _UNBOUNDED_THRESHOLD, high, np.inf)

"""Random search: drawing a list of grids from distributions."""

import reprlib
from collections.abc import Hashable, Mapping
from typing import Annotated, Any

import numpy as np

from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.errors import InputError
from rewardrate.experiments.config.distributions import Distribution
from rewardrate.experiments.config.grid import MAX_COMBINATIONS, Grid, check_combination_count, list_alternatives


def random_search(space: Grid, samples: int, *, seed: int = 0) -> list[dict[str, list[Any]]]:
    """Return a list of randomly drawn configurations, to pass as the `grid` of `run` or `Study`.

    Sample k of a parameter depends only on `seed`, k, and the parameter's name and distribution. A stored search
    therefore resumes, and a larger `samples` extends it. A configuration that is drawn again is listed once.

    Args:
        space: A grid in which some values are `Uniform`, `LogUniform` or `Choice`. Each sample is combined with all
            values of the other parameters.
        samples: The number of configurations to draw.
        seed: The seed of the draws, which is independent of the seed of the runs.
    """
    samples = validate_parameter("samples", samples, Annotated[int, Bounds(1, MAX_COMBINATIONS)])
    seed = validate_parameter("seed", seed, Annotated[int, Bounds(0)])
    if not isinstance(space, Mapping) or not has_distribution(space):
        raise InputError(
            "space must map at least one parameter to Uniform, LogUniform or Choice, as in "
            f"{{'alpha': LogUniform(0.001, 1)}}; got {reprlib.repr(space)}"
        )
    check_combination_count(samples)
    axes = {name: list_alternatives(values) for name, values in space.items()}
    draws = {
        name: _draw_values(distribution, name, samples, seed)
        for name, distribution in space.items()
        if isinstance(distribution, Distribution)
    }
    distinct_rows = {tuple(map(_make_value_key, row)): row for row in zip(*draws.values(), strict=True)}
    return [axes | {name: [value] for name, value in zip(draws, row, strict=True)} for row in distinct_rows.values()]


def has_distribution(space: Grid) -> bool:
    return any(isinstance(value, Distribution) for value in space.values())


def _draw_values(distribution: Distribution, name: str, count: int, seed: int) -> list[Any]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(str(name).encode())))
    return [distribution.compute_quantile(probability) for probability in rng.random(count).tolist()]


def _make_value_key(value: Any) -> Hashable:
    """Return a number by value. Any other value is an element of a `Choice`, which may be unhashable."""
    return repr(value) if isinstance(value, int | float) else id(value)

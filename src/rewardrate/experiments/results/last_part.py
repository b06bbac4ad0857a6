"""Scoring runs by their last part."""

import dataclasses
from typing import Annotated

import numpy as np

from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.errors import InputError
from rewardrate.experiments.config.trial import compute_bin_ends
from rewardrate.experiments.results.metric_kinds import FINAL_METRICS
from rewardrate.experiments.results.setting import Setting

_MAX_ROUNDING_ERROR = 0.05  # of the requested number of steps, when it is rounded to whole bins


def count_last_steps(fraction: float, steps: int, bins: int) -> int:
    """Return the number of steps in the last `fraction` of a run, rounded to whole bins."""
    fraction = validate_parameter("the last fraction of a run", fraction, Annotated[float, Bounds(0, 1, "(]")])
    remaining_steps = steps - np.append(0, compute_bin_ends(steps, bins)[:-1])
    first_bin = int(abs(remaining_steps - fraction * steps).argmin())
    step_count = int(remaining_steps[first_bin])
    if abs(step_count / (fraction * steps) - 1) > _MAX_ROUNDING_ERROR:
        raise InputError(
            f"the last {fraction:g} of a run is not a whole number of its {len(remaining_steps):,} bins; use a "
            f"fraction such as {step_count / steps:.4g}, or run with more bins"
        )
    return step_count


def score_last_steps(setting: Setting, step_count: int | None) -> Setting:
    """Return `setting` scored by its last `step_count` steps, which are whole bins, or unchanged if that is None."""
    if step_count is None:
        return setting
    data, first_bin = setting.run_data, np.searchsorted(setting.bin_ends, setting.steps - step_count, side="right")
    metrics = dict(data.metrics)
    with np.errstate(all="ignore"):  # the curves of diverged runs are invalid
        for name in (metrics.keys() & data.curves.keys()).difference(FINAL_METRICS):
            weights = setting.get_bin_weights(name)[:, first_bin:]
            if not (total_weights := weights.sum(axis=1))[~data.diverged].all():
                raise InputError(f"the last {step_count:,} steps of a run have the duration 0; use a larger fraction")
            metrics[name] = (data.curves[name][:, first_bin:] * weights).sum(axis=1) / total_weights
    return dataclasses.replace(setting, run_data=dataclasses.replace(data, metrics=metrics), scored_steps=step_count)

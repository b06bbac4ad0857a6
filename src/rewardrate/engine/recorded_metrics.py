"""Metrics that a task or an agent declares and records itself."""

from functools import cached_property

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import check_type, find_name_index


class MetricRecorder(JitObject):
    """Accumulates the quantities in `metric_names`, a tuple of strings that the class or its `setup` sets."""

    metric_names: tuple[str, ...] = ()

    @cached_property
    def metric_values(self) -> Floats:
        """The sum of each metric since its reader last zeroed it: (metrics,).

        :meta private:
        """
        return np.zeros(len(self.metric_names))

    def record_metric(self, name: str, value: float) -> None:
        """Add `value` to the metric `name`, which is reported per step, or per unit of time if steps have durations."""
        index = find_name_index(self, "metric_names", name)
        self.metric_values[index] += check_type(value, "a number", "the value passed to record_metric")


def initialize_metrics(recorder: MetricRecorder) -> None:
    """Validate `metric_names` and, unless it is empty, create `metric_values` for compiled code. Call after `setup`."""
    names, description = recorder.metric_names, f"{type(recorder).__name__}.metric_names"
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'{description} must be a tuple of nonempty strings, such as ("lost_units",), not {names!r}')
    if len(set(names)) < len(names):
        raise InputError(f"{description} lists {max(names, key=names.count)!r} more than once; remove the duplicate")
    if names:
        vars(recorder).update(metric_names=tuple(map(str, names)), metric_values=np.zeros(len(names)))


def collect_metrics(recorder: MetricRecorder, destination: Floats) -> None:
    """Copy `metric_values` to the start of `destination`, and zero them."""
    values = recorder.metric_values
    for i in range(len(values)):
        destination[i], values[i] = values[i], 0.0

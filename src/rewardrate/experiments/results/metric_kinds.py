"""What the built-in metrics measure, and in which direction a metric is better."""

from rewardrate.common.parameters import validate_parameter
from rewardrate.errors import InputError

RATE_METRICS = "reward", "rate_estimate", "policy_rate"  # in the units of the task's rewards or costs
ERROR_METRICS = "rmsve", "rre"  # lower is better, whatever the objective
FINAL_METRICS = "rate_estimate", "policy_rate"  # measured at the end of a run; the others with a curve are means
PER_STEP_METRICS = *FINAL_METRICS, *ERROR_METRICS, "best_value", "duration"  # the others are per unit of time
BUILT_IN_METRICS = *RATE_METRICS, *ERROR_METRICS, "best_value", "optimal_rate", "random_rate"


def get_metric_sign(metric: str, objective: str, minimize: bool | None = None) -> int:
    """Return −1 if lower values are better, or else 1. A user's metric follows `minimize`, or else the objective."""
    if minimize is None:
        return -1 if metric in ERROR_METRICS or objective == "cost" else 1
    if metric in RATE_METRICS + ERROR_METRICS:
        raise InputError(f"minimize applies to a task's or agent's own metrics, and not to metric={metric!r}; omit it")
    return -1 if validate_parameter("minimize", minimize, bool) else 1

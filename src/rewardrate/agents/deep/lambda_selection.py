"""The default λ of PPO, chosen for each rollout from its values and rewards."""

from rewardrate.common.arrays import Floats
from rewardrate.jit.objects import JitObject
from rewardrate.values.networks.advantages import compute_mean

MIN_LAMBDA, SHORT_LAMBDA, MAX_LAMBDA = 0.9, 0.95, 0.998
HORIZON_FACTOR = 12.0  # the horizon 1/(1 − λ), in correlation times of the values
RATIO_EXPONENT = 4  # allows MAX_LAMBDA at a variance ratio of 0.45 or less
RATIO_STEP_SIZE = 0.2  # per rollout


class LambdaSelector(JitObject):
    """λ = min(1 − (1 − ρ)/12, 1 − 0.05 min(κ, 1)⁴), clipped to [0.9, 0.998].

    ρ is the correlation of V(S) and V(S′). The critic's errors bias the advantages for as long as an action affects the
    state, so the horizon grows with ρ. κ is a running mean of `compute_variance_ratio`. Below 1, later rewards offset
    earlier ones, so a short horizon is misleading and a long one adds little variance. Otherwise λ stays at most 0.95.
    """

    state_fields = ("variance_ratio", "update_count")

    def __init__(self) -> None:
        self.variance_ratio, self.update_count = 1.0, 0

    def record_rewards(self, rewards: Floats, durations: Floats) -> None:
        self.update_count += 1
        step_size = max(RATIO_STEP_SIZE, 1 / self.update_count)
        self.variance_ratio += step_size * (compute_variance_ratio(rewards, durations) - self.variance_ratio)

    def choose_lambda(self, values: Floats, next_values: Floats) -> float:
        value_limit = 1 - compute_decorrelation(values, next_values) / HORIZON_FACTOR
        reward_limit = 1 - (1 - SHORT_LAMBDA) * min(self.variance_ratio, 1.0) ** RATIO_EXPONENT
        return max(min(value_limit, reward_limit, MAX_LAMBDA), MIN_LAMBDA)


def compute_decorrelation(values: Floats, next_values: Floats) -> float:
    """Return 1 − ρ, which is 0 for constant values."""
    mean, squared_deviation, squared_change = compute_mean(values), 0.0, 0.0
    for t in range(len(values)):
        squared_deviation += (values[t] - mean) ** 2
        squared_change += (next_values[t] - values[t]) ** 2
    return squared_change / (2 * squared_deviation) if squared_deviation > 0 else 0.0


def compute_variance_ratio(rewards: Floats, durations: Floats) -> float:
    """Return the rewards' variance over the longest horizon, relative to the short one: 1 for independent rewards."""
    short_variance = estimate_reward_variance(rewards, durations, SHORT_LAMBDA)
    return estimate_reward_variance(rewards, durations, MAX_LAMBDA) / short_variance if short_variance > 0 else 1.0


def estimate_reward_variance(rewards: Floats, durations: Floats, lam: float) -> float:
    """Return the variance that independent rewards would need to give the observed Σ Gₜ².

    Gₜ = Rₜ − rτₜ + λGₜ₋₁, where r is the reward rate of these steps.
    """
    mean_duration = compute_mean(durations)
    rate = compute_mean(rewards) / mean_duration if mean_duration > 0 else 0.0
    decayed_sum, weight_sum, squared_weight_sum, observed, expected = 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(len(rewards)):
        decayed_sum = rewards[t] - rate * durations[t] + lam * decayed_sum
        weight_sum, squared_weight_sum = 1 + lam * weight_sum, 1 + lam * lam * squared_weight_sum
        observed += decayed_sum * decayed_sum
        expected += squared_weight_sum - weight_sum * weight_sum / len(rewards)  # centering removes the second term
    return observed / expected

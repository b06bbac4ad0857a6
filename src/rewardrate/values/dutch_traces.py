"""The traces of the true online methods."""

from rewardrate.values.traces import LazyTraces


class DutchTraces(LazyTraces):
    """Dutch traces z over the weights w of a `Table` or a `Linear` (van Seijen et al., 2016).

    Read the values with `encode`, `at` and `value`, as in `LazyTraces`, and call `clear` in the agent's `start`.
    """

    def update(self, x: int, action: int, decay: float, alpha: float, delta: float, value_change: float) -> None:
        """Apply the true online update for the features x of a state and `action`, and the TD error δ:

            z ← decay·z + (1 − α·decay·z·x) x
            w ← w + α (δ + Δ) z − α Δ x

        `decay` is γλ. Δ is `value_change`: the pair's value in δ, minus its value in the previous step's target. With
        K tilings, α is divided by K.
        """
        overlap = self.trace_scale * self.scaled_traces.value(x, action)
        self.decay_and_activate(x, decay)
        scaled_increment = (1 - alpha * decay * overlap) / self.trace_scale
        self.scaled_traces.add(x, action, scaled_increment)
        self.base_weights.add(x, action, -self.pending_update * scaled_increment - alpha * value_change)
        self.apply_update(alpha * (delta + value_change))

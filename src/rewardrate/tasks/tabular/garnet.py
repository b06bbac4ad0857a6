import numpy as np

from rewardrate.common.memory import check_memory_capacity
from rewardrate.common.parameters import Count
from rewardrate.errors import InputError
from rewardrate.mdp.model import MDP
from rewardrate.tasks.family import TaskFamily

_MAX_PAIRS = 10**6  # each takes a call of the generator
_BYTES_PER_OUTCOME = 200  # of the arrays and their copies while a model is built


class Garnet(TaskFamily):
    """Random models, a new one for each run: each state and action leads to `branching` distinct random states.

    Their probabilities are the gaps between sorted uniform points on [0, 1]. Each state and action has a fixed reward,
    uniform on [0, 1). A run starts in state 0. `model_seed` fixes one model for all runs.
    """

    states: Count = 30
    actions: Count = 4
    branching: Count = 3

    def check_parameters(self) -> None:
        if self.branching > self.states:
            raise InputError(f"branching must be at most states={self.states}, not {self.branching}")
        if (pair_count := self.states * self.actions) > _MAX_PAIRS:
            raise InputError(f"states × actions must be at most {_MAX_PAIRS:,}, not {pair_count:,}")

    def draw_model(self, rng: np.random.Generator) -> MDP:
        pair_count, branching = self.states * self.actions, self.branching
        check_memory_capacity(_BYTES_PER_OUTCOME * pair_count * branching, f"a model with branching={branching:,}")
        next_states = np.concatenate([rng.choice(self.states, branching, replace=False) for _ in range(pair_count)])
        cut_points = np.sort(rng.random((pair_count, branching - 1)))
        probabilities = np.diff(cut_points, prepend=0.0, append=1.0).ravel()
        rewards = rng.random(pair_count).repeat(branching)
        state, action = np.divmod(np.arange(pair_count).repeat(branching), self.actions)
        return MDP.from_outcomes(
            state, action, next_states, probabilities, rewards, states=range(self.states), actions=range(self.actions)
        )

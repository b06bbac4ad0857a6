"""Distributions over finite models, from which each run draws its own."""

from typing import Annotated, Self

import numpy as np

from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.engine.seeding import Phase
from rewardrate.jit.random import derive_stream_states
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask

_Index = Annotated[int, Bounds(0)]


class TaskFamily(FiniteTask):
    """A distribution over models. Subclass it with parameters and `draw_model`.

    Each run has a new model, which depends only on the seed and the run's index, and is scored against its optimum.
    `model_seed` fixes one model for all runs. Outside runs, as in `solve`, the model is that of run 0 with seed 0.
    """

    model_seed: _Index | None = None

    def draw_model(self, rng: np.random.Generator) -> MDP:
        """Return a model drawn with `rng`. Every model must have the same numbers of states and actions."""
        raise NotImplementedError(f"{type(self).__name__} must define the method `draw_model`, which returns an MDP")

    def declare(self) -> MDP:
        return self.draw_model(np.random.default_rng(self.select_run(0).model_seed))

    def select_run(self, run: int, seed: int = 0) -> Self:
        """Return this task with the model that it has in the run with index `run` and this `seed`."""
        run, seed = validate_parameter("run", run, _Index), validate_parameter("seed", seed, _Index)
        if self.model_seed is not None:
            return self
        return self.replace(model_seed=int(derive_stream_states(seed, [run], Phase.TASK_SETUP)[0]))

"""Q-planning and TD-planning, which sample from the task's known model."""

from rewardrate.agents.control.q_learning import DifferentialQ
from rewardrate.agents.planning.base import PlanningWrapper, UpdateCount
from rewardrate.agents.prediction.td import DifferentialTD
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Learner
from rewardrate.engine.model_simulator import create_model_simulator
from rewardrate.engine.spaces import Spaces, Step
from rewardrate.errors import InputError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.mdp.model import MDP


class DifferentialQPlanning(DifferentialQ):
    """Differential Q-planning: Differential Q-learning on steps sampled from the task's model.

    After each real step it makes `updates` updates, each from an allowed pair (S, A) sampled uniformly and an outcome
    (R, S′) sampled from the model. Real steps measure the planned policy, and are not learned from.
    """

    updates: UpdateCount = 1

    def build(self, spaces: Spaces) -> Learner:
        return QPlanningWrapper(super().build(spaces), _get_model(spaces), self.updates)


class DifferentialTDPlanning(DifferentialTD):
    """Differential TD-planning: one-step Differential TD on steps sampled from the task's model.

    After each real step it makes `updates` updates, each from a state sampled uniformly, an action sampled from
    `behavior` and an outcome sampled from the model.
    """

    updates: UpdateCount = 1

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.lam or self.n > 1:
            raise InputError(
                f"planning samples independent transitions and requires lam=0 and n=1; got lam={self.lam}, n={self.n}"
            )

    def build(self, spaces: Spaces) -> Learner:
        return TDPlanningWrapper(super().build(spaces), _get_model(spaces), self.updates)


def _get_model(spaces: Spaces) -> MDP:
    if spaces.model is None:
        raise InputError("planning needs a task whose model is known; use differential-dyna-q, which learns a model")
    return spaces.model


class KnownModel(JitObject):
    """Samples transitions from an MDP, with costs converted to rewards."""

    def __init__(self, mdp: MDP) -> None:
        self.pair_state, self.pair_action = make_readonly_view(mdp.pair_state), make_readonly_view(mdp.pair_action)
        self.simulator, self.sign = create_model_simulator(mdp), mdp.sign

    def sample_transition(self, rng: Stream) -> Step:
        """Return a step from a uniformly random allowed pair."""
        pair = rng.integers(len(self.pair_state))
        return self.sample_outcome(as_index(self.pair_state[pair]), as_index(self.pair_action[pair]), rng)

    def sample_outcome(self, state: int, action: int, rng: Stream) -> Step:
        next_state, reward = self.simulator.step(state, action, rng)
        return Step(state, action, self.sign * reward, as_index(next_state), float(self.simulator.duration), False)


class QPlanningWrapper(PlanningWrapper):
    """Samples state-action pairs uniformly."""

    def __init__(self, learner: Learner, mdp: MDP, updates_per_step: int) -> None:
        super().__init__(learner, updates_per_step)
        self.model = KnownModel(mdp)

    def sample_transition(self, rng: Stream) -> Step:
        return self.model.sample_transition(rng)


class TDPlanningWrapper(PlanningWrapper):
    """Samples states uniformly, and actions from the learner's behavior policy."""

    def __init__(self, learner: Learner, mdp: MDP, updates_per_step: int) -> None:
        super().__init__(learner, updates_per_step)
        self.model, self.n_states = KnownModel(mdp), mdp.n_states

    def sample_transition(self, rng: Stream) -> Step:
        state = rng.integers(self.n_states)
        return self.model.sample_outcome(state, self.learner.act(state, rng), rng)

"""Target and behavior policies, their importance ratios, and the base class of prediction learners."""

import reprlib
from typing import Any, Final, Self

import numpy as np

from rewardrate.agents.base import TDLearner
from rewardrate.agents.components.policies import (
    FixedPolicy,
    MaskedFixedPolicy,
    StateDependentPolicy,
    resolve_policy_parameters,
    resolve_policy_probabilities,
)
from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Agent
from rewardrate.engine.masks import DynamicActionMask
from rewardrate.engine.spaces import LogSpaces, Spaces, State, Step
from rewardrate.errors import InputError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.random import Stream
from rewardrate.values.traces import Traces

_ON_POLICY_TOLERANCE = 1e-12  # importance ratios this close to 1 count as on-policy
_MAX_LOG_DIVERGENCE = 20  # nats; a log's action count with a probability below e⁻²⁰ contradicts `behavior`


class PredictionParameters(Agent):
    """The `target` policy is evaluated while following `behavior`.

    Each is one probability per action, any other format that `evaluate` accepts, or a policy file. The default target
    is uniform. The default behavior is the target or, on a replayed log, the action frequencies in each state.
    """

    target: Any = None
    behavior: Any = None

    def target_policy(self, spaces: Spaces) -> Floats:
        return resolve_policy_probabilities("target", self.target, spaces)

    def resolve_references(self, spaces: Spaces) -> Self:
        return self.replace(**resolve_policy_parameters(spaces, behavior=self.behavior, target=self.target))


class BehaviorPolicy(JitObject):
    """The behavior policy b, with its importance ratios for the target π. Both arguments are (states, actions)."""

    off_policy: Final[bool]
    policy: FixedPolicy | MaskedFixedPolicy

    def __init__(self, target: Floats, behavior: Floats) -> None:
        ratios = np.divide(target, behavior, out=np.ones_like(target), where=behavior > 0)
        self.off_policy = not np.allclose(ratios, 1, rtol=0, atol=_ON_POLICY_TOLERANCE)
        self.ratios = make_readonly_view(ratios)
        is_state_independent = (target == target[0]).all() and (behavior == behavior[0]).all()
        self.policy = FixedPolicy(behavior[:1]) if is_state_independent else StateDependentPolicy(behavior)

    def get_ratio(self, step: Step) -> float:
        """Return ρ = π(A | S) / b(A | S)."""
        return float(self.ratios[self.policy.get_row(step.state), step.action]) if self.off_policy else 1.0


class MaskedBehaviorPolicy(BehaviorPolicy):
    """Both policies are renormalized over a dynamic mask, so ρ depends on the mask that was observed with S."""

    policy: MaskedFixedPolicy

    def __init__(self, target: Floats, behavior: Floats, mask: DynamicActionMask) -> None:
        super().__init__(target, behavior)
        self.mask = mask
        self.policy, self.target = MaskedFixedPolicy(behavior, mask), MaskedFixedPolicy(target, mask)

    def get_ratio(self, step: Step) -> float:
        if not self.off_policy:
            return 1.0
        allowed = self.mask.get_previous_mask()
        target = self.target.compute_probabilities(step.state, allowed)[step.action]
        behavior = self.policy.compute_probabilities(step.state, allowed)[step.action]
        return float(target / behavior) if behavior > 0 else 1.0


def create_behavior_policy(agent: PredictionParameters, spaces: Spaces, lam: object = 0, n: int = 1) -> BehaviorPolicy:
    """Return the agent's behavior policy. `lam` and `n` are its parameters that multiply consecutive ratios."""
    # Action frequencies do not describe the dependence between consecutive actions.
    if isinstance(spaces, LogSpaces) and agent.behavior is None and (lam or n > 1):
        raise InputError(
            f"on a replayed log, {f'lam={reprlib.repr(lam)}' if lam else f'{n=}'} requires `behavior`, "
            "the single policy that generated the log"
        )
    target, behavior = resolve_policies(agent, spaces)
    if spaces.has_dynamic_mask:
        return MaskedBehaviorPolicy(target, behavior, spaces.dynamic_mask)
    return BehaviorPolicy(target, behavior)


def resolve_policies(agent: PredictionParameters, spaces: Spaces) -> tuple[Floats, Floats]:
    """Return the probabilities of the target and of the behavior, after checking that the behavior covers it."""
    target = agent.target_policy(spaces)
    behavior = target if agent.behavior is None else resolve_policy_probabilities("behavior", agent.behavior, spaces)
    if isinstance(spaces, LogSpaces):
        if agent.behavior is not None:
            _check_behavior_matches_log(behavior, spaces)
        else:
            behavior = spaces.rows / spaces.rows.sum(axis=1, keepdims=True)
    if spaces.action_independent_states is not None:
        target = np.where(spaces.action_independent_states[:, None], behavior, target)
    for state, action in np.argwhere((target > 0) & (behavior == 0))[:1]:
        if spaces.model:
            state, action = spaces.model.states[state], spaces.model.actions[action]
        raise InputError(
            f"behavior lacks coverage: in state '{state}' it never takes action '{action}', and the target does"
        )
    return target, behavior


def _check_behavior_matches_log(behavior: Floats, spaces: LogSpaces) -> None:
    from scipy.special import rel_entr

    assert spaces.model is not None
    visits = spaces.rows.sum(axis=1, keepdims=True)
    frequencies = spaces.rows / visits
    # By Chernoff's bound, a count's log-probability is at most −visits × KL(frequency, behavior).
    divergence = visits * (rel_entr(frequencies, behavior) + rel_entr(1 - frequencies, 1 - behavior))
    for state, action in np.argwhere(divergence > _MAX_LOG_DIVERGENCE):
        raise InputError(
            f"behavior is inconsistent with the log: in state '{spaces.model.states[state]}' it gives action "
            f"'{spaces.model.actions[action]}' probability {behavior[state, action]:.3g}, and the log has it in "
            f"{spaces.rows[state, action]:,.0f} of {visits[state, 0]:,.0f} rows. Omit behavior to use the frequencies"
        )


def check_on_policy(algorithm: str, behavior: BehaviorPolicy) -> None:
    if behavior.off_policy:
        raise InputError(
            f"{algorithm} is on-policy only, and behavior differs from target; "
            "use differential-td with its default variant"
        )


class PredictionLearner(TDLearner):
    """Follows a behavior policy b to evaluate a target policy π. `q` holds the state values, in a single column."""

    q: Traces

    def __init__(
        self, v: Traces, estimator: RateEstimator, step_size: StepSize, behavior: BehaviorPolicy, gamma: float
    ) -> None:
        super().__init__(v, estimator, step_size, gamma)
        self.behavior = behavior

    def act(self, state: State, rng: Stream) -> int:
        return self.behavior.policy.sample_action(state, rng)

    def state_values(self, scratch: Floats) -> Floats:
        return self.q.state_values(scratch)
